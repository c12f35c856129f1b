"""Checks a user's model in each mode of a target, and says where in it a failure starts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.stretches import with_gradients_for
from fuzzer.graph.text.printer import expression
from fuzzer.graph.types import GraphError
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.model import Model, Origin
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import is_same_failure
from oracles.investigate.narrow import narrowed
from oracles.original import of_original, reconciled, unfaithful, with_remark
from oracles.verdicts import NOT_WRONG, Judgement


@dataclass(frozen=True)
class FirstFault:
    """The last op of the shortest stretch that fails. Without it, that stretch passes."""

    call: str
    origin: Origin

    def __str__(self) -> str:
        return f"it first goes wrong at {self.call.partition('(')[0]}" + (
            f" in {self.origin}" if str(self.origin) else ""
        )


@dataclass(frozen=True)
class ModelResult:
    mode: Mode
    judgement: Judgement
    resolution: float | None = None  # None if no values came back
    first_fault: FirstFault | None = None


def model_results(
    examiner: Examiner, model: Model, notify: Callable[[str], None], *, gradients: bool
) -> Iterator[ModelResult]:
    """Checks the model in each mode of the target, and locates each failure."""
    graph = training_graph(model) if gradients else model.graph
    assert graph is not None
    check = ModelCheck(examiner, model, graph, notify)
    for result, fault in map(check.located, check.results()):
        resolution = result.resolution
        yield ModelResult(result.mode, result.judgement, resolution, fault)


def has_gradients(model: Model) -> bool:
    return training_graph(model) is not None


def training_graph(model: Model) -> Graph | None:
    """None if the model has nothing to train."""
    with suppress(GraphError):
        return with_gradients_for(model.graph, model.trainable)
    return None


def last_op(model: Model, graph: Graph) -> FirstFault:
    node = [node for node in graph.ops if not node.is_gradient][-1]
    return FirstFault(expression(node), model.origins[node.name])


class ModelCheck:
    """One graph of a model, forward or with gradients, on one target."""

    def __init__(self, examiner: Examiner, model: Model, graph: Graph, notify: Callable[[str], None]) -> None:
        self._examiner, self._model, self._graph, self._notify = examiner, model, graph, notify
        self._doubt: Judgement | None = None  # once the graph is known to differ from the model
        self._shortest: JudgedRun | None = None  # the latest failure, narrowed

    def results(self) -> Iterator[JudgedRun]:
        """Forward, each verdict also speaks of the model itself."""
        session, baseline_run = self._examiner.session, None
        what = f"{self._model.file}{' with gradients' if self._graph.gradients else ''}"
        for mode in session.target.modes:
            self._notify(f"Checking {what} in {session.target.label}:{mode.name}.")
            baseline_run = baseline_run or self._examiner.run_baseline(self._graph)
            result = self._examiner.run_mode(baseline_run, mode)
            yield result if self._graph.gradients else replace(result, judgement=self._with_original(result))

    def _with_original(self, result: JudgedRun) -> Judgement:
        judgement = result.judgement
        if not (judgement.is_finding or judgement.verdict in NOT_WRONG):
            return judgement
        original = of_original(self._examiner, self._model, result)
        if result.mode is result.baseline_run.mode:
            self._doubt = None if judgement.is_finding else unfaithful(original)
        elif not self._doubt:
            return reconciled(judgement, original)
        return judgement if judgement.is_finding else self._doubt or judgement

    def located(self, result: JudgedRun) -> tuple[JudgedRun, FirstFault | None]:
        own = self._examiner.judged(result.baseline_run, result.mode, result.outcome)
        if not (result.judgement.is_finding and own.judgement.is_finding) or own.judgement.verdict == "hang":
            return result, None
        self._shortest = self._again(result.mode, own) or self._narrowed(own)
        fault = last_op(self._model, self._shortest.baseline_run.graph)
        return replace(result, judgement=with_remark(result.judgement, str(fault))), fault

    def _again(self, mode: Mode, failure: JudgedRun) -> JudgedRun | None:
        """Modes often share a bug. One small compile then saves halving the model again."""
        again = self._shortest and self._examiner.run_mode(self._shortest.baseline_run, mode)
        return again if again and is_same_failure(again, failure) else None

    def _narrowed(self, failure: JudgedRun) -> JudgedRun:
        shortest = failure
        for shortest in narrowed(self._examiner, failure):
            self._notify(f"It still fails in a stretch of {len(shortest.baseline_run.graph.ops):,} ops.")
        return shortest
