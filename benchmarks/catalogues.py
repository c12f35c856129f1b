"""Harvests a framework's catalogue, and rewrites the list of its tensor ops that misfuse ships.

Usage: python benchmarks/catalogues.py FRAMEWORK...
"""

import sys
import textwrap
import time
from importlib.resources import files
from itertools import groupby

from harness import table

from fuzzer.targets.native.catalogue import Catalogue, live_names
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target


def names_text(names):
    pairs = sorted((name.rpartition(".")[0], name.rpartition(".")[2]) for name in names)
    paragraphs = (
        f"{space}.\n{textwrap.fill(' '.join(name for _, name in group), 120)}\n"
        for space, group in groupby(pairs, key=lambda pair: pair[0])
    )
    return "\n".join(paragraphs)


def row(framework):
    with Session(install([parse_target(framework)], {}, "cpu")[0]) as session:
        names, started = live_names(session), time.monotonic()
        files(session.framework.native.package).joinpath("names.txt").write_text(names_text(names))
        entries = Catalogue(session).entries() if session.framework.native.has_catalogue else {}
    return [framework, len(names), len(entries), sum(map(len, entries.values())), f"{time.monotonic() - started:.0f}"]


if __name__ == "__main__":
    table(["Framework", "Names", "Entries", "Samples", "Seconds"], list(map(row, sys.argv[1:])))
