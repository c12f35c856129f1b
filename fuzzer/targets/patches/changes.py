"""Where a patch's lines are in one install of a framework, and whether coverage can see them run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from fuzzer.errors import InputError
from fuzzer.targets.child.blocks import Span
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.patches.hunks import Hunk, is_code
from fuzzer.targets.patches.outline import Function, Owner, owners_in
from fuzzer.targets.run.session import Session

NOT_PYTHON = "coverage sees only Python"
NOT_INSTALLED = "the framework's package has no such file"
NOT_APPLIED = "this build does not have these lines"
NOT_COMPILER = "coverage sees only the compiler's modules"
ON_IMPORT = "it runs on import, where coverage does not see it"
_SOURCES = runtime_file(__package__, "sources")
# How far a function's name or a table's key may be above a line that runs on import.
_LINES_ABOVE = 6


@dataclass(frozen=True)
class ChangedLine:
    file: str
    line: int
    text: str
    unseen: str = ""  # why coverage cannot see it run
    statement: int = 0
    function: Function | None = None
    words: tuple[str, ...] = ()  # those around it that may name an op, the likeliest first


def changes_in(session: Session, hunks: Sequence[Hunk]) -> list[ChangedLine]:
    """Raises InputError if the install has the patch's files, and none of its lines."""
    changes: list[ChangedLine] = []
    for file, group in groupby(hunks, key=lambda hunk: hunk.file):
        if found := source_in(session, file):
            changes += _located(session, *found, list(group))
        else:
            why = NOT_INSTALLED if file.endswith(".py") else NOT_PYTHON
            changes += [change for hunk in group for change in _as_given(hunk, why)]
    reasons = {change.unseen for change in changes} - {NOT_INSTALLED, NOT_PYTHON}
    if reasons == {NOT_APPLIED}:
        file = next(change.file for change in changes if change.unseen == NOT_APPLIED)
        raise InputError(
            f"{session.target.label} does not have the patch of --diff: its {file} lacks the new lines."
            " Apply it, and name that interpreter with --build"
        )
    return changes


def spans_of(changes: Sequence[ChangedLine]) -> list[Span]:
    """Those of the changed functions that coverage sees."""
    return sorted(
        {(one.file, one.function.first, one.function.last) for one in changes if one.function and not one.unseen}
    )


def source_in(session: Session, file: str) -> tuple[str, str] | None:
    """The name that coverage gives the file, and its text."""
    question = _SOURCES.then(f"answer = source_of({session.framework.module!r}, {file!r})")
    found = session.start(session.framework.baseline).prepare(question)
    return found and (found[0], found[1])


def _as_given(hunk: Hunk, why: str) -> list[ChangedLine]:
    lines = [*hunk.lines, ""]
    places = sorted({*hunk.removed_before, *(at for at in hunk.added if is_code(lines[at]))})
    around = _words_for(hunk.file.rpartition("/")[2].partition(".")[0], hunk.lines)
    return [ChangedLine(hunk.file, hunk.start + at, lines[at], why, words=around) for at in places]


def _located(session: Session, file: str, source: str, hunks: Sequence[Hunk]) -> Iterator[ChangedLine]:
    lines, modules = [line.rstrip() for line in source.split("\n")], session.framework.covered_modules
    is_covered = bool(modules and re.match(modules, file.removesuffix(".py").replace("/", ".")))
    try:
        owners = owners_in(source)
    except SyntaxError as error:
        raise InputError(f"{file} in {session.target.label} does not parse, at line {error.lineno}") from None
    for hunk in hunks:
        if (start := _start_of(hunk, lines)) is None:
            yield from _as_given(hunk, NOT_APPLIED)
            continue
        added = [start + at for at in hunk.added if is_code(hunk.lines[at])]
        beside_gaps = [_beside_gap(start + at, lines, owners) for at in hunk.removed_before]
        for number in sorted(owners.keys() & {*added, *beside_gaps}):
            owner = owners[number]
            unseen = NOT_COMPILER if not is_covered else "" if owner.function else ON_IMPORT
            words = _words_around(number, owner, lines)
            yield ChangedLine(file, number, lines[number - 1], unseen, owner.statement, owner.function, words)


def _start_of(hunk: Hunk, lines: Sequence[str]) -> int | None:
    """As `patch` does, this allows for an offset, and then for other context."""
    spans = [(0, len(hunk.lines)), *([(hunk.added[0], hunk.added[-1] + 1)] if hunk.added else [])]
    for first, end in spans:
        wanted = list(hunk.lines[first:end])
        found = [at + 1 - first for at in range(len(lines)) if lines[at : at + len(wanted)] == wanted]
        if found:
            return min(found, key=lambda start: abs(start - hunk.start))
    return None


def _beside_gap(number: int, lines: Sequence[str], owners: dict[int, Owner]) -> int:
    """What stands for removed lines: the code that follows them, or at the end of a function the code before."""
    code = [at for at in sorted(owners) if is_code(lines[at - 1])]
    before, after = (
        max((at for at in code if at < number), default=0),
        min((at for at in code if at >= number), default=0),
    )
    return after if not before or (after and owners[after].function == owners[before].function) else before


def _words_around(number: int, owner: Owner, lines: Sequence[str]) -> tuple[str, ...]:
    if (function := owner.function) is None:
        above = " ".join(lines[max(number - _LINES_ABOVE, owner.statement - 1, 0) : number][::-1])
        return tuple(dict.fromkeys(re.findall(r"[A-Za-z_]\w+", above)))
    return _words_for(function.name, lines[function.first - 1 : function.last])


def _words_for(name: str, lines: Sequence[str]) -> tuple[str, ...]:
    """The names of the function, then the ops that it is registered for or mentions."""
    named = [word.strip("_").lower() for word in name.split(".")]
    return tuple(dict.fromkeys([*named, *re.findall(r"\b(?:aten|prims)(?:\.|::)(\w+)", "\n".join(lines))]))
