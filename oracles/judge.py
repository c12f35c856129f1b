"""From what a mode did to a verdict. No fixed tolerance decides a finding."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import HALVES, Array, cast
from fuzzer.targets.run.outcome import Outcome
from oracles.drift import DriftRule, drifting
from oracles.envelope.interval import CAST_OUT_OF_RANGE, NONFINITE, SIGNED_OVERFLOW, UNDEFINED, Interval
from oracles.reference import TRIALS, Reference
from oracles.resolution import BLIND, UNBOUNDED, wide_elements
from oracles.verdicts import FAILED_TO_RUN, OK, REPORTED, Judgement, Place, Unchecked

Calls = Sequence[Sequence[Array]]
# Where a value has no defined result, to say so is as right as to give any number.
_OUT_OF_RANGE = re.compile(r"^OverflowError|cannot convert float \w+ to integer")


def judge(
    reference: Reference,
    outcome: Outcome,
    baseline: Outcome | None = None,
    drift: DriftRule | None = None,
    *,
    deterministic: bool = False,
) -> Judgement:
    """`baseline` is left out when `outcome` is the baseline's own. `deterministic` is what the mode promises."""
    if outcome.status in FAILED_TO_RUN and reference.may_raise_reason:
        return Judgement("undefined", f"{reference.may_raise_reason}; this mode gave {outcome.message}")
    if outcome.status == "error" and _OUT_OF_RANGE.search(outcome.message):
        reasons = [reason for reason in reference.undefined if reason in (CAST_OUT_OF_RANGE, SIGNED_OVERFLOW)]
        if reasons:
            return Judgement("undefined", f"{', '.join(reasons)}; this mode gave {outcome.message}")
    if outcome.status != "ran":
        return Judgement(outcome.status, outcome.message, outcome.signature)
    calls = outcome.calls[: len(reference.graph.calls)]
    with np.errstate(all="ignore"):
        if faults := _faults(reference, outcome.calls, deterministic):
            return min(faults, key=lambda fault: REPORTED.index(fault.verdict))
        if outcome.logged:  # users would only see it in a log, so a wrong result matters more
            return judge(reference, outcome.logged)
        theirs = baseline.calls if baseline and baseline.calls else None
        if not reference.resolutions and (undefined := _undefined(reference, calls, theirs)):
            return undefined
        drifts = _drifts(reference, calls, theirs, drift or DriftRule()) if theirs else iter(())
        return next(drifts, None) or if_nothing_is_wrong(reference)


def if_nothing_is_wrong(reference: Reference) -> Judgement:
    return _inconclusive(reference) or _ok(reference)


def _faults(reference: Reference, calls: Calls, deterministic: bool) -> list[Judgement]:
    count = len(reference.graph.calls)
    is_repeatable = not any(_unlike(a, b) for repeat in calls[count:] for a, b in zip(repeat, calls[0], strict=True))
    calls = calls[:count] if is_repeatable else calls
    for check in (type_faults, _value_faults, _statistical_faults):
        if faults := list(check(reference, calls)):
            return faults
    return [] if is_repeatable else list(_unequal_runs(reference, calls, deterministic))


def _ok(reference: Reference) -> Judgement:
    """It names any output that was not checked at all."""
    graph = reference.graph
    free = [
        name for at, name in enumerate(graph.outputs) if at not in reference.resolutions and graph.type_of(name).size
    ]
    if not free or not reference.undefined:
        return OK
    why = f"no value is defined: {', '.join(reference.undefined)}"
    unchecked = tuple(Unchecked(f"output {name}", why) for name in free)
    return Judgement("ok", f"but for {', '.join(free)}, where {why}", unchecked=unchecked)


def _inconclusive(reference: Reference) -> Judgement | None:
    position, resolution = max(reference.resolutions.items(), key=lambda entry: entry[1], default=(0, 0))
    if resolution <= BLIND:
        return None
    off = "any amount" if resolution >= UNBOUNDED else f"{resolution:.0%}"
    name = label(reference, Place(0, position))
    return Judgement("inconclusive", f"nothing is shown wrong, but most of {name} could be off by {off} unseen")


def observed(calls: Calls) -> Iterator[tuple[Place, Array]]:
    for call, arrays in enumerate(calls):
        for position, array in enumerate(arrays):
            yield Place(call, position), array


def label(reference: Reference, place: Place) -> str:
    """Such as "output v3[0, 2] in call 2"."""
    graph = reference.graph
    kind = "output" if place.position < len(graph.outputs) else "input"
    index = f"[{', '.join(map(str, place.index))}]" if place.index else ""
    name = f"{kind} {graph.observed[place.position]}{index}"
    if place.call == len(graph.calls):
        return f"{name} in the repeat of call 1"
    return f"{name} in call {place.call + 1}" if place.call else name


def type_faults(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    for place, actual in observed(calls):
        wanted = reference.node_at(place).type
        if actual.shape != wanted.shape:
            detail = f"{label(reference, place)} has shape {actual.shape}, and should have {wanted.shape}"
            yield Judgement("wrong-shape", detail, place=place)
        elif actual.dtype.name != wanted.dtype:
            detail = f"{label(reference, place)} is {actual.dtype.name}, and should be {wanted.dtype}"
            yield Judgement("wrong-dtype", detail, place=place)


def _value_faults(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    for place, actual in observed(calls):
        rewritten = reference.rewritten(place.call).intervals[place.position]
        if rewritten is None:
            yield from clobbered(reference, place, actual)
        elif (wrong := ~rewritten.admits(actual)).any():
            written = reference.as_written(place.call).intervals[place.position]
            assert written is not None
            if (wrong := wrong & ~written.admits(actual)).any():
                yield wrong_values(reference, place, actual, rewritten, wrong)


def _statistical_faults(reference: Reference, calls: Calls) -> Iterator[Judgement]:
    """For the elements whose intervals are too wide to decide. Each alarm is checked against more samples."""
    for place, actual in observed(calls):
        rewritten = reference.rewritten(place.call).intervals[place.position]
        if rewritten is None or reference.likely(place) is None:
            continue
        wrong = wide_elements(rewritten)
        for trial in range(TRIALS):
            if wrong.any() and (likely := reference.likely(place, trial)):
                wrong = wrong & ~likely.band.admits(actual)
        if wrong.any() and (band := reference.statistical_band(place)):
            # Between the bands of two trials is as likely as inside either.
            if not (wrong := wrong & (~band.admits(actual) | (rewritten.members is not None))).any():
                continue
            fault = wrong_values(reference, place, actual, band, wrong)
            yield replace(fault, detail=f"{fault.detail}, by simulated rounding", is_statistical=True)


def differs(a: Array, b: Array) -> Array:
    """The sign of zero and NaN payloads are ignored."""
    return np.asarray((a != b) & ((a == a) | (b == b)))


def clobbered(reference: Reference, place: Place, actual: Array) -> Iterator[Judgement]:
    before = reference.passed_in(place)
    if (changed := differs(before, actual)).any():
        place = _at_largest(place, changed)
        detail = f"{label(reference, place)} went from {_shown(before, place)} to {_shown(actual, place)}"
        yield Judgement("clobbered-input", f"{detail}, though the graph never writes it", place=place)


def wrong_values(reference: Reference, place: Place, actual: Array, permitted: Interval, wrong: Array) -> Judgement:
    should_overflow = np.isinf(cast(permitted.least_magnitude, permitted.dtype)) if permitted.is_float else False
    finite = wrong & ((permitted.flags & NONFINITE) == 0) & ~np.asarray(should_overflow)
    values = actual.astype(np.float64)
    distance = np.nan_to_num(np.maximum(permitted.lo - values, values - permitted.hi), nan=np.inf)
    place = _at_largest(place, np.where(finite if finite.any() else wrong, distance, -np.inf))
    detail = (
        f"{label(reference, place)} is {_shown(actual, place)}, and must be {interval_text(permitted, place.index)}"
        f" ({wrong.sum()} of {wrong.size} elements wrong)"
    )
    verdict = (
        "wrong-gradient" if reference.node_at(place).is_gradient else "wrong-value" if finite.any() else "nonfinite"
    )
    return Judgement(verdict, detail, place=place)


def _unequal_runs(reference: Reference, calls: Calls, deterministic: bool) -> Iterator[Judgement]:
    """Both runs are inside the rewrite envelope. Unless promised, they need only both be roundings of one program."""
    for position, (first, again) in enumerate(zip(calls[0], calls[-1], strict=True)):
        written = reference.as_written(0).intervals[position]
        if written is not None:
            unequal = differs(first, again) & ((written.flags & UNDEFINED) == 0)
            unequal &= deterministic | (written.admits(first) != written.admits(again))
            if unequal.any():
                place = _at_largest(Place(0, position), unequal)
                detail = (
                    f"{label(reference, place)} is {_shown(first, place)}, and {_shown(again, place)} in an equal run"
                )
                yield Judgement("nondeterministic", detail, place=place)


def closest_call(reference: Reference, outcome: Outcome) -> str:
    """The evidence for `ok`: the element that comes nearest to the edge of its interval."""
    nearest, text = -1.0, "there is no element to judge"
    for place, actual in observed(outcome.calls):
        permitted = reference.rewritten(place.call).intervals[place.position]
        if permitted is None or not actual.size:
            continue
        if (likely := reference.likely(place)) and likely.band.admits(actual).all():
            permitted = likely.band
        with np.errstate(all="ignore"):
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


def _undefined(reference: Reference, calls: Calls, baseline: Calls | None) -> Judgement | None:
    envelopes = [reference.rewritten(call) for call in range(len(calls))]
    intervals = [
        interval for one in envelopes for interval in one.intervals if interval is not None and interval.flags.size
    ]
    is_broken = all(envelope.context.is_broken for envelope in envelopes)
    if not (is_broken or (intervals and all((interval.flags & UNDEFINED).all() for interval in intervals))):
        return None
    reasons = ", ".join(dict.fromkeys(reason for one in envelopes for reason in one.context.undefined))
    reasons = f"{'a precondition is broken' if is_broken else 'no element has a defined value'}: {reasons}"
    if baseline is None:
        return Judgement("undefined", reasons)
    same = not any(_unlike(ours, baseline[at.call][at.position]) for at, ours in observed(calls))
    comparison = "agrees with" if same else "differs from"
    return Judgement("undefined", f"{reasons}; this mode {comparison} the baseline")


def _unlike(a: Array, b: Array) -> bool:
    return a.shape != b.shape or bool(differs(a, b).any())


def _drifts(reference: Reference, calls: Calls, baseline: Calls, rule: DriftRule) -> Iterator[Judgement]:
    if not rule.in_halves and any(node.type.dtype in HALVES for node in reference.graph.nodes):
        return
    for place, actual in observed(calls):
        theirs = baseline[place.call][place.position]
        if theirs.shape != actual.shape or not _unlike(actual, theirs):
            continue
        if (written := reference.as_written(place.call).intervals[place.position]) is None:
            continue
        rewritten = reference.rewritten(place.call).intervals[place.position]
        assert rewritten is not None
        # Where the baseline is wrong, the gap is its finding and not this mode's drift.
        gaps = drifting(actual, theirs, written, rule) * (written.admits(theirs) | rewritten.admits(theirs))
        if gaps.any():
            place = _at_largest(place, gaps)
            detail = (
                f"{label(reference, place)} is {_shown(actual, place)}, and {_shown(theirs, place)} in the baseline;"
                f" rounding permits {interval_text(rewritten, place.index)}"
            )
            yield Judgement("drift", detail, place=place)


def _at_largest(place: Place, scores: Array) -> Place:
    return Place(place.call, place.position, tuple(map(int, np.unravel_index(np.argmax(scores), scores.shape))))


def _shown(array: Array, place: Place) -> str:
    return str(shortest_values(np.asarray(array[place.index]))[0])
