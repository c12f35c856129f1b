"""What a worker does with failures: counts the known ones, confirms the others, and shrinks those that it is given."""

from collections.abc import Iterator

from cluster.messages import Activity, Duplicate, Event
from cluster.settings.model import GRACE_SECONDS, Settings
from cluster.worker.search import Search, key_of
from cluster.worker.tally import Tally
from cluster.worker.targets import Targets, check
from corpus.store.finding import Finding
from corpus.store.rows import finding_of
from corpus.triage.backlog import shrink_stored
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import is_inherited
from oracles.investigate.confirm import confirm
from oracles.investigate.recognise import recognise
from oracles.investigate.records import KnownBug


class Triage:
    def __init__(self, settings: Settings, campaign: str, targets: Targets, search: Search, tally: Tally) -> None:
        self._settings, self._campaign = settings, campaign
        self._targets, self._search, self._tally = targets, search, tally
        self.known: list[KnownBug] = []  # from the coordinator
        # What this block has found, which the coordinator may not have heard of yet, by each failure's `_identity`.
        self._found: dict[tuple[str, ...], KnownBug] = {}

    def start_block(self) -> None:
        self._found = {}

    def follow_up(self, examiner: Examiner, result: JudgedRun) -> Iterator[Event]:
        """Yields a finding as soon as it is confirmed. Shrinking it is a task of its own."""
        yield Activity("confirming", key_of(examiner, result.mode))
        with self._tally.timing("confirm"):
            finding = self._confirmed(examiner.screening(result.outcome.is_screened), result)
        if finding:
            self._search.note_finding(examiner, result)
            self._found[_identity(examiner, result)] = finding.known()
            yield self._tally.take()
            yield finding

    def _confirmed(self, examiner: Examiner, result: JudgedRun) -> Finding | None:
        stats = self._tally.stats
        if is_inherited(examiner, result):
            stats.inherited += 1
            return None
        known = [*self.known, *self._found.values()]
        suspect = self._found.get(_identity(examiner, result)) or recognise(examiner, result, known)
        if isinstance(suspect, KnownBug):
            stats.hits[suspect.bucket, result.mode.name] += 1
            return None
        failure = confirm(examiner, suspect)
        if examiner.session.target.device == "cuda":
            check(examiner, examiner.baseline, has_passed=True)  # a GPU that has gone bad gets everything wrong
        if failure is None:
            stats.unconfirmed += 1
            return None
        return finding_of(failure, examiner.session, self._campaign)

    def shrink(self, finding: Finding, ends_at: float) -> Iterator[Event]:
        at = next(at for at, target in enumerate(self._settings.wanted) if target.label == finding.target)
        framework = self._settings.wanted[at].framework
        mode = find_mode(framework, finding.mode)
        with self._tally.timing("start"):
            yield from self._targets.start(at, [framework.baseline_of(mode), mode])
        if not self._targets.has(at, mode.name):
            return
        examiner = self._targets.examiners[at]
        examiner.session.deadline = ends_at + GRACE_SECONDS
        yield Activity("shrinking", f"{finding.id} in {key_of(examiner, mode)}")
        with self._tally.timing("shrink"):
            outcome = shrink_stored(examiner, finding, self.known, self._settings.limits.shrink_seconds)
        if outcome:
            yield outcome if isinstance(outcome, Finding) else Duplicate(finding.id, outcome.bucket)


def _identity(examiner: Examiner, result: JudgedRun) -> tuple[str, ...]:
    """One graph that fails alike in several modes is one finding, whose shrunk stage names them all."""
    judgement = result.judgement
    return examiner.session.target.label, result.baseline_run.graph.digest, judgement.verdict, judgement.signature
