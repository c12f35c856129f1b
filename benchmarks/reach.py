"""How much of PyTorch misfuse can reach.

Usage: python benchmarks/reach.py known
       python benchmarks/reach.py ops CORPUS
       python benchmarks/reach.py statements CORPUS...

`known` replays benchmarks/known, which has a graph for each known bug that can be written as one. A graph's first line
names the mode that has the bug. `ops` counts the ATen ops that the kept graphs of a corpus are made of, before and
after decomposition, among those that Inductor lowers or decomposes. `statements` gives the share of the statements
inside functions that the campaigns of some corpora ran, for six files of the compiler.
"""

import sys
from pathlib import Path

from harness import table
from labels import LABELS

from corpus.store.corpus import Corpus
from corpus.triage.coverage import coverage_of
from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner

KNOWN = Path(__file__).parent / "known" / "torch"
FILES = (
    "torch/_dynamo/side_effects.py",
    "torch/_dynamo/variables/higher_order_ops.py",
    "torch/_inductor/fx_passes/mkldnn_fusion.py",
    "torch/_inductor/codegen/cpp_gemm_template.py",
    "torch/_functorch/partitioners.py",
    "torch/_inductor/scheduler.py",
)


def verdict_row(examiner, path):
    text = path.read_text()
    mode = find_mode(examiner.framework, text.partition("\n")[0].removeprefix("# torch:"))
    judgement = examiner.examine(examiner.parse(text), mode).judgement
    return judgement.is_finding, [path.stem, mode.name, judgement.verdict, " ".join(judgement.detail.split())[:100]]


def known():
    with Session(install([parse_target("torch")], {}, "cpu")[0]) as session:
        caught, rows = zip(
            *(verdict_row(Examiner(session), path) for path in sorted(KNOWN.glob("*.graph"))), strict=True
        )
    table(["Bug", "Mode", "Verdict", "Detail"], rows)
    print(f"Caught: {sum(caught)} of {len(LABELS['known']['torch'])}")


def ops(corpus):
    decomposed = runtime_file("fuzzer.targets.frameworks.torch", "decomposed").text
    noting = f"\n\n{decomposed}\n{runtime_file('benchmarks', 'dispatched_ops').text}"
    graphs = [parse(seed.graph) for seed in Corpus.for_reading(corpus).seeds() if seed.framework == "torch"]
    with Session(install([parse_target("torch")], {}, "cpu")[0]) as session:
        eager = session.framework.baseline
        core = set(
            session.run(graphs[0], eager, addition=f"{noting}\nANSWER += core_ops()\nrun = lambda calls: []").answer
        )
        reached = [core.intersection(session.run(graph, eager, addition=noting).answer or ()) for graph in graphs]
    portable = set().union(*(names for graph, names in zip(graphs, reached, strict=True) if graph.is_portable))
    everything = set().union(*reached)
    print("Not reached:", *sorted(name.removeprefix("aten::") for name in core - everything))
    rows = [
        [kind, len(names), len(core), f"{len(names) / len(core):.0%}"]
        for kind, names in (("Portable", portable), ("All", everything))
    ]
    table(["Graphs", "Ops reached", "Of", "Share"], rows)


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
    {"known": known, "ops": ops, "statements": statements}[sys.argv[1]](*sys.argv[2:])
