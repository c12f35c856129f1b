"""A default campaign on PyTorch, JAX and TensorFlow, from nothing, and the distinct real bugs that each finds.

Usage: python benchmarks/campaigns.py FOLDER [SEED [TORCH_MINUTES [OTHER_MINUTES]]]

FOLDER gets a corpus for each framework. A campaign that is there already is only counted again.
PyTorch has two workers and the machine to itself. The other two then run side by side, with one worker each.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import stored_campaign, table
from labels import NO_BUG, bugs, labelled, last_release_causes, print_unread

from fuzzer.graph.extremes import has_extreme_value

WRONG_RESULTS = ("wrong-value", "wrong-shape", "wrong-dtype", "wrong-gradient", "clobbered-input", "nonfinite")
XLA_MODES = ("jit", "xla", "auto_clustering")
FUSION_SWITCHES = ("inductor.fusion", "inductor.inlining")
# The kinds of new cause that are counted. A cause is of a kind if one of its findings is.
KINDS = {
    "New, in optimised modes": lambda finding: True,
    "Of those, a missing error": lambda finding: finding.verdict == "missing-error",
    "A wrong result": lambda finding: finding.verdict in WRONG_RESULTS,
    "On ordinary values": lambda finding: finding.verdict in WRONG_RESULTS and not has_extreme_value(finding.parsed),
    "Gone without fusion": lambda finding: (
        finding.verdict in WRONG_RESULTS and finding.blame.switch_id in FUSION_SWITCHES
    ),
    "In XLA": lambda finding: finding.verdict in WRONG_RESULTS and finding.mode in XLA_MODES,
}


def row(name, runs, pairs, old):
    """A new cause counts once, even if two frameworks share it through XLA."""
    cpu, graphs, screened = (sum(run[key] for run in runs) for key in ("cpu", "graphs", "screened"))
    new = [(finding, cause) for finding, cause in pairs if cause not in {*old, *NO_BUG} and not finding.in_baseline]
    counts = [len({cause for finding, cause in new if is_of_kind(finding)}) for is_of_kind in KINDS.values()]
    false = sum(cause == "false alarm" for _, cause in pairs)
    real, causes = sum(cause not in NO_BUG for _, cause in pairs), len(bugs(pairs))
    sizes = [f"{cpu / 60:.0f}", f"{graphs:,}", f"{screened:,}", len(pairs)]
    return [name, *sizes, false, causes, f"{real / max(causes, 1):.2f}", *counts]


def main(folder, seed="1231", torch_minutes="28", other_minutes="8"):
    def run(framework, minutes=other_minutes, workers="1"):
        flags = ["-t", framework, "--workers", workers, "--seed", seed, "--time", f"{minutes}m"]
        return framework, stored_campaign(Path(folder) / framework, *flags)

    runs = dict([run("torch", torch_minutes, workers="2")])
    with ThreadPoolExecutor(2) as pool:
        runs.update(pool.map(run, ("jax", "tensorflow")))
    found = {name: labelled(Path(folder) / name) for name in runs}
    everything, old = [pair for pairs in found.values() for pair in pairs], last_release_causes()
    print_unread(everything)
    header = ["Framework", "CPU minutes", "Graphs", "Only screened", "Buckets", "False alarms", "Bugs", "Buckets a bug"]
    rows = [row(name, [run], found[name], old) for name, run in runs.items()]
    table([*header, *KINDS], [*rows, row("All", runs.values(), everything, old)])
    for name, run in runs.items():
        share = run["stages"].get("confirm", 0) + run["stages"].get("shrink", 0)
        print(f"{name}: confirming and shrinking took {share:.0%}, and {run['unshrunk']} buckets are not shrunk")


if __name__ == "__main__":
    main(*sys.argv[1:])
