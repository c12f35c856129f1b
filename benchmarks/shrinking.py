"""How small findings get, and how long that takes, in the corpora of campaigns.py.

Usage: python benchmarks/shrinking.py FOLDER

The time is from a finding's confirmed row to its shrunk one, so it includes the reruns, the other modes and blame.
"""

import sys
from statistics import median

from harness import table
from labels import corpora

from corpus.store.corpus import Corpus


def shrinks(corpus):
    """Each finding's first and last stage."""
    stages = Corpus.for_reading(corpus).findings()
    confirmed = {stage.id: stage for stage in stages if stage.stage == "confirmed"}
    last = {stage.id: stage for stage in stages}
    return [(confirmed[name], last[name]) for name in confirmed]


def elements(finding):
    return sum(node.type.size for node in finding.parsed.inputs)


def row(name, pairs):
    sizes = [
        " to ".join(f"{median(measure(pair[stage]) for pair in pairs):g}" for stage in (0, 1))
        for measure in (lambda finding: finding.ops, elements)
    ]
    seconds = [(last.found_at - first.found_at).total_seconds() for first, last in pairs if last is not first]
    minimal = sum(last.minimal for _, last in pairs) / len(pairs)
    return [name, len(pairs), *sizes, f"{minimal:.0%}", f"{median(seconds):.1f}", f"{max(seconds):.0f}"]


def main():
    everything = [pair for corpus in corpora(sys.argv[1]) for pair in shrinks(corpus)]
    groups = {"All": everything, "Inductor": [pair for pair in everything if pair[1].mode.startswith("inductor")]}
    header = ["", "Findings", "Median ops", "Median input elements", "Minimal", "Seconds: median", "most"]
    table(header, [row(name, pairs) for name, pairs in groups.items() if pairs])


if __name__ == "__main__":
    main()
