"""Judges a program that has half or 8-bit types, and names the module in which any program's failure starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from fuzzer.graph.types import Array
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.running import Key, Original, Seen
from fuzzer.targets.native.shadows import ShadowKind
from oracles.layers.comparing import EQUAL, Comparer, Grade, Narrowness, NoRun, are_comparable
from oracles.layers.modules import ModuleCheck, TappedRun, is_tap, tap_name
from oracles.structure import kind_of, place_of
from oracles.verdicts import FINDINGS, Compared, Judgement, Unchecked

# A verdict, and about the least relative error that would not have passed.
Checked = tuple[Judgement, float | None]
_ON_RECORDED = "on the inputs that the compiled model gave it"


@dataclass(frozen=True)
class _TooCoarse(Unchecked):
    """A result that is no further from float32 than eager's. It counts as checked if each module on its way is."""


class LayerCheck:
    """One plan of calls. `keys` are those of the plain run's tensors in order, and `label` names one for the user."""

    def __init__(
        self, original: Original, baseline: Mode, plain: Seen, keys: Sequence[Key], label: Callable[[Key], str]
    ) -> None:
        self._original, self._baseline, self._plain, self._keys, self._label = original, baseline, plain, keys, label
        half_eps = plain.remarks.get("half_eps", 0)
        exact: ShadowKind = "float32" if half_eps else "eager"
        self._narrowness = Narrowness("unquantized" if plain.remarks.get("quantizes") else exact, half_eps)
        self._module_checks: dict[tuple[int, str], ModuleCheck] = {}  # by the mode's identity, and the back end
        self._found_by_taps: set[int] = set()

    @property
    def is_narrow(self) -> bool:
        return self._narrowness.exact != "eager"

    def of_whole(self, tensors: Mapping[Key, Array]) -> dict[Key, Checked]:
        """Judges the floats of a narrow program, from the very code that the user gets. It gives nothing for others."""
        if not self.is_narrow:
            return {}
        actual = {key: tensors[key] for key in self._keys if key in tensors}
        try:
            grades = Comparer(self._original, self._baseline, self._narrowness).grades(actual, self._plain.tensors)
        except NoRun as why:
            floats = [key for key in actual if are_comparable(actual[key], self._plain.tensors[key])]
            grades = dict.fromkeys(floats, Grade("inconclusive", None, f"cannot be compared with float32: {why}"))
        return {key: (self._judgement(key, grade), grade.resolution) for key, grade in grades.items()}

    def with_modules(self, checked: Checked, mode: Mode, backend: str) -> Checked:
        """Adds the check of each module to a narrow program's verdict, unless all its results are equal to eager's."""
        whole = checked[0]
        differs = any(one.remark and EQUAL not in one.remark for one in whole.compared)
        if not (self.is_narrow and differs and self._plain.modules):
            return checked
        # A gradient may be wrong only because a module's output is, by too little to show in the model's.
        if whole.is_finding and whole.verdict != "wrong-gradient":
            return checked
        run = self._module_check(mode, backend).sharpest_run()
        if whole.is_finding and not (run.wrong and run.wrong.kind == "tap"):
            return checked
        if key := run.wrong:
            self._found_by_taps.add(id(mode))
            fault = self._judgement(key, run.grades[key], _ON_RECORDED)
            compared = [one for one in whole.compared if one.verdict not in FINDINGS]
            return replace(fault, place=place_of(key), compared=(*compared, *fault.compared)), None
        if run.failure and whole.passed:
            return replace(
                whole, detail=f"it was checked as a whole, and not module by module: {run.failure}"
            ), checked[1]
        if run.failure:
            return verdict_on(whole.compared, [*whole.unchecked, Unchecked("each module alone", run.failure)])
        return self._vouched_for(whole, run)

    def is_found_by_taps(self, mode: Mode) -> bool:
        """Whether the mode's failure shows only module by module. Its imported graph then shows none."""
        return id(mode) in self._found_by_taps

    def wrong_module(self, mode: Mode) -> str | None:
        """Gives "" for the model's own code, and None if no module goes wrong once it has taps."""
        return self._module_check(mode, "").wrong_module() if self._plain.modules else None

    def _module_check(self, mode: Mode, backend: str) -> ModuleCheck:
        check = ModuleCheck(
            self._original, (mode, self._baseline), backend, self._narrowness, self._keys, self._plain.modules
        )
        return self._module_checks.setdefault((id(mode), backend), check)

    def _vouched_for(self, whole: Judgement, run: TappedRun) -> Checked:
        """A result that was too coarse as a whole passes if its last step does. Any module that does not is named."""
        taps = [self._judgement(key, grade) for key, grade in run.grades.items() if is_tap(key)]
        last_steps = {self._label(key): grade for key, grade in run.grades.items() if not is_tap(key)}
        coarse = [one.what for one in whole.unchecked if isinstance(one, _TooCoarse)]
        vouched = {what for what in coarse if what in last_steps and last_steps[what].verdict == "ok"}
        compared = [
            replace(one, verdict="ok", resolution=last_steps[one.what].resolution, remark=_by_modules(one.remark))
            if one.what in vouched
            else one
            for one in whole.compared
        ]
        unchecked = [one for one in whole.unchecked if one.what not in vouched]
        for tap in taps:
            compared += tap.compared
            # A result that is sharp as a whole needs no module to vouch for it.
            unchecked += [one for one in tap.unchecked if coarse or not isinstance(one, _TooCoarse)]
        return verdict_on(compared, unchecked)

    def _judgement(self, key: Key, grade: Grade, how: str = "") -> Judgement:
        what, kind = self._label(key), kind_of(key)
        if is_tap(key):
            what, kind = self._label(Key(key.call, "output", tap_name(key))), "module result"
        compared = (Compared(what, kind, grade.verdict, grade.resolution, f"it {grade.remark}"),)
        if grade.verdict in FINDINGS:
            detail = f"{how}, {what} {grade.remark}" if how else f"{what} {grade.remark}"
            return Judgement(grade.verdict, detail, is_statistical=True, compared=compared)
        if grade.verdict == "ok":
            return Judgement("ok", compared=compared)
        unchecked = (_TooCoarse if grade.is_too_coarse else Unchecked)(what, f"it {grade.remark}")
        return Judgement(grade.verdict, unchecked=(unchecked,), compared=compared)


def _by_modules(remark: str) -> str:
    return f"{remark}, so it was checked module by module"


def verdict_on(compared: Sequence[Compared], unchecked: Sequence[Unchecked]) -> Checked:
    """The verdict on a run in which nothing is wrong."""
    sharpness = max((one.resolution for one in compared if one.resolution is not None), default=None)
    if not unchecked:
        return Judgement("ok", compared=tuple(compared)), sharpness
    detail = "no result was found to be wrong, but not all of them could be checked"
    return Judgement("inconclusive", detail, unchecked=tuple(unchecked), compared=tuple(compared)), sharpness
