"""Gives each of misfuse's parsers many near misses of valid text, and prints those that end in a traceback.

Usage: python benchmarks/parsers.py COUNT [SEED]
"""

import sys
import tempfile
import traceback
from pathlib import Path

from harness import THIS_CHECKOUT, table

sys.path.append(str(THIS_CHECKOUT))
from tests.support.mangling import PARSERS, tracebacks


def row(parser, count, seed):
    with tempfile.TemporaryDirectory() as folder:
        found = list(tracebacks(parser, seed, count, Path(folder, "file")))
    by_place = {str(traceback.extract_tb(error.__traceback__)[-1]): (text, error) for text, error in found}
    for place, (text, error) in by_place.items():
        print(f"{place}: {error!r}\n{text[:600]!r}\n")
    return [parser, f"{count:,}", len(found), len(by_place)]


if __name__ == "__main__":
    count, seed = int(sys.argv[1]), int((sys.argv[2:] or [1])[0])
    table(["Parser", "Texts", "Tracebacks", "Places"], [row(parser, count, seed) for parser in PARSERS])
