"""How many buckets have a snippet, and how long those are. Each is run in a bare process before it counts.

Usage: python benchmarks/snippets.py CORPUS...
"""

import statistics
import sys

from harness import table
from labels import labelled

from corpus.export.snippet import NoSnippet, snippet_of
from corpus.replay.plan import recorded_target
from fuzzer.targets.target import find_mode, install

SHORT = 25


def length_of(finding):
    """None if it has no snippet."""
    [target] = install([recorded_target(finding, {})], {}, "cpu")
    try:
        snippet = snippet_of(finding, target.framework, find_mode(target.framework, finding.mode), target.python)
    except NoSnippet as error:
        print(f"{finding.bucket} has none, since {error}: {finding.title[:80]}", flush=True)
        return None
    return snippet.text.count("\n")


def row(corpus):
    findings = [finding for finding, _ in labelled(corpus)]
    lengths = list(filter(None, map(length_of, findings)))
    short = sum(length <= SHORT for length in lengths)
    share = f"{short} ({short / len(findings):.0%})"
    return [findings[0].framework, len(findings), len(lengths), share, f"{statistics.median(lengths):.0f}"]


if __name__ == "__main__":
    table(["Framework", "Buckets", "With a snippet", f"At most {SHORT} lines", "Median lines"], map(row, sys.argv[1:]))
