"""Graphs for each CPU second on Inductor, with packing and with `--pack 1`, measured in one run.

Usage: python benchmarks/packing.py [GRAPHS]
"""

import sys
import tempfile

from harness import campaign, table


def measured(graphs, *flags):
    """A real campaign on the same graphs, so the baseline, the reference and the confirmation of findings all count."""
    with tempfile.TemporaryDirectory() as corpus:
        common = ["-t", "torch:inductor", "--workers", "1", "--graphs", graphs, "--seed", "0", "--no-minimize"]
        return campaign(corpus, *common, *flags)


def main():
    graphs = (sys.argv[1:] or ["200"])[0]
    runs = {"--pack 1": measured(graphs, "--pack", "1"), "packed": measured(graphs)}
    rates = {name: one["graphs"] / one["cpu"] for name, one in runs.items()}
    rows = [
        [name, f"{one['ops'] / one['graphs']:.1f}", f"{rates[name]:.2f}", f"{one['framework_cpu'] / one['cpu']:.0%}"]
        for name, one in runs.items()
    ]
    table(["Run", "Ops a graph", "Graphs a CPU second", "Framework's share"], rows)
    print(f"Ratio: {rates['packed'] / rates['--pack 1']:.1f}")


if __name__ == "__main__":
    main()
