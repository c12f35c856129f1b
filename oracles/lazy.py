"""Passes a run with as little of the envelope as it needs. Campaigns try this before they call `judge`.

A value that equals a plain evaluation is inside its envelope and its bands, so neither is worked out for it. Any other
value is held to its envelope, and also to its bands unless it is next to the plain value. This module only ever says
`ok`. Every other verdict is `judge`'s.
"""

from collections.abc import Sequence

import numpy as np

from fuzzer.graph.types import Array, float_format
from fuzzer.targets.run.outcome import Outcome
from oracles.drift import DriftRule
from oracles.envelope.interval import Interval
from oracles.judge import are_equal, differs, drifts, is_same, type_faults
from oracles.portable import PortableReference
from oracles.reference import Reference
from oracles.resolution import wide_elements
from oracles.verdicts import Place

# An element is next to the plain value within this many eps of its own size, or of the usual size of the wide elements.
_NEAR_EPS = 2
# It must also be within this share of its interval's width, so that large elements excuse nothing in a small one.
_NEAR_SHARE_OF_WIDTH = 1 / 16


def passes_lazily(
    reference: Reference, outcome: Outcome, baseline: Outcome | None = None, drift: DriftRule | None = None
) -> bool:
    """Whether the run is `ok`, with nothing left out. False means only that `judge` must be asked."""
    if not isinstance(reference, PortableReference) or reference.graph.states:
        return False
    count = reference.call_count
    if outcome.status != "ran" or outcome.logged or len(outcome.calls) < count:
        return False
    calls = outcome.calls[:count]
    with np.errstate(all="ignore"):
        if not all(are_equal(repeat, calls[0]) for repeat in outcome.calls[count:]):
            return False
        if any(type_faults(reference, calls)) or any(_is_broken(reference, call) for call in range(count)):
            return False
        for position in range(len(reference.graph.observed)):
            if not _is_right_and_checked(reference, position, [arrays[position] for arrays in calls]):
                return False
        if baseline and baseline.calls:
            return not any(drifts(reference, calls, baseline.calls, drift or DriftRule()))
    return True


def _is_broken(reference: PortableReference, call: int) -> bool:
    return reference.evaluation(call) is None and bool(reference.why_undefined(call))


def _is_right_and_checked(reference: PortableReference, position: int, results: Sequence[Array]) -> bool:
    """Judges one observed value over all calls."""
    places = [Place(call, position) for call in range(len(results))]
    if reference.unchanged(places[0]) is not None:
        return all(_is_unchanged(reference, place, results[place.call]) for place in places)
    others = []
    for place, actual in zip(places, results, strict=True):
        evaluation = reference.evaluation(place.call)
        plain = evaluation.values[position] if evaluation else None
        agrees = plain is not None and is_same(actual, plain)
        if not agrees:
            bounds = next(reference.bounds(place))
            if not bounds.admits(actual).all():
                return False
            agrees = plain is not None and _is_next_to_plain(bounds, actual, plain)
            if not agrees and not _is_inside_first_band(reference, place, actual):
                return False
        if not (agrees and evaluation and evaluation.is_defined and _is_mostly_finite(actual)):
            others.append(place)
    # A result that agrees is known to be right, so its call counts as sharp. But a value that is ill-conditioned in
    # every call may agree only because rounding has wiped out what went into it. So some call must really be sharp.
    return _are_enough_sharp(reference, others) and reference.has_sharp_call(position)


def _are_enough_sharp(reference: PortableReference, places: Sequence[Place]) -> bool:
    """Whether two calls, and half of all, are sharp. The calls that are not among `places` are known to be."""
    count = reference.call_count
    missing = min(count, max(2, count / 2)) - (count - len(places))
    for is_sharp in (reference.is_sharp_by_bounds, reference.is_sharp):  # the second may simulate
        blunt = []
        for place in places:
            if missing <= 0:
                return True
            if is_sharp(place):
                missing -= 1
            else:
                blunt.append(place)
        places = blunt
    return missing <= 0


def _is_unchanged(reference: PortableReference, place: Place, actual: Array) -> bool:
    before = reference.unchanged(place)
    return before is not None and is_same(before, actual)


def _is_mostly_finite(actual: Array) -> bool:
    """An overflow turns many different values into the same NaN or infinity, so equal ones show little."""
    return bool(2 * np.count_nonzero(np.isfinite(actual)) >= actual.size)


def _is_next_to_plain(bounds: Interval, actual: Array, plain: Array) -> bool:
    """Whether each element whose bounds are wide is so near the plain value that every band would hold it too.

    Such an element has been through many roundings, or is what is left of larger terms. A band reaches four times as
    far as its samples, in which each of those roundings errs by at least half an eps.
    """
    is_wide = wide_elements(bounds)
    is_in_doubt = is_wide & differs(actual, plain)
    if not is_in_doubt.any():
        return True
    if not bounds.is_float:
        return False
    sizes = np.abs(plain.astype(np.float64))
    allowed = _NEAR_EPS * float_format(bounds.dtype).eps * np.maximum(sizes, np.median(sizes[is_wide]))
    allowed = np.minimum(allowed, _NEAR_SHARE_OF_WIDTH * (bounds.hi - bounds.lo))
    gaps = np.abs(actual.astype(np.float64) - plain.astype(np.float64))
    return bool(((gaps <= allowed) & np.isfinite(gaps))[is_in_doubt].all())


def _is_inside_first_band(reference: PortableReference, place: Place, actual: Array) -> bool:
    band = next(reference.bands(place), None)
    return band is None or bool(band.admits(actual).all())
