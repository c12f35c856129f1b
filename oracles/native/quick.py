"""Passes a model's tensor that is plainly right, at a small part of the judge's cost.

It uses only some of the runs that the judge's bands are made of, so the judge would pass whatever passes here. It
never fails a tensor: one that does not pass goes to the judge.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fuzzer.graph.types import Array, float_format, holds_floats
from fuzzer.targets.native.shadows import PlainRun, ShadowKind, ShadowRuns
from fuzzer.targets.run.outcome import Outcome
from oracles.judge import judge, resolution
from oracles.native.shadowed import AGREEMENT_MARGIN, TRIALS, ShadowReference
from oracles.reference import Observed
from oracles.resolution import BLIND
from oracles.statistical import MARGIN
from oracles.verdicts import Place

# Gives the noisy runs of the tensor for these seeds.
NoisyRuns = Callable[[range], Sequence[Array]]
# The first trial, and the start of the last. Among many millions of elements, a few need more than the first.
_TRIALS = (TRIALS[0], (TRIALS[-1][0], TRIALS[-1][1][:6]))
_CHUNK = 2**16  # so many elements stay in the CPU's cache
_SAMPLE = 2**14
_SIZES = 2**8  # so many elements of a chunk show its usual size
_MOST_PICKED = 2**20


def quick_resolution(plain: Array, actual: Array, noisy_runs: NoisyRuns) -> float | None:
    """Gives the resolution of a tensor that passes, and None for any other."""
    if (plain.shape, plain.dtype) != (actual.shape, actual.dtype) or not holds_floats(plain) or not plain.size:
        return None
    if np.array_equal(plain, actual):
        return float_format(plain.dtype.name).eps
    picked = np.arange(plain.size)
    if plain.size > _CHUNK:
        runs = noisy_runs(_TRIALS[0][1])
        if not runs or any(run.shape != plain.shape for run in runs):
            return None
        with np.errstate(all="ignore"):
            picked = _worth_judging(plain.ravel(), actual.ravel(), [run.ravel() for run in runs])
    if picked.size > _MOST_PICKED:
        return None
    reference = ShadowReference(_PickedElements(plain, picked, noisy_runs))
    reference.trials = _TRIALS
    outcome = Outcome("ran", [[actual.ravel()[picked]]])
    return resolution(reference, outcome) if judge(reference, outcome).passed else None


def _worth_judging(plain: Array, actual: Array, runs: Sequence[Array]) -> Array:
    """The positions of all elements that are outside the first band or far from eager's, and of a sample of the rest.

    The sample gives the resolution. It is drawn from the elements that differ from eager's at all.
    """
    picked, generator = [], np.random.default_rng(0)
    for start in range(0, plain.size, _CHUNK):
        centre, ours, *shadows = (_as_float(array[start : start + _CHUNK]) for array in (plain, actual, *runs))
        differs = centre != ours
        if not differs.any():
            continue
        gap, size = np.abs(ours - centre), np.abs(centre)
        deviation = np.max([np.abs(shadow - centre) for shadow in shadows], axis=0)
        is_near = (AGREEMENT_MARGIN * gap < BLIND * size) | (gap < BLIND * _small_size(size, generator))
        is_picked = differs & ~(is_near & (gap <= MARGIN * deviation))
        sample = np.append(generator.integers(len(gap), size=_SAMPLE * _CHUNK // plain.size), np.argmax(differs))
        is_picked[sample] |= differs[sample]
        picked.append(start + np.flatnonzero(is_picked))
    return np.concatenate(picked)


def _small_size(sizes: Array, generator: np.random.Generator) -> float:
    """A size below the usual one. Each value counts once, so that a mask's fill is not taken for the usual size."""
    distinct = np.unique(generator.choice(sizes, _SIZES))
    return float(distinct[len(distinct) // 4]) if len(distinct) > _SIZES // 8 else 0


def _as_float(array: Array) -> Array:
    return array.astype(np.float32) if array.itemsize < 4 else array


@dataclass(frozen=True)
class _PickedElements:
    """The runs for the reference of some of a tensor's elements. It has no runs but noisy ones, and excuses no NaN."""

    whole: Array
    picked: Array
    noisy_runs: NoisyRuns

    def plain(self) -> Sequence[PlainRun]:
        return [PlainRun([self.whole.ravel()[self.picked]])]

    def shadows(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        runs = self.noisy_runs(seeds) if kind == "noisy" else []
        return ShadowRuns([[run.ravel()[self.picked]] for run in runs if run.shape == self.whole.shape])

    def observed(self, call: int) -> Sequence[Observed]:
        return [Observed("the tensor")]

    def passed_in(self, place: Place) -> None:
        """Gives nothing, since the tensor is judged as an output."""
