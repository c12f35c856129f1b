"""Pieces of real architectures, and the lines of PyTorch's compiler that only they reach.

Usage: python benchmarks/pieces.py make PYTHON
       python benchmarks/pieces.py coverage CORPUS

`make` writes the pieces that campaigns start from, with an interpreter that has PyTorch and transformers.
`coverage` compiles each once in Inductor, and compares that with what the campaign in CORPUS reached.
"""

import sys
from pathlib import Path

from harness import THIS_CHECKOUT, table

from corpus.replay.files import GraphFiles
from corpus.store.corpus import Corpus
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from mutators.generate.pieces import pieces_of, with_drawn_values
from mutators.search.signal import lines_in

ARCHITECTURES = Path(__file__).parent / "models" / "architectures.py"
PIECES = THIS_CHECKOUT / "fuzzer" / "targets" / "frameworks" / "torch" / "pieces.txt"
MOST_CHARACTERS = 2500


def make(python):
    by_calls = {}
    with GraphFiles([parse_target("torch@mine")], {"mine": python}) as files:
        for name in ("bert", "llama", "resnet", "convnext", "swin"):
            graph = files.read(f"{ARCHITECTURES}:{name}")
            for piece in pieces_of(graph.with_eager(files.eager_of(graph))):
                text = f"# {name}\n{to_text(with_drawn_values(piece, most_listed=16))}"
                if len(text) <= MOST_CHARACTERS and any(node.dtype == "float32" for node in piece.ops):
                    by_calls.setdefault(tuple(node.op for node in piece.ops), text)
    PIECES.write_text("\n".join(by_calls.values()))


def coverage(corpus):
    graphs = [parse(text) for text in PIECES.read_text().split("\n\n")]
    theirs = lines_in(block for seed in Corpus.for_reading(corpus).seeds() for block in seed.signal.blocks)
    with Session(install([parse_target("torch")], {}, "cpu")[0]) as session:
        inductor = find_mode(session.framework, "inductor")
        session.asking(screens=True, probes=True).run(parse('output(-input((2,), "float32", seed=0))'), inductor)
        theirs |= lines_in(session.covered)  # what any first compile runs is put down to no graph
        session.asking(screens=True, probes=True).run_each(graphs, inductor)
        added = lines_in(session.covered) - theirs
    table(["Pieces", "The campaign's lines", "Lines added"], [[len(graphs), f"{len(theirs):,}", f"{len(added):,}"]])


if __name__ == "__main__":
    {"make": make, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])
