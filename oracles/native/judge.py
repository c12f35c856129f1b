"""Verdicts on a graph with native calls."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuzzer.graph.types import Array
from fuzzer.targets.run.outcome import Outcome
from oracles import judge as portable
from oracles.envelope.interval import NONFINITE
from oracles.native.bands import is_close
from oracles.native.reference import NativeReference
from oracles.verdicts import FAILED_TO_RUN, OK, REPORTED, Judgement, Place

_BASELINE_IS_RIGHT = Judgement("ok", "it is the reference for native calls, and was checked only against its own runs")


def judge_native(reference: NativeReference, outcome: Outcome, *, is_baseline: bool) -> Judgement:
    if outcome.status not in (*FAILED_TO_RUN, "ran"):
        return Judgement(outcome.status, outcome.message, outcome.signature)
    if is_baseline and outcome.status == "error":
        return Judgement("undefined", f"the baseline refuses this call: {outcome.message}")
    if outcome.status == "ran":
        with np.errstate(all="ignore"):
            judgement = _of_results(reference, outcome.calls)
    else:
        judgement = Judgement(outcome.status, outcome.message, outcome.signature)
    if judgement.is_finding and (excuse := _excuse(reference)):
        return Judgement("undefined", f"{excuse}; this mode gave {judgement.detail}")
    return _BASELINE_IS_RIGHT if is_baseline and judgement is OK else judgement


def _excuse(reference: NativeReference) -> str | None:
    if reference.is_accepted_by_accident:
        return "the baseline takes this call only because an operand is empty"
    if reference.takes_a_short_cut:
        return "the baseline takes these integers only because a factor is 0 or 1"
    return reference.may_raise_reason


def _of_results(reference: NativeReference, calls: portable.Calls) -> Judgement:
    # Where a call has no one result, not even its shapes need be the same in two runs.
    defined = [
        arrays if reference.plain(call).arrays and not reference.plain(call).undefined else []
        for call, arrays in enumerate(calls)
    ]
    if faults := list(portable.type_faults(reference, defined)):
        return min(faults, key=lambda fault: REPORTED.index(fault.verdict))
    observed = list(portable.observed(defined))
    apart = [(place, actual) for place, actual in observed if not _is_plainly_right(reference, place, actual)]
    if faults := [fault for place, actual in apart for fault in _value_faults(reference, place, actual)]:
        return min(faults, key=lambda fault: REPORTED.index(fault.verdict))
    if not any(reference.is_judged(place) for place, _ in observed if place.position < len(reference.graph.outputs)):
        return Judgement(
            "undefined", reference.may_raise_reason or f"no value is defined: {', '.join(reference.undefined)}"
        )
    if apart and all(
        reference.is_open(place) for place, _ in observed if place.position < len(reference.graph.outputs)
    ):
        return Judgement("undefined", "every value is a NaN that comes from an infinity, and this mode gave others")
    return portable.if_nothing_is_wrong(reference) if apart else OK


def _is_plainly_right(reference: NativeReference, place: Place, actual: Array) -> bool:
    plain = reference.plain(place.call).arrays[place.position]
    if reference.is_unchanged_input(place):
        return not portable.differs(actual, plain).any()
    return not reference.is_judged(place) or is_close(actual, plain)


def _value_faults(reference: NativeReference, place: Place, actual: Array) -> Iterator[Judgement]:
    if reference.is_unchanged_input(place):
        yield from portable.clobbered(reference, place, actual)
        return
    if any(band is None or band.admits(actual).all() for band in reference.bands_at(place)):
        return
    band = reference.statistical_band(place)
    if band is not None and (wrong := ~band.admits(actual)).any():
        plain = reference.plain(place.call)
        # Which elements a NaN or an infinity went into is not known, so it is taken to be those that show one.
        is_nonfinite = ~np.isfinite(plain.arrays[place.position].astype(np.float64))
        is_nonfinite |= ~np.isfinite(actual.astype(np.float64)) & plain.meets_nonfinite
        fault = portable.wrong_values(
            reference, place, actual, replace(band, flags=band.flags | is_nonfinite * NONFINITE), wrong
        )
        yield replace(fault, detail=f"{fault.detail}, by the baseline on contiguous operands", is_statistical=True)
