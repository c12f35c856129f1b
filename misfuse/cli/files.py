"""Writes the files that commands are asked for, and never over one of their inputs or into a corpus.

A command's inputs are found from its arguments, so a new command or option is covered by itself.
"""

import mmap
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, get_args, get_type_hints

from corpus.store.corpus import TABLES
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.stored import values_path, write_values
from fuzzer.graph.text.printer import to_text
from fuzzer.toml import read_toml

_named_paths: ContextVar[tuple[Path, ...]] = ContextVar("named_paths", default=())


def note_named_paths(context: Any) -> None:
    """Remembers every path on the command line, from Click's context of the command that is about to run."""
    names: list[str] = []
    types = get_type_hints(context.command.callback)
    for parameter in context.command.params:
        value = context.params.get(parameter.name)
        values = [str(one) for one in (value if isinstance(value, list | tuple) else [value]) if one]
        if parameter.name == "build":
            names += [one.partition("=")[2] for one in values]
        elif parameter.param_type_name == "argument" or parameter.name == "corpus" or _is_path(types[parameter.name]):
            names += values
    _named_paths.set(tuple(map(Path, names)))


def _is_path(type_: Any) -> bool:
    return type_ is Path or any(map(_is_path, get_args(type_)))


def check_writable(path: Path, option: Path | None = None) -> None:
    """Refuses a path that cannot or must not be written. Call it before the work, so that none is done for nothing.

    `option` is the path that the user gave for the output, if `path` is only derived from that.
    """
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise InputError(
            f"cannot write {path}: it is a folder, or its folder is missing; name a file in a folder that exists"
        )
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only, or its folder is")
    check_is_outside_corpora(path)
    if not os.path.isfile(path):
        return
    named = list(_named_paths.get())
    if (option or path) in named:
        named.remove(option or path)
    for name in named:
        if _is_read_through(name, path):
            raise InputError(f"writing {path} would overwrite an input of this command ({name}); name another file")


def check_is_outside_corpora(path: Path) -> None:
    """Refuses a path in a table of any corpus, and one that leads through a link in a corpus."""
    real, given = Path(os.path.realpath(path)), path.absolute()
    for place in (real, *real.parents, given, *given.parents):
        if place.name in TABLES and _is_corpus(place.parent):
            raise InputError(f"{path} is in a table of the corpus {place.parent}; name a file outside it")
    for place in (given, *given.parents):
        if os.path.islink(place) and _is_corpus(place.parent):
            raise InputError(f"{place} is a link, and misfuse writes through no link in a corpus; name another file")


def _is_corpus(folder: Path) -> bool:
    return any(folder.glob("findings/*.parquet"))


def _is_read_through(name: Path, file: Path) -> bool:
    """Whether a command that is given `name` may read this existing file."""
    real = Path(os.path.realpath(file))
    if ".py:" in name.name.lower():  # a model, which may import any Python file
        name = name.with_name(name.name.rpartition(":")[0])
        if real.suffix == ".py":
            return True
    if name.suffix.lower() == ".onnx" and os.path.isfile(name):  # its weights may be in files that it names
        beside = [one for one in (real, file.absolute()) if one.is_relative_to(name.parent.absolute().resolve())]
        if any(_holds(name, os.fsencode(one.name)) for one in beside):
            return True
    return any(os.path.exists(one) and os.path.samefile(one, file) for one in _files_of(name))


def _files_of(name: Path) -> Iterator[Path]:
    yield from (name, values_path(name))
    for table in TABLES:
        yield from Path(os.path.expanduser(name), table).glob("*")
    if name.suffix.lower() == ".toml" and os.path.isfile(name):
        yield from _paths_in_settings(read_toml(name))


def _paths_in_settings(settings: Mapping[str, Any]) -> Iterator[Path]:
    for key in ("known", "diff", "from"):
        values = settings.get(key)
        yield from (Path(one) for one in (values if isinstance(values, list) else [values]) if isinstance(one, str))


def _holds(path: Path, text: bytes) -> bool:
    if not (os.access(path, os.R_OK) and os.path.getsize(path)):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # ONNX stores such a name as the value of the key "location".
        start = content.find(b"location")
        while start >= 0 and text not in content[start : start + 4096]:
            start = content.find(b"location", start + 1)
        return start >= 0


def write_file(path: Path, content: bytes, *, appends: bool = False) -> None:
    check_writable(path)
    try:
        with path.open("ab" if appends else "wb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_graph(graph: Graph, path: Path, remarks: Mapping[str, str] | None = None) -> str:
    """Writes a graph, with its stored values beside it. Gives the names of the files."""
    check_writable(path)
    if graph.stored:
        check_writable(values_path(path), option=path)
        try:
            write_values(graph, path)
        except OSError as error:
            raise InputError(f"cannot write {values_path(path)}: {error.strerror}") from None
    write_file(path, to_text(graph, remarks).encode(errors="backslashreplace"))
    return f"{path} and {values_path(path)}" if graph.stored else str(path)
