"""Compares a failure with the base: the target of --against, which is usually a build without the user's patch."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed
from oracles.examiner import Examiner, JudgedRun
from oracles.names import suited_to
from oracles.verdicts import ABORTED

# For these verdicts, the wrong values themselves tell one failure from another.
_WRONG_NUMBERS = ("wrong-value", "wrong-gradient", "nonfinite", "clobbered-input")
# One bug may round differently alone and in a pack. In bfloat16 a single rounding is nearly 1%.
_SAME_VALUE_RTOL = 0.02


class OnBase(Enum):
    """What the base makes of a graph that fails on the target. Only the same failure excuses the target."""

    SAME_FAILURE = auto()
    PASSES = auto()
    DIFFERS = auto()  # it fails in another way, or it does not support the graph
    NOT_RUN = auto()  # misfuse or the machine failed


class SessionWithBase(Session):
    """Runs a target that has a base. If the target refuses a graph that the base runs, that is an error."""

    def __init__(self, target: Installed, base: Session) -> None:
        super().__init__(target, base.resources)
        self.base = base

    def run_each(self, graphs: Sequence[Graph], mode: Mode, *, addition: str = "") -> list[Outcome]:
        outcomes = super().run_each(graphs, mode, addition=addition)
        if addition or not has_mode(self.base, self.target, mode):
            return outcomes
        return [self._unless_lost(graph, mode, outcome) for graph, outcome in zip(graphs, outcomes, strict=True)]

    def _unless_lost(self, graph: Graph, mode: Mode, outcome: Outcome) -> Outcome:
        if outcome.as_error is None:
            return outcome
        theirs = self.base.asking(deadline=self.request.deadline).run(graph, mode)
        if theirs.status == "ran":
            return replace(outcome.as_error, is_screened=outcome.is_screened)
        return theirs if theirs.status == "aborted" else outcome


def has_mode(base: Session, target: Installed, mode: Mode) -> bool:
    """Whether the base is compared in this very mode. What another mode supports says nothing of this one."""
    names = [theirs.name for theirs in modes_on_base(base, target.name, mode)]
    return base.target.name == target.name and names == [mode.name]


def base_of(examiner: Examiner) -> Examiner | None:
    """Gives an examiner of the base, with the same deadline. Without --against there is none."""
    session = examiner.session
    if not isinstance(session, SessionWithBase):
        return None
    return Examiner(session.base, examiner.drift).until(session.request.deadline)


def modes_on_base(base: Session, framework: str, mode: Mode) -> list[Mode]:
    """Gives the base's modes that a failure in this mode is compared with.

    That is the same mode, unless the base is another framework or the user has named other modes for it.
    """
    target = base.target
    if target.name == framework and (not target.mode_names or mode.name in (own.name for own in target.modes)):
        return [base.framework.mode_named(mode.name) or mode]
    return target.modes if target.mode_names else [base.framework.baseline]


def is_inherited(examiner: Examiner, result: JudgedRun) -> bool:
    """Whether there is a base, and it has the same failure."""
    return base_of(examiner) is not None and on_base(examiner, result) is OnBase.SAME_FAILURE


def on_base(examiner: Examiner, result: JudgedRun) -> OnBase:
    base = base_of(examiner)
    assert base is not None
    judgements = []
    for mode in modes_on_base(base.session, examiner.framework.name, result.mode):
        theirs = suited_to(base, result).examine(result.baseline_run.graph, mode)
        if _is_same_failure(examiner, base, result, theirs):
            return OnBase.SAME_FAILURE
        judgements.append(theirs.judgement)
    if any(judgement.verdict == ABORTED for judgement in judgements):
        return OnBase.NOT_RUN
    return OnBase.PASSES if all(judgement.is_right for judgement in judgements) else OnBase.DIFFERS


def _is_same_failure(examiner: Examiner, base: Examiner, ours: JudgedRun, theirs: JudgedRun) -> bool:
    if ours.judgement.verdict in _WRONG_NUMBERS and theirs.judgement.verdict in _WRONG_NUMBERS:
        return _shares_every_wrong_value(examiner, ours, theirs) or _varies_between_processes(base, theirs)
    if ours.judgement.verdict in ("wrong-shape", "wrong-dtype"):
        return _types_of(ours) == _types_of(theirs)
    return (ours.judgement.verdict, ours.judgement.signature) == (theirs.judgement.verdict, theirs.judgement.signature)


def _types_of(result: JudgedRun) -> list[tuple[object, ...]]:
    return [(array.shape, array.dtype) for call in result.outcome.calls for array in call]


def _shares_every_wrong_value(examiner: Examiner, ours: JudgedRun, theirs: JudgedRun) -> bool:
    """A graph may meet an old bug and a new one. So the values that the base shares are mended, and the rest judged."""
    if _types_of(ours) != _types_of(theirs):
        return False
    shared = [
        [_are_alike(a, b) for a, b in zip(our_call, their_call, strict=True)]
        for our_call, their_call in zip(ours.outcome.calls, theirs.outcome.calls, strict=True)
    ]
    if all(is_shared.all() for call in shared for is_shared in call):
        return True
    if not ours.baseline_run.is_sound:
        return False
    calls = zip(shared, ours.baseline_run.outcome.calls, ours.outcome.calls, strict=True)
    mended = [[np.where(*arrays) for arrays in zip(*call, strict=True)] for call in calls]
    rest = examiner.judged(ours.baseline_run, ours.mode, replace(ours.outcome, calls=mended))
    return not rest.judgement.is_finding


def _are_alike(ours: Array, theirs: Array) -> Array:
    if ours.dtype.kind in "biu":
        return np.asarray(ours == theirs)
    with np.errstate(all="ignore"):
        return np.asarray(np.isclose(ours.astype(float), theirs.astype(float), _SAME_VALUE_RTOL, 0, equal_nan=True))


def _varies_between_processes(base: Examiner, theirs: JudgedRun) -> bool:
    """A bug that reads stray memory gives other values each time, so its values cannot be compared."""
    base.session.refresh(theirs.mode)
    again = base.session.run(theirs.baseline_run.graph, theirs.mode)
    if again.status != "ran":
        return False
    calls = zip(theirs.outcome.calls, again.calls, strict=True)
    return any(a.tobytes() != b.tobytes() for first, second in calls for a, b in zip(first, second, strict=True))
