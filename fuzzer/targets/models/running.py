"""Runs a user's own model, and not its imported graph: in a mode, plainly, or as shadows.

A framework's `runtime/original.py` defines `mode_run()` and `starting_values()`, and points its shadows at the model.
"""

import copy
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from fuzzer.graph.types import Array
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.importing import ANY_GRAPH, LOADING_SECONDS, own_module, source_for
from fuzzer.targets.models.model import Model, Plan
from fuzzer.targets.native.shadows import ShadowKind, shadows_module
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.scratch import Scratch
from fuzzer.targets.run.session import Session, timeout_for


@dataclass(frozen=True)
class Key:
    """One thing that was seen of a run."""

    call: int
    # "output", "gradient", "argument", "buffer", "parameter", "attribute" or "variable". A scenario also has "call",
    # which says whether a call raised, "result", which is what it returns, and "final", which is what its modules and
    # optimizers hold at its end. A run with taps also has "tap" and "gradient_tap", which are values between modules.
    kind: str
    name: str  # the user's, such as "logits" or "fc.weight.grad"

    @classmethod
    def read(cls, text: str) -> "Key":
        call, kind, name = text.split(" ", 2)
        return cls(int(call), kind, name)

    @property
    def is_after_calls(self) -> bool:
        """Whether it is seen at the end of a scenario, and so belongs to no call."""
        return self.kind in ("result", "final")

    @property
    def text(self) -> str:
        return f"{self.call} {self.kind} {self.name}"


@dataclass(frozen=True)
class Seen:
    """What the calls of one run returned and changed. It is empty unless the outcome is `ran`."""

    outcome: Outcome
    tensors: Mapping[Key, Array] = field(default_factory=dict)
    facts: Mapping[Key, str] = field(default_factory=dict)  # such as "3", or "a tensor that requires grad"
    changed: Sequence[Key] = ()  # the arguments, buffers and parameters that a call wrote
    unchecked: Mapping[Key, str] = field(default_factory=dict)  # why each of these could not be sent back
    starts: frozenset[int] = frozenset()  # for each time that the model was loaded, a digest of its weights and inputs
    remarks: Mapping[str, Any] = field(default_factory=dict)  # of the plain run: the fields of its PlainRun
    ran_eagerly: bool = False  # whether the mode's compiler was asked, and got none of the model
    gave_up: str = ""  # why the compiler left some calls to run eagerly
    draws: Sequence[str] = ()  # the steps that drew random numbers, such as "0 call" and "0 backward"
    calls: Sequence[str] = ()  # of a scenario: a name for each, such as "call 2 of decode"
    errors: Mapping[int, str] = field(default_factory=dict)  # of a scenario: what each call raised, if it did
    modules: Sequence[str] = ()  # the names of the modules that the calls may use
    copied_kinds: Sequence[str] = ()  # the kinds of state that the mode keeps its own copies of, which cannot be read
    last_call: int | None = None  # of a scenario that failed to run: the latest call that it had started


def has_conditions(mode: Mode) -> bool:
    """Whether the mode takes only some programs, as export does. Such a mode passes a model nothing but tensors."""
    return mode.contract.refuses is not None


class Original:
    """A model, with the calls to make of it. Each run has a fresh process, since the user's code may change one."""

    def __init__(self, session: Session, model: Model, plan: Plan) -> None:
        self.session, self.model, self.plan = session, model, plan
        # The plain run leaves its values here, for the later runs to realign themselves with.
        self._scratch = Scratch("model-")
        weakref.finalize(self, self._scratch.remove)
        self._settings: Mapping[str, Any] = {}

    def with_settings(self, **settings: Any) -> "Original":
        """Gives one whose runs also have these in their SOURCE. It shares the scratch folder, so keep this one too."""
        other = copy.copy(self)
        other._settings = {**self._settings, **settings}
        return other

    def in_mode(self, mode: Mode, wanted: Sequence[Key], backend: str = "") -> Seen:
        """`backend` takes the place of the mode's own, to try only the first stages of its compiler."""
        is_baseline = mode is self.session.framework.baseline_of(mode)
        on_tensors = has_conditions(mode) and not is_baseline
        runs_eagerly = (
            is_baseline and not self.model.reference
        )  # a kernel that is held to a reference may compile itself
        latest = self._scratch.path / "latest"
        latest.unlink(missing_ok=True)
        seen = _seen_in(
            self._run(mode, "mode", wanted, on_tensors=on_tensors, backend=backend, runs_eagerly=runs_eagerly)
        )
        if seen.outcome.status != "ran" and latest.exists() and (number := latest.read_text()):
            return replace(seen, last_call=int(number))
        return seen

    def plain(self, baseline: Mode) -> Seen:
        """The run that the shadows are compared with."""
        return _seen_in(self._run(baseline, "plain", None))

    def shadows(self, baseline: Mode, wanted: Sequence[Key], kind: ShadowKind, seeds: range) -> Outcome:
        """Each of its calls is a run, with the wanted tensors. Many come back as two, with each element's extremes."""
        return self._run(baseline, "shadows", wanted, kind=kind, seeds=list(seeds))

    def facts_of_shadows(self, baseline: Mode, seeds: range) -> list[dict[Key, str]]:
        """Gives the `facts` of each noisy run that ends."""
        outcome = self.shadows(baseline, [], "noisy", seeds)
        runs = outcome.answer.get("facts_of_shadows", []) if outcome.status == "ran" else []
        return [{Key.read(key): fact for key, fact in facts.items()} for facts in runs]

    def _run(self, mode: Mode, task: str, wanted: Sequence[Key] | None, **more: Any) -> Outcome:
        keys = None if wanted is None else [key.text for key in wanted]
        settings = {
            "task": task,
            "wanted": keys,
            "plan": asdict(self.plan),
            "on_tensors": False,
            **self._settings,
            **more,
        }
        settings["scratch"] = str(self._scratch.path)
        # original.py is imported as the program loads, since it must replace `model` before the mode compiles that.
        source = f"{source_for(self.model.file, settings)}original = {own_module(self.session, 'original')}"
        shadows = shadows_module(self.session.framework)
        source += in_place_of_run(f"{runtime_module(__package__, 'tasks')}.run(original, {shadows})")
        # The program's own graph never runs, so the mode's conditions and its time limit must not go by it.
        seconds: float = LOADING_SECONDS * max(len(more.get("seeds", ())), 1)
        if task == "mode" and self.model.imported:
            seconds = timeout_for([self.model.imported.graph], mode) * self.plan.calls * (1 + self.plan.backward)
        unconditional = replace(mode, contract=replace(mode.contract, refuses=None))
        run = self.session.run if task == "mode" else self.session.run_guarded
        outcome = run(ANY_GRAPH, unconditional.with_timeout(seconds), addition=source)
        self.session.refresh(mode)
        outcome.check_machine()
        return outcome


def _seen_in(outcome: Outcome) -> Seen:
    if outcome.status != "ran":
        return Seen(outcome)
    answer = outcome.answer
    if not outcome.calls:  # the plain run was refused
        return Seen(outcome, remarks=answer["remarks"])
    [arrays] = outcome.calls
    return Seen(
        outcome,
        dict(zip(map(Key.read, answer["keys"]), arrays, strict=True)),
        {Key.read(key): fact for key, fact in answer["facts"].items()},
        [Key.read(key) for key in answer["changed"]],
        {Key.read(key): why for key, why in answer["unchecked"].items()},
        frozenset(answer.get("starts", ())),
        answer.get("remarks", {}),
        answer.get("ran_eagerly", False),
        answer.get("gave_up", ""),
        answer.get("draws", ()),
        answer.get("calls", ()),
        {int(number): " ".join(text.split())[:300] for number, text in answer.get("errors", {}).items()},
        answer.get("modules", ()),
        answer.get("copied_kinds", ()),
    )
