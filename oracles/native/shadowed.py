"""A reference that is made from runs alone: one plain run for each call, and shadow runs on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from fuzzer.graph.types import Array, TensorType, float_format, holds_floats
from fuzzer.targets.native.shadows import PlainRun, ShadowKind, ShadowRuns
from oracles.envelope.interval import MAY_NAN, NONFINITE, UNDEFINED, Interval, hull, interval
from oracles.judge import differs
from oracles.native.bands import MARGIN_WITHOUT_DIGITS, UNDECIDED, band_around
from oracles.reference import Observed, Sharpness, excused
from oracles.resolution import BLIND, UNBOUNDED, relative_errors, resolution_of, with_chance_zeros_excused
from oracles.verdicts import ABORTED, FAILED_TO_RUN, Judgement, Place

# The runs of each trial. A value is wrong only if it is outside its band in all of them, so few need the last.
TRIALS: tuple[tuple[ShadowKind, range], ...] = (
    ("noisy", range(6)),
    ("decomposed", range(6, 14)),
    ("noisy", range(14, 54)),
)
# One for each number that stands in for a NaN.
_STAND_INS = range(3)
# A value is zero in theory if its band is this many times wider than what a run in float64 leaves of it.
_ZERO_IN_THEORY = 1e6
# An element that is this many times closer to eager's than 10% counts as checked, however wide its band is.
AGREEMENT_MARGIN = 2


class Runs(Protocol):
    """Where the runs come from: a graph's program, a user's own code, or arrays in a test."""

    def plain(self) -> Sequence[PlainRun]:
        """One for each call."""

    def shadows(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        """One run for each seed. Each has its arrays in the order of the plain run's."""

    def observed(self, call: int) -> Sequence[Observed]:
        """The name and kind of each of those arrays."""

    def passed_in(self, place: Place) -> Array | None:
        """For a value of the kind "input", what it held before the call."""


class ShadowReference:
    """A result that is equal to the plain run's needs no shadows. Any other is held to bands that they give."""

    margin_without_digits: float = MARGIN_WITHOUT_DIGITS
    trials = TRIALS

    def __init__(self, runs: Runs, name: str = "eager") -> None:
        self.runs, self.name = runs, name
        self._shadows: dict[tuple[int, ShadowKind], ShadowRuns] = {}
        self._bands: dict[tuple[int, int], list[Interval] | None] = {}
        self._shadow_failure = ""

    @cached_property
    def plain_runs(self) -> Sequence[PlainRun]:
        return self.runs.plain()

    def plain(self, call: int) -> PlainRun:
        return self.plain_runs[call % self.call_count]

    @property
    def call_count(self) -> int:
        return len(self.plain_runs)

    @property
    def failure(self) -> str:
        return next((f"the reference did not run: {run.failure}" for run in self.plain_runs if run.failure), "")

    @property
    def may_raise_reason(self) -> str | None:
        invalid = (call for call, run in enumerate(self.plain_runs) if run.refusal or run.invalid)
        return next(map(self.why_undefined, invalid), None)

    def observed(self, call: int) -> Sequence[Observed]:
        return self.runs.observed(call % self.call_count)

    def why_undefined(self, call: int) -> str:
        run = self.plain(call)
        if run.refusal:
            return f"{self.name} refuses this call: {' '.join(run.refusal.split())[:300]}"
        return run.invalid or run.undefined or run.failure

    def excuse(self, fault: Judgement) -> Judgement | None:
        if fault.verdict in FAILED_TO_RUN and self.may_raise_reason:
            return excused(fault, self.may_raise_reason)
        if fault.verdict == "error" and self.failure:  # nothing shows that the call is valid
            return Judgement(ABORTED, f"{self.failure}; this mode gave {fault.detail}")
        if fault.is_statistical and fault.place and (doubt := self.plain(fault.place.call).doubt):
            return Judgement("inconclusive", f"{doubt}; {fault.detail}")
        return None

    def type_at(self, place: Place) -> TensorType | None:
        if self.why_undefined(place.call):
            return None
        array = self.expected(place)
        return TensorType(array.shape, array.dtype.name)

    def expected(self, place: Place) -> Array:
        return self.plain(place.call).arrays[place.position]

    def unchanged(self, place: Place) -> Array | None:
        if self.observed(place.call)[place.position].kind != "input" or not self.plain(place.call).arrays:
            return None
        before, after = self.runs.passed_in(replace(place, call=place.call % self.call_count)), self.expected(place)
        if before is not None and before.shape == after.shape and before.tobytes() == after.tobytes():
            return before
        return None

    def bounds(self, place: Place) -> Iterator[Interval]:
        return iter(())

    def bands(self, place: Place) -> Iterator[Interval]:
        """The first is each element's own last place. Each of the others costs a trial of shadow runs."""
        plain = self.expected(place)
        yield band_around(plain, [])
        for trial in range(len(self.trials)):
            if bands := self._bands_of(place.call % self.call_count, trial):
                yield replace(bands[place.position], flags=bands[place.position].flags | self._flags(place))
            elif trial == 0:
                yield interval(plain, plain, UNDECIDED, plain.dtype.name)

    def as_written(self, place: Place) -> Interval | None:
        """Runs cannot tell a rewrite from a rounding, so this admits every value that is inside a band."""
        if self.unchanged(place) is not None:
            return None
        plain = self.expected(place)
        if holds_floats(plain):
            return interval(np.full(plain.shape, -np.inf), np.inf, MAY_NAN, plain.dtype.name)
        return interval(np.full(plain.shape, np.iinfo(np.int64).min), np.iinfo(np.int64).max, 0, plain.dtype.name)

    def sharpness(self, place: Place, actual: Array | None) -> Sharpness:
        plain = self.expected(place)
        if not plain.size:
            return Sharpness()
        if actual is not None and (not differs(plain, actual).any() or band_around(plain, []).admits(actual).all()):
            return Sharpness(_eps_of(plain))
        band = self._band_that_admits(place, actual)
        if band is None:
            return Sharpness(UNBOUNDED, f"it differs from {self.name}, and no shadow ran: {self._shadow_failure}")
        errors = self._errors(place, band, actual)
        if actual is None:
            return Sharpness(resolution_of(errors, band))
        # A band admits a NaN where rounding can leave a domain, but that does not show the NaN to be right.
        is_open = ~band.admits(actual) | ((actual != actual) & (plain == plain))
        if (is_in_doubt := _unexplained_gaps(plain, actual, band, errors) & ~is_open).any():
            why = f"{is_in_doubt.sum()} of {plain.size} elements are far from {self.name}'s,"
            why += " but rounding could explain that"
            return Sharpness(float(errors[is_in_doubt].max()), why)
        if not is_open.any():
            return Sharpness(resolution_of(errors, band))
        why = f"{is_open.sum()} of {plain.size} elements differ from {self.name} where a NaN or an infinity took part"
        return Sharpness(resolution_of(np.where(is_open, np.nan, errors), band), why)

    def _band_that_admits(self, place: Place, actual: Array | None) -> Interval | None:
        """The band of as many trials as `actual` needed, without the elements that a NaN leaves open being flagged."""
        band, flags = None, self._flags(place)
        for trial in range(len(self.trials)):
            if not (bands := self._bands_of(place.call % self.call_count, trial)):
                return band
            band = hull(band, bands[place.position]) if band else bands[place.position]
            if actual is None or replace(band, flags=band.flags | flags).admits(actual).all():
                break
        return band

    def _errors(self, place: Place, band: Interval, actual: Array | None) -> Array:
        """An element is checked as sharply as its band is narrow. Where that is blind, agreement still checks it."""
        plain = self.expected(place)
        centre = plain.astype(np.float64)
        errors = relative_errors(band, centre)
        if band.is_float and (errors > BLIND).any():
            errors = np.where(self._is_zero_in_theory(place, band), np.fmin(errors, band.hi - centre), errors)
        if actual is None:
            return errors
        gaps = np.where(band_around(plain, []).admits(actual), _eps_of(plain), UNBOUNDED)
        if band.is_float:
            gaps = np.fmin(gaps, AGREEMENT_MARGIN * np.abs(actual.astype(np.float64) / centre - 1) + _eps_of(plain))
        return np.where(errors > BLIND, np.minimum(errors, gaps), errors)

    def _is_zero_in_theory(self, place: Place, band: Interval) -> Array:
        """Such a value, as the gradient of a key's bias is, holds only rounding. Its error is taken as it is."""
        width = band.hi - band.lo
        is_decided = (band.flags & UNDEFINED) == 0
        if band.dtype == "float64":  # nothing is wider, so only a tiny band around zero tells
            return np.asarray(is_decided & band.holds(0) & (width < 1 / _ZERO_IN_THEORY**2))
        for wide in self._values(place, "wide", range(1)):
            return np.asarray(is_decided & (np.abs(wide) * _ZERO_IN_THEORY < width))
        return np.zeros(band.shape, bool)

    def _runs_of(self, call: int, kind: ShadowKind, seeds: range) -> ShadowRuns:
        """For the few runs that are kept. The noisy ones are dropped once they have given their bands."""
        if (call, kind) not in self._shadows:
            self._shadows[call, kind] = self.runs.shadows(call, kind, seeds)
        return self._shadows[call, kind]

    def _values(self, place: Place, kind: ShadowKind, seeds: range) -> list[Array]:
        runs, shape = self._runs_of(place.call % self.call_count, kind, seeds).runs, self.expected(place).shape
        return [run[place.position] for run in runs if run[place.position].shape == shape]

    def _bands_of(self, call: int, trial: int) -> list[Interval] | None:
        """None if every noisy run of the trial raised."""
        if (call, trial) not in self._bands:
            noisy = self.runs.shadows(call, *self.trials[trial])
            self._shadow_failure = self._shadow_failure or noisy.failure
            self._bands[call, trial] = None
            if noisy.runs:
                runs = [*noisy.runs, *self._runs_of(call, "wide", range(1)).runs]
                self._bands[call, trial] = [
                    band_around(plain, [run[at] for run in runs], self.margin_without_digits)
                    for at, plain in enumerate(self.plain(call).arrays)
                ]
        return self._bands[call, trial]

    def _flags(self, place: Place) -> Array:
        """What a NaN or an infinity changes about each element."""
        run, plain = self.plain(place.call), self.expected(place)
        if not run.meets_nonfinite:
            return np.zeros(plain.shape, np.uint8)
        kind = self.observed(place.call)[place.position].kind
        if kind != "gradient" and holds_floats(plain):
            return np.asarray(NONFINITE | self.is_nan_from_infinity(place) * UNDEFINED)
        # A decomposed backward pass may multiply by zero where eager selects, and so spread a NaN further.
        may_nan = MAY_NAN * (kind == "gradient" and run.meets_nan)
        return np.asarray(may_nan | self.depends_on_nonfinite(place) * UNDEFINED)

    def is_nan_from_infinity(self, place: Place) -> Array:
        """Whether inf - inf or 0 * inf arises depends on how a kernel groups its terms, and on which it skips."""
        is_nan = np.isnan(self.expected(place))
        if is_nan.any():
            for other in self._values(place, "without_infinities", range(1)):
                return np.asarray(is_nan & ~np.isnan(other))
        return np.zeros(is_nan.shape, bool)

    def depends_on_nonfinite(self, place: Place) -> Array:
        """No framework says what an index or a gradient is at a NaN, or what a gradient is where it is not finite.

        An element depends on a NaN if it changes when a number stands in for that. A mask's infinities change nothing.
        """
        plain = self.expected(place)
        is_open = np.asarray(~np.isfinite(plain.astype(np.float64)))
        if not self.plain(place.call).meets_nan:
            return is_open
        others = self._values(place, "without_nans", _STAND_INS)
        if not others:
            return np.ones(plain.shape, bool)
        return np.asarray(is_open | np.any([differs(plain, other) for other in others], axis=0))


def _unexplained_gaps(plain: Array, actual: Array, band: Interval, errors: Array) -> Array:
    """The elements that plainly differ from the plain run's and cannot be judged. One is enough to deny a pass.

    That leaves out an integer that the shadows gave too, the other side of a step or a kink, and a gap that is small
    beside the tensor's usual values.
    """
    is_blind = differs(plain, actual) & (errors > BLIND)
    if not is_blind.any():
        return is_blind
    if not band.is_float:
        return np.asarray(is_blind & ((actual < band.lo) | (actual > band.hi)))
    ours, theirs = actual.astype(np.float64), plain.astype(np.float64)
    is_step = (ours == 0) | (theirs == 0) | ((np.abs(ours - theirs) == 1) & (ours == np.rint(ours)))
    # Each value counts once, so that a mask's fill is not taken for the usual size.
    sizes = np.unique(np.abs(theirs[np.isfinite(theirs)]))
    is_small = np.abs(ours - theirs) <= BLIND * (np.quantile(sizes, 0.5, method="lower") if sizes.size else 0)
    is_near_zero = with_chance_zeros_excused(errors.ravel(), np.ravel(band.hi - band.lo)).reshape(plain.shape) <= BLIND
    return np.asarray(is_blind & ~(is_step | is_small | is_near_zero))


def _eps_of(array: Array) -> float:
    return float_format(array.dtype.name).eps if holds_floats(array) else 0
