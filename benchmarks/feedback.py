"""Distinct causes and the compiler's lines in 15 CPU-minutes on PyTorch, for three seeds.

Usage: python benchmarks/feedback.py FOLDER [CHECKOUT]

It compares feedback with --no-feedback, and with another checkout if one is given. FOLDER gets a corpus for each
campaign. One that is there already is only counted again.
"""

import sys
from pathlib import Path
from statistics import mean

from harness import THIS_CHECKOUT, portable, stored_campaign, table
from labels import bugs, labelled, print_unread

SEEDS = ("31", "32", "33")
CPU_SECONDS = 15 * 60


def run(folder, name, seed, *flags, checkout=THIS_CHECKOUT):
    corpus = folder / f"{name}-{seed}"
    common = ["-t", "torch", "--workers", "2", "--time", "2h", "--seed", seed, *portable(checkout)]
    return corpus, stored_campaign(corpus, *common, *flags, checkout=checkout, cpu_limit=CPU_SECONDS)


def cell(counts):
    return f"{mean(counts):,.1f} ({', '.join(f'{count:,}' for count in counts)})".replace(".0 ", " ")


def row(folder, name, *flags, **manner):
    corpora, summaries = zip(*(run(folder, name, seed, *flags, **manner) for seed in SEEDS), strict=True)
    found = list(map(labelled, corpora))
    for pairs in found:
        print_unread(pairs)
    lines = cell([summary["lines"]["torch"] for summary in summaries]) if "lines" in summaries[0] else ""
    causes = [bugs(pairs) for pairs in found]
    shrunk = [bugs(pair for pair in pairs if pair[0].stage == "shrunk") for pairs in found]
    graphs = f"{mean(summary['graphs'] for summary in summaries):,.0f}"
    false_alarms = sum(cause == "false alarm" for pairs in found for _, cause in pairs)
    counts = [cell(list(map(len, causes))), cell(list(map(len, shrunk))), len(set().union(*causes))]
    return [name, graphs, lines, *counts, f"{false_alarms} of {sum(map(len, found))}"]


def main():
    folder = Path(sys.argv[1])
    rows = [row(folder, "other", checkout=Path(checkout).absolute()) for checkout in sys.argv[2:]]
    rows += [row(folder, "feedback"), row(folder, "no-feedback", "--no-feedback")]
    table(["Campaign", "Graphs", "Lines", "Causes", "Shrunk in time", "Causes in all", "False alarms"], rows)


if __name__ == "__main__":
    main()
