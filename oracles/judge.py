"""From what a mode did to a verdict. No fixed tolerance decides a finding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np

from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import Array, cast
from fuzzer.targets.run.outcome import Outcome
from oracles.drift import DriftRule, drifting, may_drift
from oracles.envelope.interval import NONFINITE, UNDEFINED, Interval, hull
from oracles.reference import Reference, Sharpness, label_of, text_in
from oracles.resolution import BLIND, why_blind
from oracles.verdicts import ABORTED, EVERY_OUTPUT, OK, REPORTED, Judgement, Place, Unchecked

Calls = Sequence[Sequence[Array]]
# A detail names this many of the things that were not checked. `Judgement.unchecked` has them all.
_MOST_NAMED = 3


def judge(
    reference: Reference,
    outcome: Outcome,
    baseline: Outcome | None = None,
    drift: DriftRule | None = None,
    *,
    deterministic: bool = False,
) -> Judgement:
    """Gives the verdict on one run.

    Drift is measured from `baseline`, so leave that out when `outcome` is the baseline's own. `deterministic` says
    whether the mode promises equal bits in equal runs.
    """
    with np.errstate(all="ignore"):
        if outcome.status != "ran":
            failure = Judgement(outcome.status, outcome.message, outcome.signature)
            return (reference.excuse(failure) or failure) if failure.is_finding else failure
        if reference.failure:
            return Judgement(ABORTED, reference.failure)
        if faults := _faults(reference, outcome.calls, deterministic):
            fault = min(faults, key=lambda fault: REPORTED.index(fault.verdict))
            return reference.excuse(fault) or fault
        if outcome.logged:  # users would only see it in a log, so a wrong result matters more
            return judge(reference, outcome.logged)
        calls = outcome.calls[: reference.call_count]
        judgement = if_nothing_is_wrong(reference, calls)
        if not (baseline and baseline.calls):
            return judgement
        if judgement.verdict == "undefined":
            return _with_comparison(judgement, calls, baseline.calls)
        drifted = next(drifts(reference, calls, baseline.calls, drift or DriftRule()), None)
        return replace(drifted, unchecked=judgement.unchecked) if drifted else judgement


def if_nothing_is_wrong(reference: Reference, calls: Calls | None = None) -> Judgement:
    """The verdict on results that show no fault. It depends on how much of them could be checked."""
    blind, left_out, edge_cases, is_any_judged = [], [], [], False
    for call in range(reference.call_count):
        why = reference.why_undefined(call)
        if calls is not None and call >= len(calls):
            why = "the call did not run"
        if why:
            left_out.append(Unchecked(label_of(EVERY_OUTPUT, Place(call, 0), reference.call_count), why))
            continue
        for place, sharpness in _sharpnesses(reference, call, calls):
            if sharpness.resolution is not None and sharpness.resolution > BLIND:
                blind.append(Unchecked(label(reference, place), sharpness.left_out or why_blind(sharpness.resolution)))
            elif sharpness.left_out:
                left_out.append(Unchecked(label(reference, place), sharpness.left_out))
            elif sharpness.is_edge_case:
                edge_cases.append(label(reference, place))
            is_any_judged |= sharpness.resolution is not None or not sharpness.left_out
    if blind:
        detail = f"nothing is shown wrong, but this was not checked: {_listed([*blind, *left_out])}"
        return Judgement("inconclusive", detail, unchecked=(*blind, *left_out))
    if not left_out and edge_cases:
        return Judgement("ok", f"checked on the other calls, but ill-conditioned or undefined: {_listed(edge_cases)}")
    if not left_out:
        return OK
    if not is_any_judged:
        return Judgement("undefined", "; ".join(dict.fromkeys(one.why for one in left_out)), unchecked=tuple(left_out))
    return Judgement("ok", f"but for {_listed(left_out)}", unchecked=tuple(left_out))


def _sharpnesses(reference: Reference, call: int, calls: Calls | None) -> Iterator[tuple[Place, Sharpness]]:
    for position in range(len(reference.observed(call))):
        place = Place(call, position)
        if reference.unchanged(place) is None:
            yield place, reference.sharpness(place, None if calls is None else calls[call][position])


def _listed(unchecked: Sequence[object]) -> str:
    text = "; ".join(map(str, unchecked[:_MOST_NAMED]))
    return f"{text}; and {len(unchecked) - _MOST_NAMED} more" if len(unchecked) > _MOST_NAMED else text


def resolution(reference: Reference, outcome: Outcome | None = None) -> float | None:
    """About the least relative error that would not have passed, for the value that was checked least sharply.

    Without an outcome, it is the figure for any result that the graph may give.
    """
    calls = outcome and outcome.calls[: reference.call_count]
    if reference.failure or (calls is not None and (not calls or any(type_faults(reference, calls)))):
        return None
    count = reference.call_count if calls is None else len(calls)
    with np.errstate(all="ignore"):
        defined = [call for call in range(count) if not reference.why_undefined(call)]
        found = [sharpness.resolution for call in defined for _, sharpness in _sharpnesses(reference, call, calls)]
    return max((one for one in found if one is not None), default=None)


def _faults(reference: Reference, calls: Calls, deterministic: bool) -> list[Judgement]:
    count = reference.call_count
    is_repeatable = all(are_equal(repeat, calls[0]) for repeat in calls[count:])
    calls = calls[:count] if is_repeatable else calls
    for check in (type_faults, _other_texts, _outside_bounds, _outside_bands):
        if faults := list(check(reference, calls)):
            return faults
    return [] if is_repeatable else list(_unequal_runs(reference, calls, deterministic))


def _judged(reference: Reference, calls: Calls) -> Iterator[tuple[Place, Array]]:
    """Each value that came back, but for those of calls that have no one result."""
    for call, arrays in enumerate(calls):
        for position, array in enumerate(arrays[: len(reference.observed(call))]):
            if reference.type_at(Place(call, position)) is not None:
                yield Place(call, position), array


def label(reference: Reference, place: Place) -> str:
    observed = reference.observed(place.call)[place.position]
    return label_of(observed.name, place, reference.call_count) + observed.when


def type_faults(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    for call, arrays in enumerate(calls):
        if len(arrays) != (count := len(reference.observed(call))) and not reference.why_undefined(call):
            yield Judgement("wrong-shape", f"call {call + 1} gives {len(arrays)} values, and should give {count}")
    for place, actual in _judged(reference, calls):
        wanted = reference.type_at(place)
        assert wanted is not None
        if actual.shape != wanted.shape:
            detail = f"{label(reference, place)} has shape {actual.shape}, and should have {wanted.shape}"
            yield Judgement("wrong-shape", detail, place=place)
        elif actual.dtype != wanted.dtype.numpy and actual.dtype.name != wanted.dtype:
            detail = f"{label(reference, place)} is {actual.dtype.name}, and should be {wanted.dtype}"
            yield Judgement("wrong-dtype", detail, place=place)


def _other_texts(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    """The last values of a call come first, since a wrong object often explains a wrong output."""
    for call, arrays in enumerate(calls):
        for position, observed in reversed(list(enumerate(reference.observed(call)))):
            place = Place(call, position)
            expected = reference.expected(place) if observed.is_text else None
            if expected is not None and not is_same(arrays[position], expected):
                actual, right = _without_empty_attributes(text_in(arrays[position]), text_in(expected))
                detail = f"{label(reference, place)} is {actual}, but {reference.name} gives {right}"
                yield Judgement("wrong-value", detail, place=place)


def _without_empty_attributes(*texts: str) -> tuple[str, ...]:
    """Many objects are compared as `(object, vars(object))`. If neither side has an attribute, `{}` only confuses."""
    if all(text.startswith("(") and text.endswith(", {})") for text in texts):
        return tuple(text[1:].removesuffix(", {})") for text in texts)
    return texts


def _outside_all(intervals: Iterable[Interval], actual: Array) -> tuple[Array, list[Interval]]:
    """The elements that no interval admits, and the intervals that it took to tell. Later ones cost more."""
    wrong, tried = np.zeros(actual.shape, bool), list[Interval]()
    for permitted in intervals:
        wrong = ~permitted.admits(actual) & (wrong if tried else True)
        tried.append(permitted)
        if not wrong.any():
            break
    return wrong, tried


def _outside_bounds(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    for place, actual in _judged(reference, calls):
        if (before := reference.unchanged(place)) is not None:
            yield from _clobbered(reference, place, before, actual)
            continue
        wrong, bounds = _outside_all(reference.bounds(place), actual)
        if wrong.any():
            yield _wrong_values(reference, place, actual, bounds[0], wrong)


def _outside_bands(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    """Bands are costly, so this skips what could not outrank a fault that it has found."""
    has_wrong_gradient = False
    for _, values in groupby(_judged(reference, calls), key=lambda value: value[0].call):
        is_forward_right = True
        for place, actual in sorted(values, key=lambda value: _is_gradient(reference, value[0])):
            # If a forward value is wrong by a NaN or an infinity, the gradients of that call only follow from it.
            if _is_gradient(reference, place) and (has_wrong_gradient or not is_forward_right):
                break
            if fault := _outside_band(reference, place, actual):
                yield fault
                if fault.verdict == "wrong-value":
                    return
                has_wrong_gradient |= fault.verdict == "wrong-gradient"
                is_forward_right = False


def _outside_band(reference: Reference, place: Place, actual: Array) -> Judgement | None:
    if reference.unchanged(place) is not None or _is_as_expected(reference, place, actual):
        return None
    wrong, bands = _outside_all(reference.bands(place), actual)
    if not wrong.any():
        return None
    band = reduce(hull, bands)
    # A value between the bands of two trials is as likely as one inside either. An index between two is not.
    if not any(one.members for one in (*bands, *reference.bounds(place))):
        wrong = wrong & ~band.admits(actual)
    if not wrong.any():
        return None
    fault = _wrong_values(reference, place, actual, band, wrong)
    remark = ", by simulated rounding" if reference.expected(place) is None else ""
    return replace(fault, detail=fault.detail + remark, is_statistical=True)


def _is_gradient(reference: Reference, place: Place) -> bool:
    return reference.observed(place.call)[place.position].kind == "gradient"


def _is_as_expected(reference: Reference, place: Place, actual: Array) -> bool:
    expected = reference.expected(place)
    return expected is not None and not differs(expected, actual).any()


def permitted_at(reference: Reference, place: Place, *, is_statistical: bool) -> Interval | None:
    """What a value that failed was held to. None for an input that must come back unchanged."""
    if reference.unchanged(place) is not None:
        return None
    with np.errstate(all="ignore"):
        if not is_statistical and (bound := next(reference.bounds(place), None)):
            return bound
        bands = list(reference.bands(place))
        return reduce(hull, bands) if bands else None


def differs(a: Array, b: Array) -> Array:
    """Where two arrays differ. The sign of zero and NaN payloads are ignored."""
    return np.asarray((a != b) & ((a == a) | (b == b)))


def is_same(a: Array, b: Array) -> bool:
    """Whether two arrays have one shape and do not differ. Equal bytes are the usual case, and the quickest to tell."""
    if a.shape != b.shape:
        return False
    return (a.dtype == b.dtype and a.tobytes() == b.tobytes()) or not differs(a, b).any()


def are_equal(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(is_same(a, b) for a, b in pairs)


def _clobbered(reference: Reference, place: Place, before: Array, actual: Array) -> Iterator[Judgement]:
    if (changed := differs(before, actual)).any():
        place = _at_largest(place, changed)
        detail = f"{label(reference, place)} went from {_shown(before, place)} to {_shown(actual, place)}"
        cause = (
            "the graph never writes it" if reference.expected(place) is None else f"{reference.name} leaves it alone"
        )
        yield Judgement("clobbered-input", f"{detail}, though {cause}", place=place)


def _wrong_values(reference: Reference, place: Place, actual: Array, permitted: Interval, wrong: Array) -> Judgement:
    values, expected = actual.astype(np.float64), reference.expected(place)
    is_nonfinite = (permitted.flags & NONFINITE) != 0
    if expected is not None:
        # A run shows that a NaN or an infinity took part, but not in which elements. They are those that have one.
        is_nonfinite &= ~np.isfinite(values) | ~np.isfinite(expected.astype(np.float64))
    should_overflow = np.isinf(cast(permitted.least_magnitude, permitted.dtype)) if permitted.is_float else False
    finite = wrong & ~is_nonfinite & ~np.asarray(should_overflow)
    distance = np.nan_to_num(np.maximum(permitted.lo - values, values - permitted.hi), nan=np.inf)
    place = _at_largest(place, np.where(finite if finite.any() else wrong, distance, -np.inf))
    right = interval_text(permitted, place.index)
    if expected is None:
        demand = f"and must be {right}"
    elif right == _shown(expected, place):
        demand = f"but {reference.name} gives {right}"
    else:
        demand = f"but {reference.name} gives {_shown(expected, place)}, and rounding permits {right}"
    count = f"{wrong.sum()} of {wrong.size} elements wrong"
    detail = f"{label(reference, place)} is {_shown(actual, place)}, {demand} ({count})"
    if _is_gradient(reference, place):
        return Judgement("wrong-gradient", detail, place=place)
    return Judgement("wrong-value" if finite.any() else "nonfinite", detail, place=place)


def _unequal_runs(reference: Reference, calls: Calls, deterministic: bool) -> Iterator[Judgement]:
    """Both runs are within rounding. Unless equal bits are promised, they need only be roundings of one program."""
    for place, first in _judged(reference, calls[:1]):
        again, written = calls[-1][place.position], reference.as_written(place)
        if written is None:
            continue
        unequal = differs(first, again) & ((written.flags & UNDEFINED) == 0)
        unequal &= deterministic | (written.admits(first) != written.admits(again))
        if unequal.any():
            at = _at_largest(place, unequal)
            detail = f"{label(reference, at)} is {_shown(first, at)}, and {_shown(again, at)} in an equal run"
            yield Judgement("nondeterministic", detail, place=at)


def closest_call(reference: Reference, outcome: Outcome) -> str:
    """The evidence for `ok`: the element that comes nearest to the edge of its interval."""
    nearest, text = -1.0, "there is no element to judge"
    for place, actual in _judged(reference, outcome.calls):
        if reference.unchanged(place) is not None or not actual.size:
            continue
        with np.errstate(all="ignore"):
            permitted = next(reference.bounds(place), None)
            if (band := next(reference.bands(place), None)) and (permitted is None or band.admits(actual).all()):
                permitted = band
            assert permitted is not None
            middle, reach = permitted.lo / 2 + permitted.hi / 2, permitted.hi / 2 - permitted.lo / 2
            shares = np.nan_to_num(np.abs(actual.astype(np.float64) - middle) / reach, nan=0, posinf=0)
        shares = np.where(permitted.flags & UNDEFINED, -1, shares)
        if shares.max() > nearest:
            nearest, place = shares.max(), _at_largest(place, shares)
            text = (
                f"every element is within rounding; the worst, {label(reference, place)}, is {_shown(actual, place)}"
                f" and may be {interval_text(permitted, place.index)}"
            )
    return text


def interval_text(permitted: Interval, index: tuple[int, ...]) -> str:
    if permitted.is_float and permitted.only_nan[index]:
        return "nan"
    ends = cast([permitted.lo[index], permitted.hi[index]], permitted.dtype)
    lo, hi = shortest_values(ends)
    text = str(lo) if lo == hi else f"from {lo} to {hi}"
    if permitted.may_nan[index]:
        return f"{text} or nan"
    return f"{text} and tie for the extreme" if permitted.members and lo != hi else text


def _with_comparison(undefined: Judgement, calls: Calls, baseline: Calls) -> Judgement:
    agrees = all(are_equal(ours, theirs) for ours, theirs in zip(calls, baseline, strict=False))
    comparison = "agrees with" if agrees else "differs from"
    return replace(undefined, detail=f"{undefined.detail}; this mode {comparison} the baseline")


def drifts(reference: Reference, calls: Calls, baseline: Calls, rule: DriftRule) -> Iterator[Judgement]:
    if rule.is_off:
        return
    for place, actual in _judged(reference, calls):
        theirs = baseline[place.call][place.position]
        if theirs.shape != actual.shape or is_same(actual, theirs) or not may_drift(actual, theirs, rule):
            continue
        if (written := reference.as_written(place)) is None:
            continue
        rewritten = next(reference.bounds(place), written)
        # Where the baseline is wrong, the gap is its finding and not this mode's drift.
        gaps = drifting(actual, theirs, written, rule) * (written.admits(theirs) | rewritten.admits(theirs))
        if gaps.any():
            place = _at_largest(place, gaps)
            permitted = permitted_at(reference, place, is_statistical=False)
            assert permitted is not None
            detail = (
                f"{label(reference, place)} is {_shown(actual, place)}, and {_shown(theirs, place)} in the baseline;"
                f" rounding permits {interval_text(permitted, place.index)}"
            )
            yield Judgement("drift", detail, place=place)


def _at_largest(place: Place, scores: Array) -> Place:
    return Place(place.call, place.position, tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape))))


def _shown(array: Array, place: Place) -> str:
    return str(shortest_values(np.asarray(array[place.index]))[0])
