"""The share of the statements inside functions that some campaigns ran, for six files of PyTorch's compiler.

Usage: python benchmarks/reach.py CORPUS...
"""

import sys

from harness import table

from corpus.store.corpus import Corpus
from corpus.triage.coverage import coverage_of

FILES = (
    "torch/_dynamo/side_effects.py",
    "torch/_dynamo/variables/higher_order_ops.py",
    "torch/_inductor/fx_passes/mkldnn_fusion.py",
    "torch/_inductor/codegen/cpp_gemm_template.py",
    "torch/_functorch/partitioners.py",
    "torch/_inductor/scheduler.py",
)


def statements(*corpora):
    runs = [run for corpus in corpora for run in Corpus.for_reading(corpus).tested() if run.framework == "torch"]
    if not runs:
        sys.exit("No campaign on PyTorch is recorded there.")
    for coverage in coverage_of(runs):
        print(coverage.target, coverage.version)
        counts = {file: coverage.lines_in(file) for file in FILES}
        rows = [[file, ran, of, f"{ran / of:.0%}" if of else "never loaded"] for file, (ran, of) in counts.items()]
        table(["File", "Ran", "Statements", "Share"], rows)


if __name__ == "__main__":
    statements(*sys.argv[1:])
