"""Decides whether a file has a hunk applied, and where."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzer.targets.patches.hunks import Hunk

# As many lines of context as `patch` will ignore at each end of a hunk.
_MOST_FUZZ = 2


@dataclass(frozen=True)
class Placement:
    """Where a hunk's lines are in a file: either as the patch leaves them, or as they were before."""

    is_applied: bool
    start: int  # the number that the hunk's first line has there
    matched: range  # the numbers of the lines that were compared


def place(hunk: Hunk, lines: Sequence[str]) -> Placement | None:
    """Looks for the hunk at any offset. Gives None if the file has neither its new lines nor its old ones."""
    changed = [*hunk.added, *(at for at, _ in hunk.removed)]
    ends = [*(at + 1 for at in hunk.added), *(at for at, _ in hunk.removed)]
    leading, trailing = min(changed, default=0), len(hunk.lines) - max(ends, default=0)
    for fuzz in range(_MOST_FUZZ + 1):
        skipped_first, skipped_last = min(fuzz, leading), min(fuzz, trailing)
        compared = set(range(skipped_first, len(hunk.lines) - skipped_last))
        has_context = any(hunk.lines[at] for at in compared.difference(hunk.added))
        if has_context and (found := _nearest(hunk, _matches(hunk, lines, skipped_first, skipped_last))):
            return found
    return _without_context(hunk, lines, _matches(hunk, lines, leading, trailing))


def _matches(hunk: Hunk, lines: Sequence[str], skipped_first: int, skipped_last: int) -> list[Placement]:
    found = []
    for is_applied, whole in ((True, hunk.lines), (False, hunk.old_lines)):
        wanted = list(whole[skipped_first : len(whole) - skipped_last])
        for at in range(len(lines) if wanted else 0):
            if lines[at] == wanted[0] and lines[at : at + len(wanted)] == wanted:
                found.append(Placement(is_applied, at + 1 - skipped_first, range(at + 1, at + 1 + len(wanted))))
    return found


def _nearest(hunk: Hunk, matches: Sequence[Placement]) -> Placement | None:
    """Where one side of a hunk is a part of the other, as at the end of a file, the longer match decides."""
    for match in sorted(matches, key=lambda one: (abs(one.start - hunk.start), one.is_applied)):
        if not any(_is_inside(match.matched, other.matched) for other in matches):
            return match
    return None


def _is_inside(inner: range, outer: range) -> bool:
    return len(inner) < len(outer) and outer.start <= inner.start and inner.stop <= outer.stop


def _without_context(hunk: Hunk, lines: Sequence[str], matches: Sequence[Placement]) -> Placement | None:
    """A line such as `return x` may stand anywhere, so the changed lines alone prove little.

    They count at exactly the hunk's own line, or in the hunk's own function if the file has them only once.
    """
    function = _lines_under(hunk.heading, lines)
    is_unique = sum(one.is_applied for one in matches) == 1
    credible = [
        one
        for one in matches
        if one.start == hunk.start or (one.matched.start in function and (is_unique or not one.is_applied))
    ]
    if found := _nearest(hunk, credible):
        return found
    if any(hunk.lines) or hunk.added:
        return None
    # The hunk only removes lines, and has no context. Without a function to look in, any copy of them counts.
    if matches and not function:
        return _nearest(hunk, matches)
    return Placement(True, min(hunk.start, len(lines)), range(0))


def _lines_under(heading: str, lines: Sequence[str]) -> set[int]:
    """The numbers of the lines in each function or class that begins with this text."""
    numbers, depth = set(), None
    for number, line in enumerate(lines, 1):
        text = line.lstrip()
        indent = len(line) - len(text)
        if heading and text.startswith(heading):
            depth = indent
        elif depth is not None and indent <= depth and (text[:1].isalpha() or text.startswith(("@", "_"))):
            depth = None
        if depth is not None:
            numbers.add(number)
    return numbers
