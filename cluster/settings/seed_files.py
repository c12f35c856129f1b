"""The .graph files that `run --from` starts from."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from corpus.replay.files import GraphFiles
from fuzzer.errors import InputError
from fuzzer.graph.text.parser import MAX_TEXT_BYTES
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError

MAX_FILES = 2000
MAX_BYTES = 16 * 2**20
_PROBLEMS_SHOWN = 10


def read_seed_files(paths: Sequence[Path]) -> list[str]:
    """Each distinct graph's text. Every file is read before any problem is raised, so that one run names them all."""
    files = list(islice((file for path in paths for file in _files(path)), MAX_FILES + 1))
    if len(files) > MAX_FILES or sum(file.stat().st_size for file in files if file.is_file()) > MAX_BYTES:
        raise InputError(f"--from takes at most {MAX_FILES:,} files, of {MAX_BYTES // 2**20} MiB in all")
    texts, problems = [], []
    with GraphFiles() as reader:
        for file in files:
            try:
                texts.append(_text(reader, file))
            except GraphError as error:
                problems.append(str(error))
    if problems:
        lines = ["--from has files that are no graphs:", *problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            lines.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
        raise InputError("\n".join(lines))
    return list(dict.fromkeys(texts))


def _text(reader: GraphFiles, file: Path) -> str:
    if len(text := to_text(reader.read(file))) > MAX_TEXT_BYTES:
        raise GraphError(f"{file}: printed in full, it is past the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    return text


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
