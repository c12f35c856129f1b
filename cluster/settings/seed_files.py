"""The .graph files and models that `run --from` starts from."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from corpus.replay.files import GraphFiles, framework_of
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.portable_equals import as_portable
from fuzzer.graph.text.parser import MAX_TEXT_BYTES
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.models.model import is_model
from fuzzer.targets.target import Target
from mutators.generate.drawn_values import is_from_a_model, without_telling_values
from mutators.generate.generator import forward_part
from mutators.generate.pieces import pieces_of
from mutators.shrink.structure import tried

MAX_FILES = 2000
MAX_BYTES = 16 * 2**20
_PROBLEMS_SHOWN = 10


def read_seed_files(paths: Sequence[Path], reader: GraphFiles, targets: Sequence[Target] = ()) -> list[str]:
    """Each distinct graph's text. Every file is read before any problem is raised, so that one run names them all.

    A model gives its pieces, and their portable equals if some target does not run its calls.
    """
    models = [path for path in paths if is_model(path) and not path.is_dir()]
    files = list(islice((file for path in paths if path not in models for file in _files(path)), MAX_FILES + 1))
    if len(files) > MAX_FILES or sum(file.stat().st_size for file in files if file.is_file()) > MAX_BYTES:
        raise InputError(f"--from takes at most {MAX_FILES:,} files, of {MAX_BYTES // 2**20} MiB in all")
    texts, problems = [], []
    for file in files:
        try:
            texts += _texts(reader, file)
        except GraphError as error:
            problems.append(str(error))
    if problems:
        lines = ["--from has files that are no graphs:", *problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            lines.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
        raise InputError("\n".join(lines))
    pieces = [piece for path in models for piece in _pieces(reader, reader.read(path))]
    equals = [equal for piece in pieces if _is_foreign(piece, targets) for equal in tried(as_portable, piece)]
    return list(dict.fromkeys([*texts, *map(to_text, pieces + equals)]))


def _is_foreign(piece: Graph, targets: Sequence[Target]) -> bool:
    return any(target.name != framework_of(piece.dialect.name).name for target in targets)


def _texts(reader: GraphFiles, file: Path) -> list[str]:
    """A graph with stored values is an imported model."""
    if (graph := reader.read(file)).stored:
        return list(map(to_text, _pieces(reader, graph)))
    if is_from_a_model(graph):  # a small one, whose weights are listed in its text
        graph = without_telling_values(graph)
    if len(text := to_text(graph)) > MAX_TEXT_BYTES:
        raise GraphError(f"{file}: printed in full, it is past the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    return [text]


def _pieces(reader: GraphFiles, graph: Graph) -> list[Graph]:
    return pieces_of(forward_part(graph).with_eager(reader.eager_of(graph)))


def _files(path: Path) -> Iterator[Path]:
    if not os.path.isdir(path):
        yield path
        return
    is_empty = True
    for folder, below, names in os.walk(path):
        # Editors and archivers leave hidden copies about.
        below[:] = sorted(name for name in below if not name.startswith("."))
        for name in sorted(name for name in names if name.lower().endswith(".graph") and not name.startswith(".")):
            is_empty = False
            yield Path(folder, name)
    if is_empty:
        raise InputError(f"--from {path}: there is no .graph file in this folder")
