"""One night, from its settings to its digest. Each step stores its work, so a night can go on from anywhere."""

import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cluster.journal import Journal
from cluster.liveness import check_has_ended, holding_night
from cluster.night import night_for, settings_of_night
from corpus.export.digest import digest_markdown
from corpus.replay.bisect import bisect_change
from corpus.replay.bisect_record import Manner
from corpus.replay.bisect_trials import Trial
from corpus.store.corpus import Corpus, Submission
from corpus.store.nights import Night
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.digest import Digest, digest_of
from fuzzer.errors import MisfuseError
from misfuse.cli.ci_files import Ending
from misfuse.cli.digest import say_digest
from misfuse.cli.files import write_file
from misfuse.cli.jobs import marked_as_result
from misfuse.cli.launch import checked_here, launch_run, recording_failure
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, note, results_as_notes, say_json, unchecked_status
from misfuse.cli.shrink import shrink_all, shrunk_line


def run_night(
    values: Mapping[str, Any],
    location: str,
    *,
    given: Sequence[str],
    allow_unchecked: bool,
    bisect_seconds: float,
    form: str,
    as_json: bool,
    summary: Path | None = None,
    job: str = "",
) -> int:
    """Gives the exit status. `given` has the text of the graphs to start from, and `job` names the Ray job, if any."""
    with recording_failure(job, location):
        settings = settings_of_night(values)
    unstarted = Journal.new(settings)
    with recording_failure(job, location, unstarted.private_words):
        checked_here(unstarted)
        corpus = Corpus.for_writing(location)
        night, journal = night_for(settings, corpus.nights(), corpus.checkpoints(), has_seed="seed" in values)
        with holding_night(night.campaign), _interrupted_by_sigterm():
            check_has_ended(corpus, night.campaign)
            work = _Work(corpus, night, replace(journal, job=job))
            with nullcontext() if as_json else results_as_notes():
                work.do(given, bisect_seconds, as_json=as_json)
            bucket_index = BucketIndex(corpus)
            digest = digest_of(bucket_index, night.since, settings.known, is_unfinished=work.is_cut)
            if as_json:
                say_json({"event": "digest", "campaign": night.campaign, "interrupted": work.is_cut, **digest.row()})
            else:
                with marked_as_result() if job else nullcontext():
                    say_digest(digest, form)
            if summary:
                write_file(summary, f"\n{digest_markdown(digest)}\n".encode(), appends=True)
            # Only now, so that a night which dies before its digest is out gives that digest when it goes on.
            if not work.is_cut:
                corpus.add_night(replace(night, has_ended=True, at=datetime.now(UTC)))
    return work.status(digest, allow_unchecked=allow_unchecked)


class _Work:
    """The steps before the digest. A fault in one of them is kept for the exit status, and the others still run."""

    def __init__(self, corpus: Corpus, night: Night, journal: Journal) -> None:
        self._corpus, self._night, self._journal = corpus, night, journal
        self._frameworks = night.frameworks.split()
        self._faults: list[str] = []
        self.is_cut = False

    def do(self, given: Sequence[str], bisect_seconds: float, *, as_json: bool) -> None:
        try:
            self._corpus.add_night(self._night)
            self._retest_and_fuzz(given, as_json=as_json)
            if self.is_cut:
                return
            deadline = time.monotonic() + bisect_seconds
            with self._noting_faults():
                self._shrink(deadline)
            self._bisect(deadline)
            with self._noting_faults():
                self._corpus.fold()
        except KeyboardInterrupt:
            self.is_cut = True

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except MisfuseError as error:
            self._faults.append(str(error))

    def _retest_and_fuzz(self, given: Sequence[str], *, as_json: bool) -> None:
        journal = self._journal
        earlier = [one for one in self._corpus.checkpoints() if one.campaign == journal.campaign]
        if earlier and (earlier[0].state == "finished" or journal.is_spent):
            note(f"Going on with the night of campaign {journal.campaign}, which has done its fuzzing.")
            if earlier[0].state == "failed":
                self._faults.append(earlier[0].reason)
            if journal.job:
                self._corpus.add_submission(Submission(job=journal.job, state="finished"))
            return
        ending = Ending()
        with self._noting_faults():
            location = self._corpus.location
            if launch_run(journal, location, given, ending, allow_unchecked=False, as_json=as_json) == FAILED:
                self._faults += ending.reasons
        self.is_cut = bool(ending.progress and ending.progress.interrupted)

    def _shrink(self, deadline: float) -> None:
        """Until a finding is shrunk, it may be an old bug that only looks new."""
        settings, bucket_index = self._journal.settings, BucketIndex(self._corpus)
        waiting = bucket_index.unshrunk(self._night.campaign) if settings.minimize else []
        if not waiting or time.monotonic() >= deadline:
            return
        seconds = settings.limits.shrink_seconds
        for row in shrink_all(bucket_index, waiting, settings.builds, settings.custom_modes, seconds):
            note(shrunk_line(row))
            if time.monotonic() >= deadline:
                break

    def _bisect(self, deadline: float) -> None:
        settings, bucket_index = self._journal.settings, BucketIndex(self._corpus)
        manner = Manner(device=settings.device, custom=settings.custom_modes, watch=_note_trial, deadline=deadline)
        for change in digest_of(bucket_index, self._night.since, settings.known).changes:
            if change.is_waiting and change.bucket.framework in self._frameworks and time.monotonic() < deadline:
                note(f"Bisecting {change.bucket.id} between {change.good} and {change.bad}.")
                with self._noting_faults():
                    bisect_change(bucket_index, change.bucket.id, good=change.good, bad=change.bad, manner=manner)

    def status(self, digest: Digest, *, allow_unchecked: bool) -> int:
        """A bug outranks a fault, which outranks a gap. Another framework's bugs are left to its own night."""
        for fault in self._faults:
            note(f"misfuse or the machine failed: {fault}")
        gaps = ["The night was cut short. Run the same command again to continue."] if self.is_cut else []
        if news := [bug.id for bug in (*digest.new, *digest.returned) if bug.framework in self._frameworks]:
            note(
                "\n".join(
                    [
                        *gaps,
                        f"The exit status is {FINDING}, for these new or returned bugs:"
                        f" {', '.join(dict.fromkeys(news))}.",
                    ]
                )
            )
            return FINDING
        if self._faults:
            return FAILED
        if self._corpus.damaged:
            note("error: some of the corpus could not be read, so it is not all retested")
            return BAD_INPUT
        if unchecked := [bug.id for bug in digest.not_checked if bug.framework in self._frameworks]:
            gaps.append(f"Not checked: {', '.join(unchecked)}.")
        if not any(one.graphs for one in self._corpus.checkpoints() if one.campaign == self._night.campaign):
            gaps.append("No graph was tested.")
        return unchecked_status("\n".join(gaps), is_allowed=allow_unchecked) if gaps else 0


def _note_trial(trial: Trial) -> None:
    note(f"  {trial.version}  {trial.state}  {' '.join(trial.detail.split())[:120]}")


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
