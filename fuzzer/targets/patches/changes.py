"""Where a patch's lines are in one install of a framework, and whether coverage can see them run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fuzzer.errors import InputError
from fuzzer.targets.child.blocks import Span
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.patches.code import code_of, differences, is_test_or_documentation
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.patches.outline import Function, Owner, owners_in
from fuzzer.targets.patches.placement import place
from fuzzer.targets.run.session import Session

NOT_PYTHON = "coverage sees only Python"
NOT_INSTALLED = "the framework's package has no such file"
NOT_COMPILER = "coverage sees only the compiler's modules"
ON_IMPORT = "it runs on import, where coverage does not see it"
_SOURCES = runtime_module(__package__, "sources")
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
    hunk: str = ""  # the name of its hunk, such as "torch/_inductor/ir.py:120"


@dataclass(frozen=True)
class _Copy:
    """One of a patch's files, as an install has it."""

    name: str  # from the package on, which is how coverage names it
    lines: Sequence[str]
    starts: dict[Hunk, int]  # the first line of each hunk that is applied there


def changes_in(session: Session, hunks: Sequence[Hunk]) -> list[ChangedLine]:
    """The lines of code that the patch changes. Raises InputError if the install lacks any hunk that it should have.

    A hunk has no such lines if it changes only comments, docstrings, tests or documentation, or removes a whole file.
    """
    changes: list[ChangedLine] = []
    for file, its_hunks in _by_file(hunks).items():
        copies = _copies_in(session, file, its_hunks)
        for copy in copies:
            _check_applied(session, copy, its_hunks)
        if is_test_or_documentation(file) and not any(_is_covered(session, copy.name) for copy in copies):
            continue
        if copies:
            changes += _located(session, copies[0])
        else:
            changes += [change for hunk in its_hunks if not hunk.removes_file for change in _as_given(hunk)]
    return changes


def has_patch(session: Session, hunks: Sequence[Hunk]) -> bool:
    """Whether the install has some of the patch's changes to code, and so cannot show how things were without them.

    An older release may never have had the lines that a hunk removes. So such hunks count only if all are applied.
    """
    applied, is_whole = [], True
    for file, its_hunks in _by_file(hunks).items():
        if is_test_or_documentation(file):
            continue
        for copy in _copies_in(session, file, its_hunks):
            with_code = {change.hunk for change in _located(session, copy)}
            applied += [hunk for hunk in copy.starts if hunk.name in with_code]
            is_whole = is_whole and all(hunk in copy.starts for hunk in its_hunks)
    return any(hunk.added or is_whole for hunk in applied)


def spans_of(changes: Sequence[ChangedLine]) -> list[Span]:
    """The spans of the changed functions that coverage sees."""
    return sorted(
        {(one.file, one.function.first, one.function.last) for one in changes if one.function and not one.unseen}
    )


def source_in(session: Session, file: str) -> tuple[str, str] | None:
    """The name that coverage gives the file, and its text."""
    return next(((copy["name"], copy["text"]) for copy in _ask_for(session, file) if copy["text"] is not None), None)


def _ask_for(session: Session, file: str) -> list[dict]:
    question = f"answer = {_SOURCES}.copies_of({session.framework.module!r}, {file!r})"
    return list(session.start(session.framework.baseline).prepare(question))


def _by_file(hunks: Sequence[Hunk]) -> dict[str, list[Hunk]]:
    grouped = defaultdict(list)
    for hunk in hunks:
        grouped[hunk.file].append(hunk)
    return grouped


def _copies_in(session: Session, file: str, hunks: Sequence[Hunk]) -> list[_Copy]:
    copies, is_removed = [], any(hunk.removes_file for hunk in hunks)
    for found in _ask_for(session, file):
        if found["text"] is None:
            if not is_removed and not is_test_or_documentation(file):
                copies.append(_Copy(found["name"], (), {}))
            continue
        lines = [line.rstrip() for line in found["text"].split("\n")]
        placed = {hunk: placement for hunk in hunks if (placement := place(hunk, lines))}
        # A guess at the path may hit another file of the same name, such as torch/utils.py for tools/utils.py.
        if found["is_certain"] or any(placement.matched for placement in placed.values()):
            starts = {hunk: one.start for hunk, one in placed.items() if one.is_applied and not hunk.removes_file}
            copies.append(_Copy(found["name"], lines, starts))
    return copies


def _check_applied(session: Session, copy: _Copy, hunks: Sequence[Hunk]) -> None:
    for hunk in hunks:
        if hunk in copy.starts:
            continue
        if hunk.removes_file:
            problem = f"it still has {copy.name}"
        elif copy.lines:
            problem = f"its {copy.name} lacks the hunk at line {hunk.start}"
        else:
            problem = f"it has no {copy.name}"
        raise InputError(
            f"{session.target.label} does not have the patch of --diff: {problem}. Apply the whole patch, build it,"
            " and name that interpreter with --build. For several commits, give one diff of them all"
        )


def _is_covered(session: Session, file: str) -> bool:
    modules = session.framework.installation.covered_modules
    return bool(modules and file.endswith(".py") and re.match(modules, file.removesuffix(".py").replace("/", ".")))


def _as_given(hunk: Hunk) -> list[ChangedLine]:
    """For a file that the install does not have, such as C++ that was compiled. Only the hunk's own text is known."""
    changed, gaps = differences(code_of(hunk.file, hunk.old_lines), code_of(hunk.file, hunk.lines))
    why = NOT_INSTALLED if hunk.file.endswith(".py") else NOT_PYTHON
    return _unseen(hunk, hunk.start, [*changed, *gaps], why)


def _unseen(hunk: Hunk, start: int, places: Sequence[int], why: str) -> list[ChangedLine]:
    lines = [*hunk.lines, ""]
    words = _words_for(hunk.file.rpartition("/")[2].partition(".")[0], hunk.lines)
    return [ChangedLine(hunk.file, start + at, lines[at], why, words=words, hunk=hunk.name) for at in sorted({*places})]


def _located(session: Session, copy: _Copy) -> Iterator[ChangedLine]:
    code = code_of(copy.name, copy.lines)
    owners = _owners_in(session, copy)
    for hunk, old_code in _old_code(copy).items():
        start = copy.starts[hunk]
        changed, gaps = differences(old_code, code[max(start - 1, 0) : start - 1 + len(hunk.lines)])
        if not owners:
            yield from _unseen(hunk, start, [*changed, *gaps], NOT_PYTHON)
            continue
        first = max(start, 1)
        numbers = {*(first + at for at in changed), *(_beside_gap(first + at, code, owners) for at in gaps)}
        for number in sorted(numbers):
            owner = owners.get(number, Owner(number, None))
            unseen = _why_unseen(session, copy.name, owner)
            text, words = copy.lines[number - 1], _words_around(number, owner, copy.lines)
            yield ChangedLine(copy.name, number, text, unseen, owner.statement, owner.function, words, hunk.name)


def _why_unseen(session: Session, file: str, owner: Owner) -> str:
    if not _is_covered(session, file):
        return NOT_COMPILER
    return "" if owner.function else ON_IMPORT


def _owners_in(session: Session, copy: _Copy) -> dict[int, Owner]:
    if not copy.name.endswith(".py"):
        return {}
    try:
        return owners_in("\n".join(copy.lines))
    except SyntaxError as error:
        raise InputError(f"{copy.name} in {session.target.label} does not parse, at line {error.lineno}") from None


def _old_code(copy: _Copy) -> dict[Hunk, list[str]]:
    """What each hunk's code was. Only the whole file tells whether a line was in a docstring, so that is rebuilt."""
    old: list[str] = []
    stretches, done = {}, 0
    for hunk, start in sorted(copy.starts.items(), key=lambda one: one[1]):
        old += copy.lines[done : max(start - 1, 0)]
        old_lines = hunk.old_lines[max(1 - start, 0) :]
        stretches[hunk] = slice(len(old), len(old) + len(old_lines))
        old += old_lines
        done = start - 1 + len(hunk.lines)
    code = code_of(copy.name, [*old, *copy.lines[done:]])
    return {hunk: code[stretch] for hunk, stretch in stretches.items()}


def _beside_gap(number: int, code: Sequence[str], owners: dict[int, Owner]) -> int:
    """What stands for removed lines: the code that follows them, or at the end of a function the code before."""
    numbers = [at for at in owners if code[at - 1]]
    before = max((at for at in numbers if at < number), default=0)
    after = min((at for at in numbers if at >= number), default=0)
    if not before or (after and owners[after].function == owners[before].function):
        return after
    return before


def _words_around(number: int, owner: Owner, lines: Sequence[str]) -> tuple[str, ...]:
    if (function := owner.function) is None:
        above = " ".join(lines[max(number - _LINES_ABOVE, owner.statement - 1, 0) : number][::-1])
        return tuple(dict.fromkeys(re.findall(r"[A-Za-z_]\w+", above)))
    return _words_for(function.name, lines[function.first - 1 : function.last])


def _words_for(name: str, lines: Sequence[str]) -> tuple[str, ...]:
    """The names of the function, then the ops that it is registered for or mentions."""
    named = [word.strip("_").lower() for word in name.split(".")]
    return tuple(dict.fromkeys([*named, *re.findall(r"\b(?:aten|prims)(?:\.|::)(\w+)", "\n".join(lines))]))
