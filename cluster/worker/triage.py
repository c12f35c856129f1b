"""What a worker does with failures: counts the known ones, and confirms the others."""

from collections.abc import Iterator
from dataclasses import replace

from cluster.jobs import ConfirmJob
from cluster.messages import Activity, Doubt, Event, InternalError
from cluster.settings.model import Settings
from cluster.worker.search import Search, key_of
from cluster.worker.tally import Tally
from cluster.worker.targets import Targets, check
from corpus.store.builds import build_of
from corpus.store.finding import Finding
from corpus.store.rows import finding_of
from corpus.triage.listed import listed_bugs
from corpus.triage.recognition import listed_finding, not_listed, provable_on
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.signature import headline
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import OnBase, base_of, is_inherited, on_base
from oracles.investigate.confirm import ConfirmedFailure, rerun, shows_when_screened
from oracles.investigate.recognise import recognise
from oracles.investigate.records import KnownBug
from oracles.verdicts import ABORTED, Judgement

OUT_OF_TIME = "the time ran out in a compile, or while a failure was confirmed"


class Triage:
    def __init__(self, settings: Settings, campaign: str, targets: Targets, search: Search, tally: Tally) -> None:
        self._settings, self._campaign = settings, campaign
        self._targets, self._search, self._tally = targets, search, tally
        self.known: list[KnownBug] = []  # from the coordinator
        # What this job has found, which the coordinator may not have heard of yet, by each failure's `_identity`.
        self._found: dict[tuple[str, ...], KnownBug] = {}

    def forget_found(self) -> None:
        self._found = {}

    def confirm(self, job: ConfirmJob, ends_at: float) -> Iterator[Event]:
        """Settles a failure and counts it. A finding is yielded as soon as it is confirmed, and shrunk later."""
        result = job.failure
        examiner = self._targets.examiners[job.target].until(ends_at + self._settings.grace_seconds)
        yield Activity("confirming", key_of(examiner, result.mode))
        try:
            with self._tally.timing("confirm"):
                event = self._settle(examiner.screening(result.outcome.is_screened), result)
        except OutOfTime:
            self._tally.stats.unsettled += 1
            if self._settings.gate:
                yield Doubt(examiner.session.target.label, OUT_OF_TIME)
            return
        if isinstance(event, Finding):
            if not event.blame.known_bug:
                self._search.note_finding(examiner, result)
            self._found[_identity(examiner, result)] = event.known()
            yield self._tally.take()
        if event:
            yield event

    def _settle(self, examiner: Examiner, result: JudgedRun) -> Event | None:
        session, stats = examiner.session, self._tally.stats
        there = on_base(examiner, result) if base_of(examiner) else None
        if there is OnBase.NOT_RUN:
            return InternalError(f"{key_of(examiner, result.mode)} failed, and the base could not be run to compare")
        if there is OnBase.SAME_FAILURE:
            self._tally.count_inherited(session, result)
            return None
        suspect = self._found.get(_identity(examiner, result)) or self._recognised(examiner, result)
        if isinstance(suspect, Finding):
            # The row has the listed bug's own graph and mode. An empty count leads from this mode to its bucket too.
            stats.hits[suspect.bucket, result.mode.name] += 0
            self._tally.count(session, [result])
            return suspect
        if isinstance(suspect, KnownBug):
            stats.hits[suspect.bucket, result.mode.name] += 1
            stats.seen.add((suspect.bucket, build_of(session)))
            self._tally.count(session, [result])
            return None
        again = rerun(examiner, suspect)
        if session.target.device == "cuda":
            check(examiner, examiner.baseline, has_passed=True)  # a GPU that has gone bad gets everything wrong
        if not isinstance(again, ConfirmedFailure):
            return self._not_confirmed(examiner, result, again)
        self._tally.count(session, [result])
        return finding_of(again, session, self._campaign)

    def _recognised(self, examiner: Examiner, result: JudgedRun) -> KnownBug | Finding | JudgedRun:
        """Gives the stored bug that a failure is, or the first row of a listed bug, or the failure to investigate.

        The user's known issues and corpus are asked first, so that what the user has said of a bug goes on holding.
        """
        known, listed = [*self.known, *self._found.values()], provable_on(examiner)
        issues = {issue.bucket for issue in self._settings.known}
        own = [*(bug for bug in known if bug.bucket in issues), *not_listed(known, listed)]
        suspect = recognise(examiner, result, list(dict.fromkeys(own)))
        if isinstance(suspect, KnownBug) or suspect.judgement.verdict == "drift":
            return suspect
        proved = recognise(examiner, suspect, [bug.known for bug in listed])
        if not isinstance(proved, KnownBug):
            return proved
        bug = listed_bugs()[proved.bucket]
        stored = next((one for one in known if one.bucket in bug.ids), None)
        return stored or listed_finding(examiner, suspect, bug, self._campaign) or suspect

    def _not_confirmed(self, examiner: Examiner, result: JudgedRun, again: JudgedRun) -> Event | None:
        """A failure that does not show again is no finding. Unless something explains it, it is no pass either."""
        session = examiner.session
        if again.judgement.is_reported and is_inherited(examiner, again):
            self._tally.count_inherited(session, result)
            return None
        self._tally.stats.unconfirmed += 1
        if again.judgement.verdict == ABORTED:
            self._tally.count(session, [replace(result, judgement=again.judgement)])
            return trouble_in(examiner, again)
        if not again.judgement.is_reported and _has_innocent_cause(examiner, result):
            self._tally.count(session, [replace(result, judgement=again.judgement)])
            return None
        reason = f"{result.mode.name} gave {result.judgement.verdict}, but not again in a fresh process"
        self._tally.count(session, [replace(result, judgement=Judgement("inconclusive", reason))])
        return Doubt(session.target.label, reason)


def trouble_in(examiner: Examiner, aborted: JudgedRun) -> InternalError:
    where, cause = key_of(examiner, aborted.mode), headline(aborted.judgement.detail)
    return InternalError(f"{where}: {cause}", aborted.outcome.is_machine_fault)


def _has_innocent_cause(examiner: Examiner, result: JudgedRun) -> bool:
    """Whether a failure that stock settings do not repeat was drift, a busy machine, or misfuse's own short cuts."""
    if result.judgement.verdict in ("drift", "hang"):
        return True
    return result.outcome.is_screened and shows_when_screened(examiner, result)


def _identity(examiner: Examiner, result: JudgedRun) -> tuple[str, ...]:
    """One graph that fails alike in several modes is one finding, whose shrunk stage names them all."""
    judgement = result.judgement
    return examiner.session.target.label, result.baseline_run.graph.digest, judgement.verdict, judgement.signature
