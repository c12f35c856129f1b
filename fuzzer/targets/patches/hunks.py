"""Reads a patch into hunks."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fuzzer.errors import InputError
from fuzzer.text_files import read_text

MOST_MEBIBYTES = 4
_NO_FILE = "/dev/null"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# The lines with --- and +++ name each file too, and they are not ambiguous when a name has a space in it.
_GIT_HEADER = re.compile(r"^(diff --git |new file mode |deleted file mode |GIT binary patch|Binary files? ).*\n?", re.M)


@dataclass(frozen=True)
class Hunk:
    """Some lines of a file once the patch is applied, and how they differ from the lines before."""

    file: str
    start: int  # the number of its first line, or of the line that follows if it has none
    lines: tuple[str, ...]
    added: tuple[int, ...]  # places in `lines`
    removed: tuple[tuple[int, str], ...] = ()  # each removed line, with the place in `lines` that it stood before
    heading: str = ""  # the first line of the function or class that it is in, if the patch says
    removes_file: bool = False

    @property
    def name(self) -> str:
        return f"{self.file}:{self.start}"

    @property
    def old_lines(self) -> tuple[str, ...]:
        """The same stretch of the file without the patch."""
        added = set(self.added)
        kept = [(at, 1, line) for at, line in enumerate(self.lines) if at not in added]
        removed = [(at, 0, line) for at, line in self.removed]
        return tuple(line for _, _, line in sorted([*removed, *kept], key=lambda one: one[:2]))


def read_patch(path: Path) -> list[Hunk]:
    import unidiff  # here, since a campaign without a patch must run in an interpreter that lacks it

    text = _plain_text(path)
    if re.search(r"^@@@+ -\d", text, re.M):
        raise InputError(f"{path}: it has the combined diff of a merge; give what `git diff BASE` prints")
    try:
        files = unidiff.PatchSet(_GIT_HEADER.sub("", text))
    except unidiff.UnidiffParseError as error:
        raise InputError(f"{path}: it is not a unified diff: {' '.join(str(error).split())[:200]}") from None
    hunks = [_hunk_of(file, hunk) for file in files for hunk in file]
    if not hunks:
        raise InputError(f"{path}: it changes no line; --diff takes what `git diff` or `diff -u` prints")
    return hunks


def _plain_text(path: Path) -> str:
    """The patch without colours. As in git, a carriage return in the middle of a line does not end that line."""
    text = read_text(path, MOST_MEBIBYTES, errors="replace", newline="")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if re.search(r"^\x1b\[", text, re.M):
        text = _COLOUR.sub("", text)
    return re.sub(r"\r+\n", "\n", text)


def _hunk_of(file: Any, hunk: Any) -> Hunk:
    lines: list[str] = []
    added, removed = [], []
    # unidiff gives a hunk the blank lines that follow it, and they have no number.
    for line in (line for line in hunk if line.source_line_no is not None or line.target_line_no is not None):
        # Python does end a line at a carriage return, and so it will be in the file that this is compared with.
        for text in line.value.split("\r"):
            if line.is_removed:
                removed.append((len(lines), text.rstrip()))
                continue
            if line.is_added:
                added.append(len(lines))
            lines.append(text.rstrip())
    removes_file = file.target_file == _NO_FILE
    name = _file_name(file.source_file if removes_file else file.target_file)
    start = hunk.target_start if lines else hunk.target_start + 1
    return Hunk(name, start, tuple(lines), tuple(added), tuple(removed), hunk.section_header.strip(), removes_file)


def _file_name(written: str) -> str:
    """The name without git's prefix. git quotes a name that is not plain ASCII, and writes its bytes in octal."""
    name = written.strip()
    if re.fullmatch(r'"([^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"', name):
        name = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
    return re.sub(r"^[abciow12]/", "", name)
