"""A patch, as its user gives it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzer.errors import InputError
from fuzzer.text_files import read_text

MOST_MEBIBYTES = 4


@dataclass(frozen=True)
class Hunk:
    """Some lines of a file once the patch is applied."""

    file: str
    start: int
    lines: tuple[str, ...]
    added: tuple[int, ...]  # places in `lines`
    removed_before: tuple[int, ...] = ()  # the places before which lines were taken out, with none in their stead


def read_patch(path: Path) -> list[Hunk]:
    import unidiff  # here, since a campaign without a patch must run in an interpreter that lacks it

    try:
        files = unidiff.PatchSet(read_text(path, MOST_MEBIBYTES, errors="replace"))
    except unidiff.UnidiffParseError as error:
        raise InputError(f"{path}: it is not a unified diff: {' '.join(str(error).split())[:200]}") from None
    if not (hunks := [_hunk_of(file.path, hunk) for file in files for hunk in file]):
        raise InputError(f"{path}: it changes no line; --diff takes what `git diff` or `diff -u` prints")
    return hunks


def _hunk_of(file: str, hunk: Any) -> Hunk:
    lines: list[str] = []
    added, removed = [], []
    for line in hunk:
        if line.is_added:
            added.append(len(lines))
        if line.is_added or line.is_context:
            lines.append(line.value.rstrip())
        elif line.is_removed and is_code(line.value):
            removed.append(len(lines))
    replaced = [at for at in added if is_code(lines[at])]
    gaps = [at for at in dict.fromkeys(removed) if at not in replaced]
    return Hunk(file, hunk.target_start, tuple(lines), tuple(added), tuple(gaps))


def is_code(line: str) -> bool:
    return not line.strip().startswith("# ") and line.strip() not in ("", "#")
