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
from oracles.native.shadowed import ShadowReference
from oracles.reference import Observed, label_of
from oracles.verdicts import FAILED_TO_RUN, Compared, Judgement, Place, Unchecked

# One set of shadow runs sends back at most this many values. More of them take more runs, and no more memory.
_GROUP_VALUES = 2**26
# The judge takes about a hundred bytes for each value, so it gets a larger tensor in slices.
_SLICE_VALUES = 2**21
_CALLS = 3  # the most that a plan has
_RANDOM = "it draws random numbers"
_OTHER_EACH_TIME = "it has other weights or inputs each time that it is loaded; seed whatever draws them"
_NOT_COMPILED = "nothing was compiled: the compiler is turned off for this model, or finds no op in it to compile"
# A verdict, and about the least relative error that would not have passed.
Checked = tuple[Judgement, float | None]
Index = tuple[slice | EllipsisType, ...]


def _name_of(key: Key) -> str:
    return key.name if key.kind in ("output", "gradient") else f"{key.kind} {key.name}"


def _label(key: Key) -> str:
    return label_of(_name_of(key), Place(key.call, 0), _CALLS)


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
        for key in sorted(tensors, key=lambda key: key.kind == "gradient"):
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
        """In the order to judge them in. Gradients come last, since a wrong forward pass makes them wrong too."""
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
    """The runs for the reference of one tensor, or of one slice of it. The calls before its own give nothing."""

    def __init__(self, key: Key, index: Index, plain: Seen, shadows: _Shadows) -> None:
        self._key, self._index, self._shadows = key, index, shadows
        self._whole, self._remarks = plain.tensors[key], plain.remarks

    def plain(self) -> Sequence[PlainRun]:
        return [*[PlainRun([])] * self._key.call, PlainRun([self._whole[self._index]], **self._remarks)]

    def shadows(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        shadows = self._shadows.of(self._key, kind, seeds)
        runs = [[array[self._index] if array.shape == self._whole.shape else array] for [array] in shadows.runs]
        return replace(shadows, runs=runs)

    def observed(self, call: int) -> Sequence[Observed]:
        if call != self._key.call:
            return []
        name = _name_of(self._key) + _slice_text(self._index)
        return [Observed(name, "gradient" if self._key.kind == "gradient" else "output")]

    def passed_in(self, place: Place) -> None:
        """Gives nothing, since what the baseline leaves unchanged is compared by its digest."""


class OriginalCheck:
    """One plan of calls, with its reference in one baseline."""

    def __init__(self, original: Original, baseline: Mode) -> None:
        self._original, self._baseline = original, baseline
        self._name = baseline.name if "eager" in baseline.name else "the unoptimised run"

    @cached_property
    def plain(self) -> Seen:
        return self._original.plain(self._baseline)

    @cached_property
    def _shadows(self) -> _Shadows:
        return _Shadows(self._original, self._baseline, self.plain.tensors)

    @cached_property
    def _of_baseline(self) -> Checked:
        """The baseline's ordinary run, in a process of its own, is the control for every other mode."""
        judgement, sharpness = self._of_run(self._original.in_mode(self._baseline, self._shadows.keys))
        if judgement.is_finding and judgement.verdict != "crash":
            why = f"it does not give the same results in two runs of {self._baseline.name}: {judgement.detail}"
            return Judgement("undefined", why), None
        return judgement, sharpness

    def judge(self, mode: Mode) -> Checked:
        if mode is self._baseline:
            return self._of_baseline
        seen = self._original.in_mode(mode, self._shadows.keys)
        if seen.outcome.status == "ran" and self._of_baseline[0].verdict == "undefined":
            return self._of_baseline
        judgement, sharpness = self._of_run(seen)
        if seen.ran_eagerly and not judgement.is_finding:
            return Judgement("inconclusive", _NOT_COMPILED), None
        if judgement.is_finding and " in call 3" in judgement.detail:
            judgement = replace(judgement, detail=f"{judgement.detail}; call 3 has a larger batch")
        return judgement, sharpness

    def _of_run(self, seen: Seen) -> Checked:
        outcome, remarks = seen.outcome, self.plain.remarks
        if outcome.status in FAILED_TO_RUN and (remarks.get("refusal") or remarks.get("invalid")):
            return Judgement("undefined", f"{self.why_no_reference}; this mode gave {outcome.message}"), None
        if outcome.status != "ran":
            return Judgement(outcome.status, outcome.message, outcome.signature), None
        if len(seen.starts | self.plain.starts) > 1:
            return Judgement("undefined", _OTHER_EACH_TIME), None
        if self.why_no_reference:
            return Judgement("undefined", self.why_no_reference), None
        if fault := next(self._structural_faults(seen), None):
            return fault, None
        left_out = {**self.plain.unchecked, **seen.unchecked}
        return self.of_tensors(seen.tensors, [Unchecked(_label(key), why) for key, why in left_out.items()])

    @property
    def why_no_reference(self) -> str:
        """It is empty if there is a reference."""
        if self.plain.outcome.status != "ran":
            return f"misfuse cannot follow its rounding: {self.plain.outcome.message}"
        remarks = self.plain.remarks
        if remarks.get("refusal"):
            return f"{self._name} raises {' '.join(remarks['refusal'].split())[:300]}"
        why = str(remarks.get("invalid") or remarks.get("undefined") or "")
        if why == _RANDOM and (advice := self._original.model.file.advice_on_randomness):
            return f"{why}; {advice}"
        return why

    def _structural_faults(self, seen: Seen) -> Iterator[Judgement]:
        """What is wrong whatever the values are: other outputs, other plain values, or other writes."""
        plain, name = self.plain, self._name
        for key, fact in plain.facts.items():
            if key in seen.facts and seen.facts[key] != fact:
                yield Judgement("wrong-value", f"{_label(key)} is {seen.facts[key]}, but in {name} it is {fact}")
            elif key not in seen.facts and key.kind == "output":
                yield Judgement("wrong-shape", f"{_label(key)} is missing, though {name} gives it")
            elif key not in seen.facts:
                yield Judgement("wrong-value", f"{_label(key)} is left as it was, though {name} changes it")
        for key in seen.facts:
            if key.kind == "output" and key not in plain.facts:
                yield Judgement("wrong-shape", f"it gives {_label(key)}, and {name} does not")
        for key in seen.changed:
            if key not in plain.changed:
                yield Judgement("clobbered-input", f"{_label(key)} is changed, though {name} leaves it alone")
        for key in plain.tensors:
            if key not in seen.tensors and key not in seen.unchecked:
                yield Judgement("wrong-shape", f"{_label(key)} is missing, though {name} has it")

    def of_tensors(self, tensors: Mapping[Key, Array], left_out: Sequence[Unchecked] = ()) -> Checked:
        """Judges each of these tensors that the plain run has too, and stops at the first that is wrong."""
        unchecked, compared = {one.what: one for one in left_out}, list[Compared]()
        for key in filter(tensors.__contains__, self._shadows.keys):
            verdict, resolutions = "ok", []
            for judgement, sharpness in self._of_tensor(key, tensors[key]):
                if judgement.is_finding:
                    compared.append(Compared(_label(key), key.kind, judgement.verdict))
                    return replace(judgement, place=None, compared=tuple(compared)), sharpness
                if not judgement.passed:
                    verdict = "inconclusive"
                    unchecked[_label(key)] = Unchecked(_label(key), judgement.unchecked[0].why)
                if sharpness is not None:
                    resolutions.append(sharpness)
            compared.append(Compared(_label(key), key.kind, verdict, max(resolutions, default=None)))
        sharpness = max((one.resolution for one in compared if one.resolution is not None), default=None)
        if not (self.plain.tensors or self.plain.facts):
            return Judgement("undefined", "it returns nothing and changes nothing"), None
        if not unchecked:
            return Judgement("ok", compared=tuple(compared)), sharpness
        detail = "no result was found to be wrong, but not all of them could be checked"
        left_out = tuple(unchecked.values())
        return Judgement("inconclusive", detail, unchecked=left_out, compared=tuple(compared)), sharpness

    def _of_tensor(self, key: Key, actual: Array) -> Iterator[Checked]:
        is_same_shape = actual.shape == self.plain.tensors[key].shape
        for index in _slices(actual.shape if is_same_shape else ()):
            reference = ShadowReference(_RunsOfOne(key, index, self.plain, self._shadows), self._name)
            outcome = Outcome("ran", [*[list[Array]()] * key.call, [actual[index]]])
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
