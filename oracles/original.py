"""Judges a user's own model in a mode, against plain and shadow runs of the same code in the baseline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import EllipsisType

from fuzzer.graph.types import Array, Shape
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.model import Model
from fuzzer.targets.models.running import Key, Original, Seen
from fuzzer.targets.native.shadows import PlainRun, ShadowKind, ShadowRuns
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.judge import judge, resolution
from oracles.layers.check import Checked, LayerCheck, verdict_on
from oracles.native.quick import quick_resolution
from oracles.native.shadowed import ShadowReference
from oracles.reference import Observed
from oracles.structure import Fault, kind_of, name_of, order_of, place_of, structural_faults, when_of
from oracles.verdicts import FAILED_TO_RUN, OK, Compared, Judgement, Place, Unchecked

# One set of shadow runs sends back at most this many values. More of them take more runs, and no more memory.
_GROUP_VALUES = 2**26
# The judge takes about a hundred bytes for each value, so it gets a larger tensor in slices.
_SLICE_VALUES = 2**21
_OTHER_EACH_TIME = "it has other weights or inputs each time that it is loaded; seed whatever draws them"
_OTHER_DRAWS = (
    "the compiled code draws other random numbers than eager from the same seed, as it may if it reorders its draws."
    " No difference is left where every draw is made to give the same numbers"
)
_VARIES = "it differs from eager's, but rounding alone changes it too"
_COPIED = "this mode keeps a copy of its own, which cannot be read"
_SEEDS_FOR_FACTS = range(8)
_NOT_COMPILED = "nothing was compiled: the compiler is turned off for this model, or finds no op in it to compile"
Index = tuple[slice | EllipsisType, ...]


def _slices(shape: Shape) -> list[Index]:
    """Cuts a large tensor along its longest axis."""
    size = math.prod(shape)
    if size <= _SLICE_VALUES:
        return [(...,)]
    axis = shape.index(max(shape))
    step = max(_SLICE_VALUES * shape[axis] // size, 1)
    return [(*[slice(None)] * axis, slice(at, min(at + step, shape[axis]))) for at in range(0, shape[axis], step)]


def _slice_text(index: Index) -> str:
    """Such as "[:, 0:512]". It is empty for a whole tensor."""
    axes = [":" if axis.stop is None else f"{axis.start}:{axis.stop}" for axis in index if isinstance(axis, slice)]
    return f"[{', '.join(axes)}]" if axes else ""


class _Shadows:
    """The shadow runs of a model's tensors. It keeps those of one group of tensors at a time."""

    def __init__(self, original: Original, baseline: Mode, tensors: Mapping[Key, Array]) -> None:
        self._original, self._baseline = original, baseline
        self._groups: list[list[Key]] = [[]]
        size = 0
        for key in sorted(tensors, key=lambda key: order_of(key, is_scenario=original.plan.is_scenario)):
            size += tensors[key].size
            if size > _GROUP_VALUES and self._groups[-1]:
                self._groups.append([])
                size = tensors[key].size
            self._groups[-1].append(key)
        self.lost: dict[Key, str] = {}  # for a tensor whose shadows ran out of memory or time, what happened
        self._positions: dict[Key, int] = {}  # in the group that is kept
        self._runs: dict[tuple[ShadowKind, range], ShadowRuns] = {}

    @property
    def keys(self) -> list[Key]:
        """In the order to judge them in."""
        return [key for group in self._groups for key in group]

    def of(self, key: Key, kind: ShadowKind, seeds: range) -> ShadowRuns:
        """Each run has only the tensor of that key."""
        if key not in self._positions:
            group = next(group for group in self._groups if key in group)
            self._positions, self._runs = {member: at for at, member in enumerate(group)}, {}
        if (kind, seeds) not in self._runs:
            outcome = self._original.shadows(self._baseline, list(self._positions), kind, seeds)
            self._runs[kind, seeds] = ShadowRuns(outcome.calls, outcome.message)
            if outcome.status not in ("ran", "error"):
                self.lost.update(dict.fromkeys(self._positions, outcome.message))
        shadows = self._runs[kind, seeds]
        return replace(shadows, runs=[[run[self._positions[key]]] for run in shadows.runs])


class _RunsOfOne:
    """The runs for the reference of one tensor, or of one slice of it."""

    def __init__(self, key: Key, index: Index, plain: Seen, shadows: _Shadows) -> None:
        self._key, self._index, self._shadows = key, index, shadows
        self._whole, self._remarks = plain.tensors[key], plain.remarks
        self._when = when_of(key, plain.calls)

    def plain(self) -> Sequence[PlainRun]:
        return [PlainRun([self._whole[self._index]], **self._remarks)]

    def shadows(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        shadows = self._shadows.of(self._key, kind, seeds)
        runs = [[array[self._index] if array.shape == self._whole.shape else array] for [array] in shadows.runs]
        return replace(shadows, runs=runs)

    def observed(self, call: int) -> Sequence[Observed]:
        name = name_of(self._key) + _slice_text(self._index)
        return [Observed(name, "gradient" if self._key.kind == "gradient" else "output", self._when)]

    def passed_in(self, place: Place) -> None:
        """Gives nothing, since what the baseline leaves unchanged is compared by its digest."""


class OriginalCheck:
    """One plan of calls, with its reference in one baseline."""

    def __init__(self, original: Original, baseline: Mode) -> None:
        self._original, self._baseline = original, baseline
        self._name = baseline.name if "eager" in baseline.name else "the unoptimised run"
        # By call, how its inputs differ from the examples.
        self._changes: Mapping[int, str] = {} if original.plan.is_scenario else {2: "call 3 has a larger batch"}

    @cached_property
    def plain(self) -> Seen:
        return self._original.plain(self._baseline)

    @cached_property
    def _shadows(self) -> _Shadows:
        return _Shadows(self._original, self._baseline, self.plain.tensors)

    @cached_property
    def layers(self) -> LayerCheck:
        return LayerCheck(self._original, self._baseline, self.plain, self._shadows.keys, self._label)

    @cached_property
    def _of_baseline(self) -> Checked:
        """The baseline's ordinary run, in a process of its own, is the control for every other mode."""
        judgement, sharpness = self._of_run(self._original.in_mode(self._baseline, self._shadows.keys))
        if judgement.is_finding and judgement.verdict != "crash":
            why = f"it does not give the same results in two runs of {self._baseline.name}: {judgement.detail}"
            return Judgement("undefined", why), None
        return judgement, sharpness

    def judge(self, mode: Mode, backend: str = "") -> Checked:
        """`backend` takes the place of the mode's own, to try only the first stages of its compiler."""
        if mode is self._baseline:
            return self._of_baseline
        seen = self._original.in_mode(mode, self._shadows.keys, backend)
        if seen.outcome.status == "ran" and self._of_baseline[0].verdict == "undefined":
            return self._of_baseline
        judgement, sharpness = self._of_run(seen)
        seen = replace(seen, outcome=replace(seen.outcome, calls=[]), tensors={})  # frees their memory
        if not (seen.ran_eagerly or seen.gave_up):
            judgement, sharpness = self.layers.with_modules((judgement, sharpness), mode, backend)
        if not judgement.is_finding:
            if seen.ran_eagerly:
                return Judgement("inconclusive", _NOT_COMPILED), None
            if seen.gave_up:
                unchecked = (Unchecked("the later calls", seen.gave_up), *judgement.unchecked)
                return replace(judgement, verdict="inconclusive", detail=seen.gave_up, unchecked=unchecked), sharpness
            return judgement, sharpness
        if self._may_have_drawn_otherwise(seen) and not self._with_pinned_draws.judge(mode, backend)[0].is_finding:
            return Judgement("inconclusive", _OTHER_DRAWS), None
        if judgement.place and (change := self._changes.get(judgement.place.call)):
            judgement = replace(judgement, detail=f"{judgement.detail}; {change}")
        return judgement, sharpness

    def _may_have_drawn_otherwise(self, seen: Seen) -> bool:
        """A backward pass that draws where eager's does not has lost the forward pass's mask. No order excuses that."""
        plan = self._original.plan
        draws_anew = any(step.endswith("backward") and step not in self.plain.draws for step in seen.draws)
        return plan.draws and not plan.pins_draws and seen.outcome.status == "ran" and not draws_anew

    @cached_property
    def _with_pinned_draws(self) -> "OriginalCheck":
        original = self._original
        plan = replace(original.plan, pins_draws=True)
        return OriginalCheck(Original(original.session, original.model, plan), self._baseline)

    def _label(self, key: Key) -> str:
        return name_of(key) + when_of(key, self.plain.calls)

    def _order(self, key: Key) -> tuple[int, ...]:
        return order_of(key, is_scenario=self._original.plan.is_scenario)

    def _of_run(self, seen: Seen) -> Checked:
        outcome, remarks = seen.outcome, self.plain.remarks
        if outcome.status in FAILED_TO_RUN and (remarks.get("refusal") or remarks.get("invalid")):
            return Judgement("undefined", f"{self.why_no_reference}; this mode gave {outcome.message}"), None
        if outcome.status != "ran":
            place = None if seen.last_call is None else Place(seen.last_call, 0)
            return Judgement(outcome.status, outcome.message, outcome.signature, place), None
        if len(seen.starts | self.plain.starts) > 1:
            return Judgement("undefined", _OTHER_EACH_TIME), None
        if self.why_no_reference:
            return Judgement("undefined", self.why_no_reference), None
        if faults := list(structural_faults(self.plain, seen, self._name)):
            return self._of_faults(faults, seen)
        return self._of_values(seen)

    def _of_values(self, seen: Seen) -> Checked:
        copied = [key for key in (*self.plain.tensors, *self.plain.facts) if key.kind in seen.copied_kinds]
        left_out = {**self.plain.unchecked, **dict.fromkeys(copied, _COPIED), **seen.unchecked}
        unchecked = [Unchecked(self._label(key), why) for key, why in left_out.items()]
        judgement, sharpness = self.of_tensors(seen.tensors, unchecked)
        plain_values = [key for key in self.plain.facts if key not in self.plain.tensors and key not in left_out]
        compared = [Compared(self._label(key), "plain value", "ok", 0) for key in plain_values if key.kind != "call"]
        return replace(judgement, compared=(*compared, *judgement.compared)), sharpness

    def _of_faults(self, faults: Sequence[Fault], seen: Seen) -> Checked:
        """Gives the first of these. In a scenario, an earlier wrong value may have led to it, or rounding alone."""
        first = min(faults, key=lambda fault: self._order(fault.key))
        if self._original.plan.is_scenario:
            earlier = {key: array for key, array in seen.tensors.items() if self._order(key) < self._order(first.key)}
            judgement, sharpness = self.of_tensors(earlier)
            if judgement.is_finding:
                return judgement, sharpness
            if first.key in self._facts_that_vary and first.key.kind == "result":
                varying = {fault.key: _VARIES for fault in faults if fault.key in self._facts_that_vary}
                if (certain := next((fault for fault in faults if fault.key not in varying), None)) is None:
                    return self._of_values(replace(seen, unchecked={**seen.unchecked, **varying}))
                first = certain
            elif first.key in self._facts_that_vary:
                rest = Unchecked(f"everything from {self._label(first.key)} on", _VARIES)
                return verdict_on(judgement.compared, [*judgement.unchecked, rest])
        compared = Compared(self._label(first.key), kind_of(first.key), first.verdict)
        return Judgement(first.verdict, first.detail, place=place_of(first.key), compared=(compared,)), None

    @cached_property
    def _facts_that_vary(self) -> set[Key]:
        """A scenario may print a loss into a string, or stop once that is low enough. The shadows then differ too."""
        plain, runs = self.plain.facts, self._original.facts_of_shadows(self._baseline, _SEEDS_FOR_FACTS)
        return {key for facts in runs for key in {**plain, **facts} if facts.get(key) != plain.get(key)}

    @property
    def why_no_reference(self) -> str:
        """It is empty if there is a reference."""
        if self.plain.outcome.status != "ran":
            return f"misfuse cannot follow its rounding: {self.plain.outcome.message}"
        remarks = self.plain.remarks
        if remarks.get("refusal"):
            return f"{self._name} raises {' '.join(remarks['refusal'].split())[:300]}"
        return str(remarks.get("invalid") or remarks.get("undefined") or "")

    def of_tensors(self, tensors: Mapping[Key, Array], left_out: Sequence[Unchecked] = ()) -> Checked:
        """Judges each of these tensors that the plain run has too, and stops at the first that is wrong."""
        unchecked, compared = {one.what: one for one in left_out}, list[Compared]()
        by_distance = self.layers.of_whole(tensors)
        for key in filter(tensors.__contains__, self._shadows.keys):
            verdict, resolutions, remark = "ok", [], ""
            for judgement, sharpness in (
                [by_distance[key]] if key in by_distance else self._of_tensor(key, tensors[key])
            ):
                remark = judgement.compared[0].remark if judgement.compared else ""
                if judgement.is_finding:
                    compared.append(Compared(self._label(key), kind_of(key), judgement.verdict, None, remark))
                    return replace(judgement, place=place_of(key), compared=tuple(compared)), sharpness
                if not judgement.passed:
                    verdict = "inconclusive"
                    unchecked[self._label(key)] = replace(judgement.unchecked[0], what=self._label(key))
                if sharpness is not None:
                    resolutions.append(sharpness)
            compared.append(Compared(self._label(key), kind_of(key), verdict, max(resolutions, default=None), remark))
        if not (self.plain.tensors or self.plain.facts):
            return Judgement("undefined", "it returns nothing and changes nothing"), None
        return verdict_on(compared, list(unchecked.values()))

    def _of_tensor(self, key: Key, actual: Array) -> Iterator[Checked]:
        def noisy_runs(seeds: range) -> list[Array]:
            return [array for [array] in self._shadows.of(key, "noisy", seeds).runs]

        if (sharpness := quick_resolution(self.plain.tensors[key], actual, noisy_runs)) is not None:
            yield OK, sharpness
            return
        is_same_shape = actual.shape == self.plain.tensors[key].shape
        for index in _slices(actual.shape if is_same_shape else ()):
            reference = ShadowReference(_RunsOfOne(key, index, self.plain, self._shadows), self._name)
            outcome = Outcome("ran", [[actual[index]]])
            judgement = judge(reference, outcome)
            if judgement.is_finding and judgement.is_statistical and (why := self._shadows.lost.get(key)):
                judgement = Judgement("inconclusive", f"some shadow runs did not end ({why}), and {judgement.detail}")
            yield judgement, resolution(reference, outcome)


def judge_imported_graph(session: Session, model: Model) -> Judgement:
    """Holds the outputs of the model's graph, in the baseline, to the reference of the model's own first call."""
    imported, baseline = model.as_graph(), session.framework.baseline
    check = OriginalCheck(Original(session, model, replace(model.forward, calls=1)), baseline)
    if check.why_no_reference:
        return Judgement("undefined", check.why_no_reference)
    outcome = session.run(imported.graph, baseline)
    if outcome.status != "ran":
        return Judgement(outcome.status, outcome.message, outcome.signature)
    keys = [key for key, fact in check.plain.facts.items() if key.kind == "output" and fact.startswith("a tensor")]
    if len(keys) != imported.outputs:
        return Judgement("wrong-shape", f"the model gives {len(keys)} tensors, and its graph {imported.outputs}")
    return check.of_tensors(dict(zip(keys, outcome.calls[0], strict=False)))[0]
