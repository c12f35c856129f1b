"""Writes the pieces of real architectures that PyTorch's campaigns start from.

Usage: python benchmarks/pieces.py PYTHON

PYTHON is an interpreter with PyTorch and transformers.
"""

import sys
from pathlib import Path

from harness import THIS_CHECKOUT

from corpus.replay.files import GraphFiles
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.target import parse_target
from mutators.generate.pieces import pieces_of, with_drawn_values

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


if __name__ == "__main__":
    make(sys.argv[1])
