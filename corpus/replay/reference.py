"""`replay MODEL --reference OTHER_MODEL`: loads the two models, and holds the first to the second's eager results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from corpus.replay.files import GraphFiles, framework_of, libraries_of
from corpus.replay.models import FirstFault, ModelCheck, ModelResult, Notify, with_remark
from fuzzer.errors import InputError
from fuzzer.log import log
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.importing import load_model
from fuzzer.targets.models.interface import Boundary, Interface, interface_of, layers_of
from fuzzer.targets.models.model import Model, ModelFile, ModelInputs, Origin, is_model, model_file
from fuzzer.targets.models.pairing import Pairing
from fuzzer.targets.models.running import Original
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target
from oracles.examiner import Examiner
from oracles.first_layer import first_layer_that_differs
from oracles.held import HeldCheck
from oracles.original import OriginalCheck
from oracles.verdicts import FAILED_TO_RUN, Judgement

_DRAWS = "the reference draws random numbers, and the two differ; if dropout does that, call eval() on the models"


class HeldFiles(GraphFiles):
    """Reads each model with one reference. The user's inputs go to the reference, which passes them on."""

    def __init__(
        self,
        reference: str,
        reference_target: Target | None,
        targets: Sequence[Target],
        builds: Mapping[str, str],
        inputs: ModelInputs,
        device: str,
    ) -> None:
        if not is_model(reference):
            raise InputError(f"--reference takes FILE.onnx, FILE.pt2 or FILE.py:NAME, and not {reference}")
        super().__init__(targets, builds, inputs, device)
        choices = [reference_target] if reference_target else targets
        self._file = model_file(reference, inputs, libraries_of(choices))
        self._framework = framework_of(self._file.library).name
        if reference_target and reference_target.name != self._framework:
            raise InputError(f"{reference} is a model for {self._framework}, and not for {reference_target.name}")
        self._named = list(targets)
        self._of_reference = self.enter_context(GraphFiles([*choices, Target(self._framework)], builds, inputs, device))

    def targets_for(self, file: ModelFile) -> Sequence[Target]:
        """A target of the reference's framework only says where the reference runs, unless it can run the model too."""
        own = framework_of(file.library).name
        return [target for target in self._named if target.name == own or target.name != self._framework]

    @cached_property
    def _reference(self) -> tuple[Session, Model, Interface]:
        session = self._of_reference.session_for_model(self._file)
        log.info(f"Loading the reference {self._file} in {session.target.label}.")
        model = load_model(session, self._file)
        if model.remarks:
            log.info(" ".join(model.remarks))
        return session, model, interface_of(session, self._file, model.forward)

    def read_model(self, name: str | Path, *, as_graph: bool = False) -> Model:
        file = model_file(name, ModelInputs(), libraries_of(self._named))
        self._targets = self.targets_for(file)
        session = self.session_for_model(file)
        its_session, reference, theirs = self._reference
        log.info(f"Loading {name}.")
        pairing = Pairing(file, interface_of(session, file, None), reference, theirs)
        return pairing.held(partial(load_model, session), its_session)


@dataclass(frozen=True)
class FirstLayer(FirstFault):
    """Where a model first differs from its reference, under the reference's names."""

    text: str = ""

    @classmethod
    def at(cls, boundary: Boundary) -> "FirstLayer":
        layer = f"{boundary.module} ({boundary.kind})"
        if boundary.caller is not None:
            code = f"the code of {boundary.caller}" if boundary.caller else "the model's own forward code"
            return cls(origin=Origin(boundary.caller), text=f"it first differs in {code}, before the layer {layer}")
        if boundary.module:
            return cls(origin=Origin(boundary.module), text=f"the first layer that differs is {layer}")
        return cls(text="it first differs in the model's own forward code, after its last layer")

    def __str__(self) -> str:
        return self.text


def held_results(examiner: Examiner, model: Model, notify: Notify, *, gradients: bool) -> Iterator[ModelResult]:
    """Holds the model to its reference in each mode of the target, the baseline too, and locates each failure."""
    assert model.reference is not None
    with Session(model.reference.target, examiner.session.resources) as session:
        session.start(session.framework.baseline).prepare(session.framework.process.before_shadows)
        check = _HeldModelCheck(examiner, model, session, notify, gradients=gradients)
        yield from map(check.located, check.results())


class _HeldModelCheck(ModelCheck):
    """A failure that the model's baseline has too is the model's own. Any other is its compiler's."""

    def __init__(self, examiner: Examiner, model: Model, session: Session, notify: Notify, *, gradients: bool) -> None:
        super().__init__(examiner, model, notify, gradients=gradients)
        assert model.reference is not None
        self._reference, self._session = model.reference, session
        plan = self._reference.model.training if gradients else self._reference.model.forward
        assert plan is not None
        self._their_plan = plan
        self._by_calls: dict[int, OriginalCheck] = {}
        self._does_baseline_fail = False

    def results(self) -> Iterator[ModelResult]:
        session = self._examiner.session
        if len(session.target.modes) == 1:  # any other mode imports as much when it starts
            session.start(session.framework.baseline).prepare(session.framework.process.before_shadows)
        return super().results()

    def _check_for(self, mode: Mode) -> OriginalCheck:
        calls = self._plan.calls
        if not (mode.contract.is_dynamic or self._plan.later_inputs):
            calls = min(calls, 2)
        if calls not in self._by_calls:
            held = Original(self._examiner.session, self._model, replace(self._plan, calls=calls))
            reference = Original(self._session, self._reference.model, replace(self._their_plan, calls=calls))
            self._by_calls[calls] = HeldCheck(held, reference)
        return self._by_calls[calls]

    def _of_own_code(self, mode: Mode) -> ModelResult:
        result = super()._of_own_code(mode)
        if self._reference.mismatch and result.judgement.verdict not in (*FAILED_TO_RUN, "unsupported"):
            result = ModelResult(mode, Judgement("wrong-shape", self._reference.mismatch))
        elif self._their_plan.draws and result.judgement.verdict in ("wrong-value", "wrong-gradient"):
            result = ModelResult(mode, Judgement("inconclusive", _DRAWS))
        elif result.judgement.passed:
            judgement = with_remark(result.judgement, self._reference.untried)
            result = replace(result, judgement=with_remark(judgement, f"it agrees with {self._reference.model.file}"))
        if mode is self._examiner.baseline:
            self._does_baseline_fail = result.judgement.is_finding
        return result

    def _with_graph(self, result: ModelResult) -> ModelResult:
        if self._does_baseline_fail or not result.judgement.is_finding:
            return result
        return super()._with_graph(result)

    def located(self, result: ModelResult) -> ModelResult:
        if not (self._does_baseline_fail and result.judgement.is_finding):
            return super().located(result)
        if result.judgement.verdict in FAILED_TO_RUN:
            if not self._reference.changes or result.mode is not self._examiner.baseline:
                return result
            # The export was seen to run on the examples when it was loaded.
            remark = f"it runs on the examples, but not in a later call ({'; '.join(self._reference.changes.values())})"
            return replace(result, judgement=with_remark(result.judgement, remark))
        judgement = with_remark(result.judgement, self._reference.other_weights)
        if result.judgement.verdict == "wrong-gradient" or self._reference.mismatch or not self._first_layer:
            return replace(result, judgement=judgement)
        return replace(result, judgement=with_remark(judgement, str(self._first_layer)), first_fault=self._first_layer)

    @cached_property
    def _first_layer(self) -> FirstLayer | None:
        self._notify("Looking for the first layer that differs.")
        theirs = layers_of(self._session, self._reference.model.file, self._reference.model.forward)
        if theirs is None or not any(boundary.module for boundary in theirs.boundaries):
            return None
        ours = layers_of(self._examiner.session, self._model.file, self._model.forward)
        # Of a plain function only the outputs are seen, and so none of the reference's layers would seem to agree.
        if ours is None or all(value.readers == [None] for value in ours.values):
            return None
        boundary = first_layer_that_differs(theirs, ours)
        return FirstLayer.at(boundary) if boundary else None
