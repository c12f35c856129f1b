"""Runs a suspected failure again in fresh runners, so that only what reproduces is stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import pack
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import is_inherited
from oracles.investigate.first_cuts import wrong_output_alone
from oracles.investigate.records import Blame
from oracles.names import suited_to

CONFIRM_TRIES = 3
# Reruns of a minimal graph in fresh runners: the few if it shows in each, and else the many.
_FEW_RERUNS, _MANY_RERUNS = 3, 10
_LONG_OPS = 12


@dataclass
class ConfirmedFailure:
    """A failure that showed again in a fresh runner. Until it is shrunk, `result` may be a later, screened run."""

    result: JudgedRun
    hits: int
    reruns: int
    is_minimal: bool = False  # no shrink pass finds a simpler graph
    verdicts: dict[str, str] = field(default_factory=dict)  # by mode
    incidental: Sequence[str] = ()  # the ops that others of their family can stand in for
    blame: Blame = field(default_factory=Blame)

    @property
    def graph(self) -> Graph:
        return self.result.baseline_run.graph


def is_same_failure(a: JudgedRun, b: JudgedRun) -> bool:
    """Whether both have one verdict and error, and their baselines are both right or both wrong."""
    return _identity(a) == _identity(b)


def _identity(result: JudgedRun) -> tuple[str, str, bool]:
    return result.judgement.verdict, result.judgement.signature, result.baseline_run.judgement.is_finding


def confirm(examiner: Examiner, suspect: JudgedRun) -> ConfirmedFailure | None:
    """Gives the failure, if it shows again in a fresh runner and the base does not have it too."""
    outcome = rerun(examiner, suspect)
    return outcome if isinstance(outcome, ConfirmedFailure) else None


def rerun(examiner: Examiner, suspect: JudgedRun) -> ConfirmedFailure | JudgedRun:
    """Runs a suspect again, alone and with stock settings. If it is not confirmed, this gives the last such run.

    If it shows only in company, the failing graph is its whole pack.
    """
    graph, members = suspect.baseline_run.graph, suspect.pack_members
    alone = _shown_in_part(examiner, suspect) or _shown_again(examiner, graph, suspect, 1 if members else CONFIRM_TRIES)
    if isinstance(alone, ConfirmedFailure):
        return _on_gpu(examiner, alone) if suspect.mode.execution.interprets else alone
    if not members:
        return alone
    together = _shown_again(examiner, pack([member.graph for member in members]), suspect, 1)
    return together if isinstance(together, ConfirmedFailure) or not together.judgement.is_right else alone


def _shown_in_part(examiner: Examiner, suspect: JudgedRun) -> ConfirmedFailure | None:
    """A stock compile of a long graph takes seconds, so the part that makes the wrong output is tried first."""
    whole = suspect.baseline_run.graph
    if not suspect.outcome.is_screened or len(whole.ops) < _LONG_OPS:
        return None
    part = wrong_output_alone(suspect)
    if len(part.ops) > len(whole.ops) // 2:
        return None
    shown = _shown_again(examiner, part, suspect, 1)
    return shown if isinstance(shown, ConfirmedFailure) and is_same_failure(shown.result, suspect) else None


def _on_gpu(examiner: Examiner, interpreted: ConfirmedFailure) -> ConfirmedFailure | JudgedRun:
    """A GPU, if there is one, has the last word on values. A stray access or an error for sm_90 need not show there."""
    if examiner.session.target.device != "cuda":
        return interpreted
    real_mode = find_mode(examiner.framework, interpreted.result.mode.execution.interprets)
    real = examiner.screening(False).examine(interpreted.graph, real_mode)
    if real.judgement.is_finding:
        return rerun(examiner, real)
    interpreted.verdicts[real_mode.name] = real.judgement.verdict
    return interpreted if interpreted.result.judgement.verdict == "error" else real


def _shown_again(examiner: Examiner, graph: Graph, suspect: JudgedRun, tries: int) -> ConfirmedFailure | JudgedRun:
    for attempt in range(tries):
        result = rerun_in_fresh_runner(examiner, graph, suspect)
        # Short cuts may change how a bug shows, such as from a crash to a wrong value.
        is_shown = result.judgement.is_reported if suspect.outcome.is_screened else is_same_failure(result, suspect)
        if is_shown and is_inherited(examiner, result):
            break
        if is_shown:
            return ConfirmedFailure(result, 1, attempt + 1, verdicts=verdicts_of(result))
    return result


def shows_when_screened(examiner: Examiner, failure: JudgedRun) -> bool:
    if not failure.mode.screening.short_cuts or failure.judgement.verdict == "hang":
        return False
    again = suited_to(examiner, failure).screening().run_mode(failure.baseline_run, failure.mode)
    return is_same_failure(again, failure)


def count_hits(examiner: Examiner, failure: ConfirmedFailure) -> None:
    """Adds to the failure's reruns, as far as time allows. Each of a hang would take the whole time limit."""
    with suppress(OutOfTime):
        while failure.result.judgement.verdict != "hang" and failure.reruns < (
            _FEW_RERUNS if failure.hits == failure.reruns else _MANY_RERUNS
        ):
            again = rerun_in_fresh_runner(examiner, failure.graph, failure.result)
            if is_same_failure(again, failure.result):
                failure.hits += 1
            failure.reruns += 1


def rerun_in_fresh_runner(examiner: Examiner, graph: Graph, like: JudgedRun) -> JudgedRun:
    examiner = suited_to(examiner, like).screening(False)
    examiner.refresh(like.mode)
    return examiner.examine(graph, like.mode)


def verdicts_of(result: JudgedRun) -> dict[str, str]:
    return {
        result.baseline_run.mode.name: result.baseline_run.judgement.verdict,
        result.mode.name: result.judgement.verdict,
    }
