"""Checks a user's model in each mode of a target, and says where in it a failure starts.

The verdict is on the user's own code. The model's imported graph serves to locate a failure and to minimize it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from fuzzer.errors import CouldNotTell, InputError, MisfuseError
from fuzzer.graph.graph import Graph, Node, Value
from fuzzer.graph.rewrite.subgraphs import with_gradients_for
from fuzzer.graph.types import GraphError
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.importing import with_graph
from fuzzer.targets.models.model import Imported, Model, Origin, Plan
from fuzzer.targets.models.running import Original, has_conditions
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import is_same_failure
from oracles.investigate.narrow import narrowed
from oracles.original import OriginalCheck
from oracles.verdicts import ABORTED, FAILED_TO_RUN, REPORTED, Judgement

Notify = Callable[[str], None]
_IN_PIECES = "it is quantized, so it was checked piece by piece, on the inputs that the unoptimised run gave each"
_NOT_IN_GRAPH = "only the model itself shows this, and not its imported graph, so it cannot be minimized"


@dataclass(frozen=True)
class FirstFault:
    """Where a failure starts, as far as that is known. It holds none of the user's values."""

    call: str = ""  # the last op of the shortest stretch that fails. Without it, that stretch passes.
    origin: Origin = field(default_factory=Origin)
    when: str = ""  # such as "call 2 of decode"
    stage: str = ""  # of the compiler, such as "AOTAutograd"

    def __str__(self) -> str:
        op = f"at {self.call.partition('(')[0]}" if self.call else ""
        place = " ".join(filter(None, [op, f"in {self.origin}" if str(self.origin) else ""]))
        parts = [self.when and f"in {self.when}", place, self.stage and f"in {self.stage}"]
        return f"it first goes wrong {', '.join(filter(None, parts))}"


@dataclass(frozen=True)
class ModelResult:
    mode: Mode
    judgement: Judgement
    resolution: float | None = None  # None if no values were compared
    first_fault: FirstFault | None = None
    in_graph: JudgedRun | None = None  # the failure of the imported graph, if that fails too


def model_results(examiner: Examiner, model: Model, notify: Notify, *, gradients: bool) -> Iterator[ModelResult]:
    """Checks the model in each mode of the target, and locates each failure."""
    check = ModelCheck(examiner, model, notify, gradients=gradients)
    return map(check.located, check.results())


def failure_to_minimize(examiner: Examiner, model: Model, notify: Notify, *, gradients: bool = True) -> JudgedRun:
    """Finds the gravest failure of the model that its graph shows too, or raises an error that says why there is none.

    Gradients are tried only if they are asked for and the forward pass is right.
    """
    cases = [list(ModelCheck(examiner, model, notify, gradients=False).results())]
    if gradients and has_gradients(model) and not any(result.judgement.is_finding for result in cases[0]):
        cases.append(list(ModelCheck(examiner, model, notify, gradients=True).results()))
    results = [result for case in cases for result in case]
    failures = [result for result in results if result.judgement.is_finding]
    failures.sort(key=lambda result: REPORTED.index(result.judgement.verdict))
    for failure in failures:
        if failure.in_graph:
            return failure.in_graph
    if failures:
        judgement = failures[0].judgement
        raise InputError(f"{model.file} gives {judgement.verdict} in {failures[0].mode.name}: {judgement.detail}")
    for result in results:
        if result.judgement.verdict == ABORTED:
            raise MisfuseError(result.judgement.detail)
    for case in cases:
        _check_that_it_passed(examiner, model, case)
    target = examiner.session.target
    where = ":".join([target.label, ",".join(target.mode_names)]) if target.mode_names else target.label
    raise InputError(f"{model.file} does not fail on {where}, so there is nothing to minimize")


def _check_that_it_passed(examiner: Examiner, model: Model, case: list[ModelResult]) -> None:
    """A mode may refuse a model by its own rules, as long as another optimised mode has checked it."""
    optimised = [one for one in case if one.mode is not examiner.framework.baseline_of(one.mode)] or case
    for result in [one for one in optimised if one.judgement.verdict != "unsupported"] or optimised:
        if not result.judgement.passed:
            raise CouldNotTell(
                f"no failure of {model.file} was found, but in {result.mode.name} it was not wholly checked:"
                f" {result.judgement.unchecked[0]}"
            )


def has_gradients(model: Model) -> bool:
    return model.training is not None


def training_graph(imported: Imported) -> Graph | None:
    """None if the graph has nothing to train."""
    try:
        return with_gradients_for(imported.graph, imported.trainable)
    except GraphError:
        return None


def last_op(model: Model, graph: Graph) -> FirstFault:
    node = [node for node in graph.ops if not node.is_gradient][-1]
    return FirstFault(node.dialect.expression(node), model.as_graph().origins[node.name])


def _with_numbers_as_tensors(graph: Graph) -> Graph:
    """The Python numbers that an imported graph is given are ones that its model reads from tensors.

    A mode that takes no such arguments may still take the model. This graph serves to ask it, and is never run.
    """

    def changed(node: Node) -> Node:
        if node.data is None or not node.data.is_python:
            return node
        data = replace(node.data, is_python=False)
        return replace(node, data=data, results=(Value(node.name, data.type),))

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))


def with_remark(judgement: Judgement, remark: str) -> Judgement:
    """The remark goes first, since long details are cut."""
    return replace(judgement, detail="; ".join(filter(None, [remark, judgement.detail])))


class ModelCheck:
    """One case of a model, with gradients or without, on one target."""

    def __init__(self, examiner: Examiner, model: Model, notify: Notify, *, gradients: bool) -> None:
        self._examiner, self._model, self._notify, self._gradients = examiner, model, notify, gradients
        plan = model.training if gradients else model.forward
        assert plan is not None
        self._plan: Plan = plan
        self._checks: dict[tuple[str, int], OriginalCheck] = {}  # by baseline and number of calls
        self._shortest: JudgedRun | None = None  # the latest failure, narrowed

    @cached_property
    def _graph(self) -> Graph | None:
        """Importing is slow, so only a failure asks for this, or a mode that takes only some graphs."""
        if not (self._model.imported or self._model.why_no_graph):
            self._notify(f"Importing {self._model.file} as a graph.")
            self._model = with_graph(self._examiner.session, self._model)
        imported = self._model.imported
        if imported is None:
            return None
        return training_graph(imported) if self._gradients else imported.graph

    def results(self) -> Iterator[ModelResult]:
        session = self._examiner.session
        for mode in session.target.modes:
            session.start(mode)  # so that each fresh process starts with the compiler imported
        what = f"{self._model.file}{' with gradients' if self._gradients else ''}"
        for mode in session.target.modes:
            self._notify(f"Checking {what} in {session.target.label}:{mode.name}.")
            yield self._with_graph(self._of_own_code(mode))

    def _of_own_code(self, mode: Mode) -> ModelResult:
        if self._plan.problem:
            return ModelResult(mode, Judgement("undefined", self._plan.problem))
        if reason := self._refusal(mode):
            return ModelResult(mode, Judgement("unsupported", f"{mode.name}: {reason}", mode.name))
        result = ModelResult(mode, *self._check_for(mode).judge(mode))
        if result.judgement.verdict == "inconclusive" and self._model.pieces:
            return self._piece_by_piece(result)
        return result

    @cached_property
    def _check_of_pieces(self) -> OriginalCheck:
        assert self._model.pieces is not None
        original = Original(self._examiner.session, self._model, self._model.pieces)
        return OriginalCheck(original, self._examiner.baseline)

    def _piece_by_piece(self, whole: ModelResult) -> ModelResult:
        """For a quantized model whose whole run shows no fault, but is too far from the baseline's to be judged."""
        self._notify("Rounding spreads too far through its quantizers, so checking it piece by piece.")
        judgement, resolution = self._check_of_pieces.judge(whole.mode)
        if not (judgement.passed or judgement.is_finding):
            return whole
        return ModelResult(whole.mode, with_remark(judgement, _IN_PIECES), resolution)

    def _check_for(self, mode: Mode) -> OriginalCheck:
        calls = self._plan.calls
        if not (mode.contract.is_dynamic or self._plan.is_scenario):
            calls = min(calls, 2)  # the third has another batch size, for the modes that are meant to serve that
        baseline = self._examiner.framework.baseline_of(mode)
        if (baseline.name, calls) not in self._checks:
            original = Original(self._examiner.session, self._model, replace(self._plan, calls=calls))
            self._checks[baseline.name, calls] = OriginalCheck(original, baseline)
        return self._checks[baseline.name, calls]

    def _refusal(self, mode: Mode) -> str | None:
        if not has_conditions(mode):
            return None
        if self._graph:
            return mode.why_refused(_with_numbers_as_tensors(self._graph))
        return "it takes only a model that can be imported as a graph"

    def _with_graph(self, result: ModelResult) -> ModelResult:
        """Runs the imported graph too, if the model's own code failed or had no reference."""
        own = result.judgement
        if not (own.is_finding or own.verdict == "undefined") or own.verdict == "hang" or self._plan.is_scenario:
            return result
        if own.is_finding and self._check_for(result.mode).layers.is_found_by_taps(result.mode):
            return result
        in_graph = self._failure_of_graph(result)
        if in_graph is None:
            if not own.is_finding:
                return result
            why = self._model.why_no_graph
            remark = f"it cannot be minimized, since it has no graph: {why}" if why else _NOT_IN_GRAPH
            return replace(result, judgement=replace(own, detail=f"{own.detail}; {remark}"))
        if not own.is_finding:
            remark = "the model itself could not be checked, but its imported graph fails"
            return replace(result, judgement=with_remark(in_graph.judgement, remark), in_graph=in_graph)
        if (own.verdict in FAILED_TO_RUN) != (in_graph.judgement.verdict in FAILED_TO_RUN):
            remark = f"its imported graph fails in another way, with {in_graph.judgement.verdict}"
            return replace(result, judgement=with_remark(own, remark))
        return replace(result, in_graph=in_graph)

    def _failure_of_graph(self, result: ModelResult) -> JudgedRun | None:
        graphs = [self._graph]
        if self._gradients and result.judgement.is_finding and result.judgement.verdict != "wrong-gradient":
            # A stretch with gradients must have an op to differentiate, and that would get the blame.
            graphs.insert(0, self._model.imported.graph if self._model.imported else None)
        runs = (self._examiner.examine(graph, result.mode) for graph in graphs if graph)
        return next((run for run in runs if run.judgement.is_finding), None)

    def located(self, result: ModelResult) -> ModelResult:
        if not result.judgement.is_finding:
            return result
        fault = FirstFault()
        if result.in_graph and result.in_graph.judgement.verdict != "hang":
            self._shortest = self._again(result.in_graph) or self._narrowed(result.in_graph)
            fault = last_op(self._model, self._shortest.baseline_run.graph)
        elif result.judgement.verdict != "hang":
            fault = replace(fault, origin=Origin(self._module_of(result)), stage=self._stage_of(result))
        calls = self._check_for(result.mode).plain.calls if self._plan.is_scenario else ()
        if (place := result.judgement.place) and place.call < len(calls):
            fault = replace(fault, when=calls[place.call])
        if fault == FirstFault():
            return result
        return replace(result, judgement=with_remark(result.judgement, str(fault)), first_fault=fault)

    def _module_of(self, failure: ModelResult) -> str:
        """Names the module in which a wrong value starts. It is empty if that is not known, or is the model itself."""
        if failure.judgement.verdict not in ("wrong-value", "wrong-gradient", "nonfinite"):
            return ""
        self._notify("Looking for the module that goes wrong.")
        return self._check_for(failure.mode).layers.wrong_module(failure.mode) or ""

    def _stage_of(self, failure: ModelResult) -> str:
        """Names the first stage of the compiler with which the user's code fails in the same way and the same call."""
        mode, own = failure.mode, failure.judgement
        if has_conditions(mode) or isinstance(mode.build, str) or not mode.instruments.stages:
            return ""  # such a mode may not go through a back end that can be replaced
        *earlier, (last, _) = mode.instruments.stages
        for name, backend in earlier:
            self._notify(f"Trying it with the compiler stopped after {name}, to find the stage at fault.")
            other, _ = self._check_for(mode).judge(mode, backend)
            if other.verdict == ABORTED:
                return ""
            if (other.verdict, other.place) == (own.verdict, own.place):
                return name
        return last

    def _again(self, failure: JudgedRun) -> JudgedRun | None:
        """Modes often share a bug. One small compile then saves halving the model again."""
        again = self._shortest and self._examiner.run_mode(self._shortest.baseline_run, failure.mode)
        return again if again and is_same_failure(again, failure) else None

    def _narrowed(self, failure: JudgedRun) -> JudgedRun:
        shortest = failure
        for shortest in narrowed(self._examiner, failure):
            self._notify(f"It still fails in a stretch of {len(shortest.baseline_run.graph.ops):,} ops.")
        return shortest
