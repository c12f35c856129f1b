"""Makes the runs that it takes to tell, for each of a compiled run's tensors, whether it is too far from float32."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fuzzer.graph.types import Array, float_format, holds_floats
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.running import Key, Original
from fuzzer.targets.native.shadows import ShadowKind
from oracles.layers.distances import Comparison
from oracles.resolution import BLIND

# The first noisy runs explain most tensors that are further than eager's. A tensor is wrong only after all of them.
_FIRST_SEEDS, _LATER_SEEDS = range(2), range(2, 12)
_MOST_VALUES = 2**24  # the noisy runs are made for so many values at a time, or else for one tensor
_MOST_SENT = 2**27  # so many values come back from one runner
EQUAL = "is equal to eager's"


class NoRun(Exception):
    """A run that the comparison needs did not end. The message says why."""


@dataclass(frozen=True)
class Grade:
    """What came of one tensor. Its texts hold none of the user's values."""

    verdict: str
    resolution: float | None
    remark: str  # it follows the tensor's name, as in "is 1.2% from float32, where eager's is 1.4%"
    is_too_coarse: bool = False  # whether it is no further than eager's, but that says little


def are_comparable(actual: Array, eager: Array) -> bool:
    return (actual.shape, actual.dtype) == (eager.shape, eager.dtype) and holds_floats(eager) and eager.size > 0


@dataclass(frozen=True)
class Narrowness:
    """How a program is narrower than float32."""

    exact: ShadowKind  # the kind of shadow that stands for float32. It is "eager" if the program is not narrower.
    half_eps: float = 0  # of the coarsest half type that it uses

    @property
    def is_quantized(self) -> bool:
        return self.exact == "unquantized"


class Comparer:
    def __init__(self, original: Original, baseline: Mode, narrowness: Narrowness) -> None:
        self._original, self._baseline, self._narrowness = original, baseline, narrowness

    def run(self, kind: ShadowKind, keys: Sequence[Key]) -> dict[Key, Array]:
        return next(self._runs(kind, keys, range(1)))

    def grades(self, actual: Mapping[Key, Array], eager: Mapping[Key, Array]) -> dict[Key, Grade]:
        """Grades the float tensors in the order of `actual`, up to the first that is wrong. Raises NoRun."""
        keys = [key for key in actual if key in eager and are_comparable(actual[key], eager[key])]
        differing = [key for key in keys if not _are_equal(actual[key], eager[key])]
        kind, is_quantized = self._narrowness.exact, self._narrowness.is_quantized
        exact = self.run(kind, differing) if differing and kind != "eager" else eager
        comparisons = {}
        for key in differing:
            arrays, is_gradient = (actual[key], eager[key], exact[key]), key.kind.startswith("gradient")
            comparisons[key] = Comparison(*arrays, is_quantized, is_gradient, self._narrowness.half_eps)
        if any(one.exact.shape != one.eager.shape for one in comparisons.values()):
            raise NoRun("the run in float32 gives other shapes")
        grades = {}
        with np.errstate(all="ignore"):
            for key in keys:
                if key not in comparisons:
                    grades[key] = Grade("ok", float_format(eager[key].dtype.name).eps, EQUAL)
                    continue
                self._settle(key, comparisons)
                grades[key] = _grade(key, comparisons.pop(key))
                if grades[key].verdict not in ("ok", "inconclusive"):
                    break
        return grades

    def _settle(self, key: Key, comparisons: Mapping[Key, Comparison]) -> None:
        """Adds noisy runs while the tensor is in doubt. Later tensors that are in doubt share those runs."""
        for seeds in (_FIRST_SEEDS, _LATER_SEEDS):
            if not _needs(comparisons[key], seeds):
                continue
            group, size = [], 0
            for other, comparison in comparisons.items():
                if size < _MOST_VALUES and _needs(comparison, seeds):
                    group.append(other)
                    size += comparison.eager.size
            step = max(_MOST_SENT // size, 1)
            for start in range(0, len(seeds), step):
                for run in self._runs("gentle", group, seeds[start : start + step]):
                    for other, array in run.items():
                        comparisons[other].add_noisy_run(array)
            for other in group:
                comparisons[other].seeds_tried = seeds.stop

    def _runs(self, kind: ShadowKind, keys: Sequence[Key], seeds: range) -> Iterator[dict[Key, Array]]:
        outcome = self._original.with_settings(each_run=True).shadows(self._baseline, keys, kind, seeds)
        if not outcome.calls:
            raise NoRun(outcome.message or outcome.status)
        return (dict(zip(keys, arrays, strict=True)) for arrays in outcome.calls)


def _are_equal(ours: Array, theirs: Array) -> bool:
    bits = f"u{ours.itemsize}"
    return np.array_equal(ours.view(bits), theirs.view(bits))


def _needs(comparison: Comparison, seeds: range) -> bool:
    return comparison.seeds_tried == seeds.start and (comparison.is_wrong or comparison.is_clearly_further)


def _grade(key: Key, comparison: Comparison) -> Grade:
    if comparison.is_wrong:
        verdict = "nonfinite" if np.isinf(comparison.ours.worst) else "wrong-value"
        return Grade("wrong-gradient" if key.kind.startswith("gradient") else verdict, None, str(comparison))
    if comparison.open_elements:
        why = f"differs from eager's in {comparison.open_elements:,} elements where a NaN or an infinity took part"
        return Grade("inconclusive", None, why)
    if comparison.is_clearly_further:
        return Grade("inconclusive", None, f"{comparison}; that is clearly further, though rounding might explain it")
    if comparison.resolution > BLIND:
        why = f"{comparison}; rounding alone moves it so far that it could hide a fault"
        return Grade("inconclusive", None, why, is_too_coarse=True)
    return Grade("ok", None if comparison.is_zero_in_theory else comparison.resolution, str(comparison))
