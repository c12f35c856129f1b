"""A digest as plain text or as Markdown."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from corpus.export.explain import marked_title
from corpus.export.text import code_span
from corpus.store.bisections import Bisection
from corpus.triage.bucket import Bucket
from corpus.triage.changes import ReleaseChange
from corpus.triage.digest import SECTIONS, Digest, Fuzzed, why_not_checked

_HEADINGS = {
    "new": "New",
    "returned": "Came back",
    "fixed": "Fixed",
    "to_file": "Worth filing",
    "not_checked": "Not checked",
}
# These sections repeat every morning, so only their start is shown.
_LONG_LIVED, _MOST_LONG_LIVED = ("to_file", "not_checked"), 10


def digest_text(digest: Digest) -> str:
    lines = [_opening(digest), *(_fuzzed(one, _one_line) for one in digest.fuzzed)]
    for heading, entries, more in _sections(digest):
        lines += ["", f"{heading}:"]
        for name, subject, remark in entries:
            lines += [f"  {name}  {_one_line(subject)}", f"{'':{len(name) + 4}}{_one_line(remark)}"]
        lines += [f"  {more}"] if more else []
    return "\n".join(lines)


def digest_markdown(digest: Digest) -> str:
    """Whatever comes from the corpus is in code spans, so that it makes no link, mention or markup."""
    lines = ["# misfuse digest", "", " ".join([_opening(digest), *(_fuzzed(one, code_span) for one in digest.fuzzed)])]
    for heading, entries, more in _sections(digest):
        lines += ["", f"## {heading}", ""]
        lines += [f"- {code_span(name)} {code_span(subject)}: {code_span(remark)}" for name, subject, remark in entries]
        lines += [f"- {more}"] if more else []
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _opening(digest: Digest) -> str:
    start = f"Since {digest.since:%Y-%m-%d %H:%M} UTC" if digest.since else "Since the corpus began"
    # That no bug is new is worth saying. The other counts are left out if they are zero.
    shown = [name for name in SECTIONS if getattr(digest, name) or name == "new"]
    counts = ", ".join(f"{len(getattr(digest, name)):,} {_HEADINGS[name].lower()}" for name in shown)
    warning = (
        "The last night was cut short or is still running, so this digest is not complete. "
        if digest.is_unfinished
        else ""
    )
    opening = f"{warning}{start}: {counts}."
    # A night that never started leaves no trace, and the digest of the night before would pass for its own.
    if digest.last_run_at and datetime.now(UTC) - digest.last_run_at > timedelta(days=1):
        opening += f" No campaign has run since {digest.last_run_at:%Y-%m-%d %H:%M} UTC."
    return opening


def _fuzzed(fuzzed: Fuzzed, quote: Callable[[str], str]) -> str:
    name = f"{fuzzed.framework}@{fuzzed.build}" if fuzzed.build else fuzzed.framework
    line = f"Tested {fuzzed.graphs:,} graph{'' if fuzzed.graphs == 1 else 's'} on {quote(f'{name} {fuzzed.version}')}."
    if fuzzed.previous_version in ("", fuzzed.version):
        return line
    return f"{line} The campaign before ran on {quote(fuzzed.previous_version)}."


def _sections(digest: Digest) -> Iterator[tuple[str, list[tuple[str, str, str]], str]]:
    """Yields a heading, its entries, and a line for the entries that are left out."""
    changes = {one.bucket.id: one for one in digest.changes}
    for name in SECTIONS:
        buckets = getattr(digest, name)
        shown = buckets[:_MOST_LONG_LIVED] if name in _LONG_LIVED else buckets
        more = _more(len(buckets) - len(shown))
        if shown:
            entries = [(one.id, marked_title(one.best, one), _remark(name, one, changes.get(one.id))) for one in shown]
            yield _HEADINGS[name], entries, more
    if digest.bisections:
        yield "Bisected", [(name, *_answer(one)) for name, one in digest.bisections.items()], ""
    if waiting := [one for one in digest.changes if one.is_waiting]:
        entries = [
            (one.bucket.id, marked_title(one.bucket.best, one.bucket), f"--good {one.good} --bad {one.bad}")
            for one in waiting[:_MOST_LONG_LIVED]
        ]
        yield "Left to bisect", entries, _more(len(waiting) - len(entries))
    drops = [
        (drop.target, f"{drop.now:,} {drop.what}", f"it was {drop.before:,} in campaign {drop.previous_campaign}")
        for drop in digest.coverage_drops
    ]
    if drops:
        yield "Coverage fell", drops, ""


def _more(count: int) -> str:
    return f"and {count:,} more, which --json lists" if count else ""


def _answer(bisection: Bisection) -> tuple[str, str]:
    remarks = [f"the one before was {bisection.last}"]
    if bisection.skipped:
        remarks.append(f"it may be one that could not be tried: {', '.join(bisection.skipped)}")
    if bisection.assumed:
        remarks.append(f"{' and '.join(bisection.assumed)} could not be tried")
    return f"first {bisection.change} in {bisection.framework} {bisection.first}", "; ".join(remarks)


def _remark(section: str, bucket: Bucket, change: ReleaseChange | None) -> str:
    history = bucket.history
    if section == "not_checked":
        remark = why_not_checked(bucket)
    elif section == "fixed" and history.fix:
        remark = f"last seen in {history.last_seen.label}, fixed in {history.fix.build.label}"
    elif section == "returned" and history.comeback:
        remark = f"first seen in {history.first_seen.label}, came back in {history.comeback.build.label}"
    else:
        remark = "seen in " + " to ".join(dict.fromkeys([history.first_seen.label, history.last_seen.label]))
    if change and section in ("new", "returned", "to_file"):
        remark += f"; {_origin(change)}"
    elif change and section == "fixed":
        answer = change.answer
        last, first = (answer.last, answer.first) if answer else (change.bad, change.good)
        remark = f"last seen in {last}, fixed in {first}{'' if answer and not answer.skipped else ' or earlier'}"
    if section == "to_file" and bucket.in_newest is None:
        remark += f"; not tried on {bucket.newest}, which is newer"
    return f"{bucket.framework}: {remark}" + (f"; reported at {bucket.url}" if bucket.url else "")


def _origin(change: ReleaseChange) -> str:
    """Says whether a bug that is newly found is newly made."""
    if change.is_in_both:
        return f"{change.good} has it too"
    if change.answer:
        return f"a regression, since {change.good} gets it right"
    return f"it is not {'yet ' if change.is_waiting else ''}known whether {change.good} has it"
