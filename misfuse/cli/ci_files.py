"""What `run` leaves for a CI system: a JUnit file, and a summary in Markdown. Both are written however it ends."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster.journal import reason_of
from cluster.progress import Progress
from corpus.export.explain import marked_title
from corpus.export.text import code_span
from corpus.replay.junit import Case, junit_of
from corpus.store.private_text import shareable_message
from corpus.triage.bucket import Bucket
from fuzzer.errors import CouldNotTell, InputError
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, UNCHECKED, counted, note
from misfuse.cli.summary import not_checked
from oracles.verdicts import RESULT_OF, Result

_TITLE = "misfuse run"
_MOST_BUCKETS = 50  # GitHub drops a step's whole summary if it has more than 1 MiB
_HEADLINES = {
    FINDING: "the gate failed",
    BAD_INPUT: "it could not run as asked",
    FAILED: "misfuse or the machine failed",
    UNCHECKED: "it could not tell",
}


@dataclass
class Ending:
    """How a campaign ended. `launch` fills this in as it goes, so that an error still leaves what was known by then."""

    status: int = UNCHECKED
    reasons: Sequence[str] = ("it was stopped before its end",)  # why it is no pass, apart from its findings
    is_gate: bool = False
    progress: Progress | None = None
    private_words: Sequence[str] = ()

    @property
    def headline(self) -> str:
        if self.status:
            return _HEADLINES[self.status]
        if self.reasons:
            return "it found nothing that fails it, but checked too little"
        if self.progress and self.progress.interrupted:
            return "the campaign was stopped early"
        return "the gate passed" if self.is_gate else "the campaign has ended"

    @property
    def shared_reasons(self) -> list[str]:
        return [shareable_message(reason, self.private_words) for reason in self.reasons]

    def buckets(self) -> list[tuple[Bucket, bool]]:
        """Gives each bucket that the campaign met, and whether it fails the gate. Those that do are first."""
        if self.progress is None:
            return []
        failing = {bucket.id for bucket in self.progress.failing()} if self.is_gate else set()
        return sorted(((one, one.id in failing) for one in self.progress.buckets()), key=lambda pair: not pair[1])

    def verdicts(self) -> dict[tuple[str, str], Counter[str]]:
        """Counts the verdicts of each target and optimised mode, or of the baselines if there is no such mode."""
        if self.progress is None:
            return {}
        counts = {key: Counter[str]() for key in self.progress.offered}
        for (target, mode, verdict), count in self.progress.by_mode.items():
            if (target, mode) in counts or not self.progress.offered:
                counts.setdefault((target, mode), Counter())[verdict] += count
        return counts


@contextmanager
def writing_ci_files(junit: Path | None, summary: Path | None) -> Iterator[Ending]:
    """Gives the record for a campaign to fill in, and writes the files that were asked for once it has ended."""
    for path in filter(None, [junit, summary]):
        check_writable(path)
    if junit and summary and junit.resolve() == summary.resolve():
        raise InputError("--junit and --summary name the same file")
    ending = Ending()
    if junit:
        write_file(junit, junit_of(_TITLE, _cases(ending)))  # a run that is killed must not leave an earlier one's pass
    try:
        yield ending
    except Exception as error:
        ending.status = BAD_INPUT if isinstance(error, InputError) else FAILED
        if isinstance(error, CouldNotTell):
            ending.status = UNCHECKED
        ending.reasons = [reason_of(error)]
        raise
    finally:
        try:
            _write(ending, junit, summary)
        except InputError as error:
            if not ending.status:
                raise
            note(f"error: {error}")  # the campaign's own status says more


def _write(ending: Ending, junit: Path | None, summary: Path | None) -> None:
    if junit:
        write_file(junit, junit_of(_TITLE, _cases(ending)))
    if summary:
        write_file(summary, "".join(f"\n{block}\n" for block in _markdown(ending)).encode(), appends=True)


def _tally(verdicts: Counter[str]) -> Counter[Result]:
    results = Counter[Result]()
    for verdict, count in verdicts.items():
        results[RESULT_OF[verdict]] += count
    return results


def _cases(ending: Ending) -> Iterator[Case]:
    """As in a replay's file, only what makes the command exit 1 is a failure, and 2, 3 and 4 give an error."""
    outcome = "error" if ending.status not in (0, FINDING) else "skipped" if ending.reasons else "passed"
    if ending.status != FINDING:
        yield Case("campaign", "campaign", "result", outcome, ending.headline, "\n".join(ending.shared_reasons))
    for bucket, fails in ending.buckets():
        title, outcome = marked_title(bucket.best, bucket), "failure" if fails else "skipped"
        text = f"{title}\nHit {counted(bucket.hits, 'time')}. For its graph and evidence: misfuse show {bucket.id}"
        yield Case("findings", f"findings.{bucket.framework}", bucket.id, outcome, title, text, bucket.verdict)
    for (target, mode), verdicts in ending.verdicts().items():
        results = _tally(verdicts)
        outcome = "passed" if results[Result.PASSED] and not results[Result.FAILED] else "skipped"
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common()) or "no graph ran"
        yield Case(target, target, mode, outcome, counts, counts)


def _markdown(ending: Ending) -> Iterator[str]:
    """Yields blocks. Whatever a framework, a corpus or the user wrote is in a code span."""
    yield f"## misfuse: {ending.headline}"
    if ending.reasons:
        yield "\n".join(f"- {code_span(reason)}" for reason in ending.shared_reasons)
    if (progress := ending.progress) is None:
        return
    if buckets := ending.buckets():
        yield "### Findings"
        yield "\n".join(_bucket_item(bucket, fails, progress) for bucket, fails in buckets[:_MOST_BUCKETS])
        if more := buckets[_MOST_BUCKETS:]:
            yield f"`misfuse list` has these and {len(more):,} more."
    yield "### What was tested"
    yield f"It tested {counted(progress.graphs_run, 'graph')} in {progress.seconds:.0f} s."
    if progress.stopped_at_first:
        yield "It stopped at its first finding, so these counts leave out the batches that were still running."
    yield from _mode_tables(ending)
    if progress.inherited:
        yield f"It ignored {counted(progress.inherited, 'failure')} that the base has too."
    if unchecked := not_checked(progress):
        yield "Not checked:"
        yield "\n".join(f"- {one['what']}: {one['why']}" for one in unchecked)


def _bucket_item(bucket: Bucket, fails: bool, progress: Progress) -> str:
    state = "**fails the gate**" if fails else "new" if progress.is_new(bucket) else "seen before"
    return f"- {code_span(bucket.id)}, {state}: {code_span(marked_title(bucket.best, bucket))}"


def _mode_tables(ending: Ending) -> Iterator[str]:
    rows: dict[str, list[str]] = {}
    for (target, mode), verdicts in ending.verdicts().items():
        results = _tally(verdicts)
        cells = [code_span(mode.replace("|", "/")), *(f"{results[result]:,}" for result in Result)]
        rows.setdefault(target, []).append(f"| {' | '.join(cells)} |")
    for target, lines in rows.items():
        yield f"On {code_span(target)}:"
        yield "\n".join([f"| mode | {' | '.join(result.value for result in Result)} |", "|---|--:|--:|--:|", *lines])
