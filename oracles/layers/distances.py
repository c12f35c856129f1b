"""How far a tensor is from its value in float32, and whether rounding explains that.

In a half or an 8-bit type, the band of a single element is too wide to show much. But the mean error of many elements
is steady: two runs that round about as often come out about equally far from float32. So eager's own distance is the
yardstick. Noisy runs are needed only for a tensor that is further than that.
docs/reference/precision.md has the argument.

Being near float32 is not enough, though. Quantizing is part of what a program means, so a quantized result must also be
near eager's. And no result counts as checked more sharply than its gap from eager's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fuzzer.graph.types import Array, float_format
from oracles.judge import differs
from oracles.resolution import BLIND, UNBOUNDED, percentage
from oracles.statistical import MARGIN

# A result passes at once if its mean error is at most this many times eager's.
AS_NEAR = 2
# Past this many times eager's, it is clearly further, provided that mean errors are steady.
CLEARLY_FURTHER = 3
# Mean errors are steady if those of the noisy runs are within this factor of each other.
_STEADY = 2
# A smaller error than this does not come from a narrow type. Eager is then the float32 run, and no yardstick.
_NARROW_ROUNDING = 2**-12
# An element is zero in theory if eager's error in it is this many times its value in float32.
_ZERO_IN_THEORY = 8
# A quantized result passes at once if its gap from eager's is at most this share of what quantizing changes.
_FEW_LEVELS = 1 / 8
_CHUNK = 2**16
_SAMPLE = 2**12


@dataclass(frozen=True)
class Distance:
    """Each element's error counts relative to its own size plus the tensor's usual size, so a mask hides nothing."""

    mean: float  # it is 0.05 if every element is 5% too large
    worst: float


@dataclass(eq=False)
class Comparison:
    """One tensor of a compiled run, with eager's and that of the run in float32."""

    actual: Array
    eager: Array
    exact: Array
    is_quantized: bool = False  # whether eager rounds activations to levels, which `exact` leaves out
    is_gradient: bool = False
    half_eps: float = 0  # of the coarsest half type in the program
    noisy: list[Distance] = field(default_factory=list)
    noisy_gaps: list[float] = field(default_factory=list)  # of a quantized result: each noisy run's gap from eager's
    seeds_tried: int = 0  # a noisy run that raises leaves no distance

    def add_noisy_run(self, array: Array) -> None:
        if array.shape == self.exact.shape:
            self.noisy.append(self._distances(array)[0])
            if self.is_quantized:
                self.noisy_gaps += self._gaps(array)

    @cached_property
    def _ours_and_eagers(self) -> list[Distance]:
        return self._distances(self.actual, self.eager)

    @property
    def ours(self) -> Distance:
        return self._ours_and_eagers[0]

    @property
    def eagers(self) -> Distance:
        return self._ours_and_eagers[1]

    @property
    def _eps(self) -> float:
        """A backward pass may get what the forward pass saved in the half type, even for a gradient in float32."""
        own = float_format(self.eager.dtype.name).eps
        return max(own, self.half_eps) if self.is_gradient else own

    @property
    def _yardstick(self) -> float:
        """Eager's mean error, and that of one more rounding, since the run in float32 is rounded once too.

        A compiled backward pass runs under the forward pass's autocast. It then rounds both operands and the result of
        a product that eager takes in float32. Independent errors add in squares, so four roundings count as two.
        """
        roundings = 2 if self.is_gradient and self.half_eps else 1
        return self.eagers.mean + roundings * self._eps / 4

    @property
    def is_wrong(self) -> bool:
        """Whether neither eager nor the noisy runs so far explain it. More runs may yet do so."""
        return self._is_too_far or self._is_quantized_otherwise

    @property
    def _is_quantized_otherwise(self) -> bool:
        """Rounding moves only the values that lie between two levels, and the noisy runs move those too."""
        if not self.is_quantized:
            return False
        ours, of_quantizing = self._own_and_exact_gaps
        gaps = self.noisy_gaps or [0]
        explained = max(gaps) * (AS_NEAR if _are_steady(gaps) else MARGIN)
        return ours > max(explained, _FEW_LEVELS * of_quantizing, AS_NEAR * self._eps)

    @property
    def _is_too_far(self) -> bool:
        means = [one.mean for one in self.noisy] or [0]
        mean_limit = max(AS_NEAR * self._yardstick, *means)
        if len(means) > MARGIN and not self._is_steady:
            mean_limit = max(mean_limit, np.mean(means) + MARGIN * np.nan_to_num(np.std(means)))
        worst_limit = MARGIN * max(self.eagers.worst, self._eps, *(one.worst for one in self.noisy))
        return bool(self.ours.mean > mean_limit or self.ours.worst > worst_limit)

    @property
    def is_clearly_further(self) -> bool:
        """A tensor of few values is never so, since eager's may be near float32 by luck. The noisy runs show that."""
        return self._is_steady and self.ours.mean > max(CLEARLY_FURTHER * self._yardstick, _NARROW_ROUNDING)

    @property
    def _is_steady(self) -> bool:
        return _are_steady([one.mean for one in self.noisy] or [0])

    @cached_property
    def open_elements(self) -> int:
        """How many elements are neither eager's nor float32's, where one of those is a NaN or an infinity."""
        count = 0
        for exact, eager, actual in _chunks(self.exact, self.eager, self.actual):
            if not (is_finite := np.isfinite(exact) & np.isfinite(eager)).all():
                count += int((~is_finite & differs(actual, eager) & differs(actual, exact)).sum())
        return count

    @property
    def resolution(self) -> float:
        """About the least relative error that would not pass. Where that is blind, agreement still checks a tensor."""
        return min(max(self._resolution_by_distance, self._gap_from_eager), UNBOUNDED)

    @property
    def _resolution_by_distance(self) -> float:
        least_caught = max(CLEARLY_FURTHER * self._yardstick, self.ours.mean)
        if least_caught <= BLIND:
            return least_caught
        return min(least_caught, 2 * min(self._gaps_where_nonzero) + self._eps)

    @property
    def is_zero_in_theory(self) -> bool:
        """Only a gradient is taken to be so. A compensated sum, for example, wants its rounding error."""
        return self.is_gradient and self.eagers.mean > _ZERO_IN_THEORY

    @property
    def _gap_from_eager(self) -> float:
        return self._gaps_where_nonzero[0] if self.is_gradient else self._own_and_exact_gaps[0]

    @cached_property
    def _own_and_exact_gaps(self) -> list[float]:
        return self._gaps(self.actual, self.exact)

    def _gaps(self, *arrays: Array) -> list[float]:
        """Gives their mean errors against eager's tensor."""
        return [distance.mean for distance in self._around_eager._distances(*arrays)]

    @cached_property
    def _around_eager(self) -> "Comparison":
        """It has eager and float32 swapped, so it measures from eager's tensor, and leaves out the same elements."""
        return Comparison(self.actual, eager=self.exact, exact=self.eager)

    @cached_property
    def _gaps_where_nonzero(self) -> tuple[float, float]:
        """The mean errors against eager and against float32, without the elements that are zero in theory."""
        sums = np.zeros(3)
        for exact, eager, actual in self._finite_chunks(self.actual):
            has_value = np.abs(eager - exact) <= _ZERO_IN_THEORY * np.abs(exact)
            weights = has_value / (np.abs(exact) + self._usual_size)
            sums += [np.sum(weights * np.abs(part)) for part in (exact, actual - eager, actual - exact)]
        return _ratio(sums[1], sums[0]), _ratio(sums[2], sums[0])

    @cached_property
    def _usual_size(self) -> float:
        """The median of a sample. Each value counts once, so that a mask's fill is not taken for the usual size."""
        sizes = np.zeros(0)
        for array in (self.exact, self.eager):
            if not sizes.size:
                values = array.ravel()
                sizes = _distinct_sizes(np.random.default_rng(0).choice(values, _SAMPLE))
                if sizes.size < _SAMPLE // 64:  # such as the gradient of an embedding, which is mostly zeros
                    sizes = _distinct_sizes(values[values != 0])
        return max(float(sizes[(sizes.size - 1) // 2]) if sizes.size else 0, float_format(self.eager.dtype.name).tiny)

    def _finite_chunks(self, *arrays: Array) -> Iterator[list[Array]]:
        """Gives float32's, eager's and then these, without the elements that one of the first two has not finite."""
        for chunks in _chunks(self.exact, self.eager, *arrays):
            is_finite = np.isfinite(chunks[0]) & np.isfinite(chunks[1])
            yield chunks if is_finite.all() else [chunk[is_finite] for chunk in chunks]

    def _distances(self, *arrays: Array) -> list[Distance]:
        whole, sums, worst = 0.0, np.zeros(len(arrays)), np.zeros(len(arrays))
        for exact, _, *chunks in self._finite_chunks(*arrays):
            sizes = np.abs(exact)
            scales = sizes + self._usual_size
            whole += float(np.sum(sizes / scales))
            for at, chunk in enumerate(chunks):
                errors = np.abs(chunk - exact) / scales
                sums[at] += errors.sum()
                worst[at] = np.maximum(worst[at], errors.max(initial=0))
        sums, worst = np.where(np.isnan(sums), np.inf, sums), np.where(np.isnan(worst), np.inf, worst)
        return [Distance(_ratio(total, whole), float(most)) for total, most in zip(sums, worst, strict=True)]

    def __str__(self) -> str:
        """It has no value of the tensor's, so it may be shared."""
        if np.isinf(self.ours.worst):
            return "has a NaN or an infinity where eager and float32 have a number"
        if self._is_quantized_otherwise and not self._is_too_far:
            ours, noisy = percentage(self._own_and_exact_gaps[0]), percentage(max(self.noisy_gaps, default=0))
            return f"is {ours} from eager's, where rounding moves it by {noisy} if it is quantized as in eager"
        if self.ours.mean <= AS_NEAR * self._yardstick and self.is_wrong:
            ours, eagers = percentage(self.ours.worst), percentage(self.eagers.worst)
            return f"has an element that is {ours} from float32, where eager's worst is {eagers}"
        if self.is_zero_in_theory:
            share = percentage(self.ours.mean / self.eagers.mean)
            return f"would be zero without rounding, so it holds only rounding error, whose size is {share} of eager's"
        if self.ours.mean <= self.eagers.mean and self._gap_from_eager > BLIND >= self._resolution_by_distance:
            return f"is no further from float32 than eager's, but {percentage(self._gap_from_eager)} from eager's"
        return f"is {percentage(self.ours.mean)} from float32, where eager's is {percentage(self.eagers.mean)}"


def _are_steady(means: Sequence[float]) -> bool:
    return max(means) <= _STEADY * min(means)


def _ratio(errors: float, whole: float) -> float:
    """A tensor of zeros counts as if it had a value too small to matter."""
    return float(errors / max(whole, 1 / UNBOUNDED))


def _distinct_sizes(values: Array) -> Array:
    sizes = np.unique(np.abs(values.astype(np.float64)))
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _chunks(*arrays: Array) -> Iterator[list[Array]]:
    """Gives parts that stay in the CPU's cache, in float32 unless they are wider."""
    flat: Sequence[Array] = [array.ravel() for array in arrays]
    dtype = np.float64 if arrays[0].dtype == np.float64 else np.float32
    for start in range(0, flat[0].size, _CHUNK):
        yield [array[start : start + _CHUNK].astype(dtype, copy=False) for array in flat]
