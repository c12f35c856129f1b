"""What a graph of portable ops may give on each of its calls, worked out in NumPy from what the ops mean."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from fuzzer.graph.calls import first_call, typed_for
from fuzzer.graph.graph import Graph
from fuzzer.graph.regions import final_gradients
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.types import Array, TensorType
from fuzzer.targets.allowances import EVERYWHERE, USUAL, Allowance
from fuzzer.targets.framework import Mode
from oracles.envelope import envelope
from oracles.envelope.interval import CAST_OUT_OF_RANGE, SIGNED_OVERFLOW, UNDEFINED, Context, Interval, hull, interval
from oracles.envelope.masks import finite_twin, masks_only
from oracles.envelope.zeros import may_send_zeros
from oracles.plain import Evaluation, evaluate_plainly
from oracles.reference import Observed, Sharpness, excused, observed_in
from oracles.resolution import BLIND, relative_errors, resolution_of, wide_elements, wide_share
from oracles.statistical import Ensemble, simulate
from oracles.statistical.summation import long_products
from oracles.verdicts import FAILED_TO_RUN, Judgement, Place

# A value is statistically wrong only if it is outside its band in each of these. All but the first are seldom needed.
TRIALS = 5
# An output is simulated if more than this share of its elements have a wide interval.
_WIDE_SHARE = 0.25
_OF_UNKNOWN_SYSTEM = (*EVERYWHERE, *USUAL)
# A backward pass keeps the samples of every value, at about a hundred bytes for each element.
_MOST_ELEMENTS_WITH_GRADIENTS = 2**23
# With this many multiplications in long sums, over all calls, a simulation takes most of a minute.
_MOST_PRODUCTS = 2**31
# Where a value has no defined result, to say so is as right as to give any number.
_OUT_OF_RANGE = re.compile(r"^OverflowError|cannot convert float \w+ to integer")


@dataclass(frozen=True)
class Permitted:
    """The envelope of one call."""

    intervals: list[Interval | None]  # in the order of Graph.observed; None for an input that must come back unchanged
    context: Context


@dataclass(frozen=True)
class Likely:
    """What one trial of the statistical reference makes of a value."""

    band: Interval
    centre: Array


class PortableReference:
    """Works out each envelope and simulation when it is first needed, and keeps it for the graph's other modes."""

    name = "NumPy"
    failure = ""
    is_native = False

    def __init__(self, graph: Graph, allowances: Sequence[Allowance] = _OF_UNKNOWN_SYSTEM) -> None:
        self.graph, self._allowances = graph, tuple(allowances)
        self.call_count, self._observed = len(graph.calls), observed_in(graph)
        self._masked_calls: set[int] = set()  # those whose gradients come from a twin without infinities
        self._sharpnesses: dict[int, list[Sharpness]] = {}  # by position, for each call
        self._typed = [typed_for(graph, call) for call in graph.calls]
        self._functional = {typed: without_writes(first_call(typed)) for typed in dict.fromkeys(self._typed)}
        self._permitted: dict[tuple[int, bool], Permitted] = {}
        self._likely: dict[tuple[int, int], list[Likely | None]] = {}
        self._kept_ensembles: dict[tuple[int, int], list[Ensemble | None]] = {}  # the latest, for the call after it
        self._evaluations: dict[int, Evaluation | None] = {}  # by call
        self._well_conditioned: set[int] = set()  # the positions that some call is known to check sharply
        self._simulates: dict[int, bool] = {}  # by call
        self._in_call: dict[tuple[Place, bool], Sharpness] = {}  # by place, and by whether bands count
        self._under_others: dict[tuple[Allowance, ...], PortableReference] = {}

    def serves(self, baseline: Mode) -> bool:
        return not baseline.contract.is_own_reference

    def why_not_worth_running(self, call: int) -> str:
        if (evaluation := self.evaluation(call)) and not evaluation.may_raise:
            return ""
        return self._why_it_may_raise(call)

    def under(self, allowances: Sequence[Allowance]) -> "PortableReference":
        """For a mode with these allowances. That is this very reference, unless a difference touches the graph."""
        different = set(allowances) ^ set(self._allowances)
        if not different or not self._has_floats:
            return self
        consulted = self.rewritten(0).context.consulted
        if not any((allowance.function, dtype) in consulted for allowance in different for dtype in allowance.dtypes):
            return self
        if (key := tuple(allowances)) not in self._under_others:
            other = self._under_others[key] = PortableReference(self.graph, allowances)
            other._evaluations, other._well_conditioned = self._evaluations, self._well_conditioned
        return self._under_others[key]

    def observed(self, call: int) -> Sequence[Observed]:
        return self._observed

    def why_undefined(self, call: int) -> str:
        return f"a precondition is broken: {self._reasons(call)}" if self.rewritten(call).context.is_broken else ""

    def excuse(self, fault: Judgement) -> Judgement | None:
        if fault.verdict in FAILED_TO_RUN and self.may_raise_reason:
            return excused(fault, self.may_raise_reason)
        if fault.verdict == "error" and _OUT_OF_RANGE.search(fault.detail):
            met = {reason for call in range(self.call_count) for reason in self.rewritten(call).context.undefined}
            if reasons := sorted(met & {CAST_OUT_OF_RANGE, SIGNED_OVERFLOW}):
                return excused(fault, ", ".join(reasons))
        return None

    def type_at(self, place: Place) -> TensorType:
        return self._typed[place.call % self.call_count].type_of(self.graph.observed[place.position])

    def unchanged(self, place: Place) -> Array | None:
        call = place.call % self.call_count
        if self._observed_names(call)[place.position]:
            return None
        return self.graph.calls[call][self.graph.observed[place.position]].array

    def expected(self, place: Place) -> None:
        return None

    def bounds(self, place: Place) -> Iterator[Interval]:
        """The envelope that allows rewrites, and then the one of the graph as it is written."""
        if rewritten := self.rewritten(place.call).intervals[place.position]:
            yield rewritten
            written = self.as_written(place)
            assert written is not None
            yield written

    def bands(self, place: Place) -> Iterator[Interval]:
        """One for each trial. An element whose bounds are narrow enough has those as its band."""
        rewritten = self.rewritten(place.call).intervals[place.position]
        if rewritten is None or self.likely(place) is None:
            return
        is_wide = wide_elements(rewritten)
        for trial in range(TRIALS):
            likely = self.likely(place, trial)
            assert likely is not None
            yield _where(is_wide, likely.band, rewritten if trial == 0 else reduce(hull, self.bounds(place)))

    def as_written(self, place: Place) -> Interval | None:
        return self._envelope(place.call % self.call_count, rewrites=False).intervals[place.position]

    def sharpness(self, place: Place, actual: Array | None = None) -> Sharpness:
        """It does not depend on `actual`, since there is no one value to compare that with.

        A generated graph has calls on edge cases, where a value may be ill-conditioned or undefined. Those do not make
        an output unchecked if at least two calls, and at least half of them, check it sharply. With a state, no call
        can stand in for another.
        """
        if place.position not in self._sharpnesses:
            places = [Place(call, place.position) for call in range(self.call_count)]
            found = [self._sharpness_in_call(one, with_bands=self.is_simulated(one.call)) for one in places]
            is_sharp = list(map(_is_sharp, found))
            if sum(is_sharp) >= max(2, self.call_count / 2) and not self.graph.states:
                found = [
                    one if sharp else Sharpness(is_edge_case=True) for one, sharp in zip(found, is_sharp, strict=True)
                ]
            self._sharpnesses[place.position] = found
        return self._sharpnesses[place.position][place.call % self.call_count]

    def has_sharp_call(self, position: int) -> bool:
        """Whether some call would show an error of 10% in this value. The cheapest evidence is tried first."""
        places = [Place(call, position) for call in range(self.call_count)]
        has_one = (
            position in self._well_conditioned
            or any(one and one.is_exact for one in map(self.evaluation, range(self.call_count)))
            or any(map(self.is_sharp_by_bounds, places))
            or any(map(self.is_sharp, places))
        )
        if has_one:
            self._well_conditioned.add(position)
        return has_one

    def is_sharp(self, place: Place) -> bool:
        """Whether this one call checks the value to better than 10%."""
        return _is_sharp(self._sharpness_in_call(place, with_bands=self.is_simulated(place.call)))

    def is_sharp_by_bounds(self, place: Place) -> bool:
        """As `is_sharp`, from the call's own envelope alone."""
        return _is_sharp(self._sharpness_in_call(place, with_bands=False))

    def evaluation(self, call: int) -> Evaluation | None:
        """One permitted result of a call, in the order of Graph.observed. None if only the envelope can say."""
        if self.graph.states:
            return None
        if call not in self._evaluations:
            graph = self._functional[self._typed[call]].graph
            self._evaluations[call] = evaluate_plainly(graph, self.graph.calls[call], self._observed_names(call))
        return self._evaluations[call]

    def rewritten(self, call: int) -> Permitted:
        return self._envelope(call % self.call_count, rewrites=True)

    def likely(self, place: Place, trial: int = 0) -> Likely | None:
        """None where the intervals are narrow enough, or the value must come back unchanged."""
        call = place.call % len(self._typed)
        if not self.is_simulated(call):
            return None
        if (call, trial) not in self._likely:
            self._likely[call, trial] = self._simulated(call, trial)
        return self._likely[call, trial][place.position]

    @cached_property
    def may_raise_reason(self) -> str | None:
        return next(filter(None, map(self._why_it_may_raise, range(self.call_count))), None)

    def _why_it_may_raise(self, call: int) -> str:
        return self._reasons(call) if self.rewritten(call).context.may_raise else ""

    def _reasons(self, call: int) -> str:
        """Why some element of this call has no defined value."""
        return ", ".join(dict.fromkeys(self.rewritten(call).context.undefined))

    def _observed_names(self, call: int) -> list[str | None]:
        """Where each observed value is in the graph without writes."""
        functional = self._functional[self._typed[call]]
        return [*functional.graph.outputs, *(functional.updated.get(node.name) for node in self.graph.inputs)]

    def _carried_into(self, call: int) -> dict[str, int]:
        """The states that begin this call as the previous call left them, with their positions among the observed."""
        inputs = [node.name for node in self.graph.inputs]
        return {name: len(self.graph.outputs) + inputs.index(name) for name in self.graph.carried_into(call)}

    def _envelope(self, call: int, *, rewrites: bool) -> Permitted:
        if (call, rewrites) not in self._permitted:
            context = Context(rewrites, self._allowances)
            graph = self._functional[self._typed[call]].graph
            carried = {}
            if positions := self._carried_into(call):
                before = self._envelope(call - 1, rewrites=rewrites)
                carried = {name: left for name, at in positions.items() if (left := before.intervals[at])}
                context.undefined += before.context.undefined
            intervals = envelope(graph, self.graph.calls[call], context, carried)
            if final_gradients(graph) and not carried and masks_only(graph, intervals):
                self._masked_calls.add(call)
                context.undefined.clear()
                of_twin = envelope(*finite_twin(graph, self.graph.calls[call]), context)
                intervals |= {node.name: of_twin[node.name] for node in graph.gradients}
            observed = [intervals[name] if name else None for name in self._observed_names(call)]
            self._permitted[call, rewrites] = Permitted(observed, context)
        return self._permitted[call, rewrites]

    def is_simulated(self, call: int) -> bool:
        """A simulation costs several envelopes. So a few cancellations, or one call on edge cases, do not get one."""
        if call not in self._simulates:
            positions = range(len(self.graph.observed))
            self._simulates[call] = self._can_simulate and any(
                self._is_wide(position, [call]) and self._is_wide(position, range(self.call_count))
                for position in positions
            )
        return self._simulates[call]

    def _is_wide(self, position: int, calls: Sequence[int]) -> bool:
        sound = [self.rewritten(call) for call in calls if not self.rewritten(call).context.is_broken]
        return wide_share([one for permitted in sound if (one := permitted.intervals[position])]) > _WIDE_SHARE

    @cached_property
    def _has_floats(self) -> bool:
        return any(node.type.dtype.is_float for node in self.graph.nodes)

    @cached_property
    def _can_simulate(self) -> bool:
        size = max(sum(node.type.size for node in typed.nodes) for typed in self._typed)
        if not self._has_floats or (self.graph.gradients and size > _MOST_ELEMENTS_WITH_GRADIENTS):
            return False
        if may_send_zeros(self.graph):  # frameworks order such derivatives in more ways than a simulation tries
            return False
        return sum(map(long_products, self._typed)) <= _MOST_PRODUCTS

    def _simulated(self, call: int, trial: int) -> list[Likely | None]:
        return [Likely(one.band, one.centre.copy()) if one else None for one in self._ensembles(call, trial)]

    def _ensembles(self, call: int, trial: int) -> list[Ensemble | None]:
        """Simulates a call, after the earlier calls that its states come from."""
        carried = {}
        if positions := self._carried_into(call):
            before = self._kept_ensembles.get((call - 1, trial)) or self._ensembles(call - 1, trial)
            carried = {name: left for name, at in positions.items() if (left := before[at])}
        names, graph = self._observed_names(call), self._functional[self._typed[call]].graph
        context = Context(True, self._allowances, exact_wholes=False)
        seed = trial + TRIALS * call if carried else trial  # its random errors must not be those of the call before
        values = simulate(graph, self.graph.calls[call], context, [name for name in names if name], seed, carried)
        if call in self._masked_calls:
            gradients = [node.name for node in graph.gradients]
            values |= simulate(*finite_twin(graph, self.graph.calls[call]), context, gradients, trial)
        ensembles = [values[name] if name else None for name in names]
        if self.graph.states:
            self._kept_ensembles = {(call, trial): ensembles}
        return ensembles

    def _sharpness_in_call(self, place: Place, *, with_bands: bool) -> Sharpness:
        if (place, with_bands) not in self._in_call:
            with np.errstate(all="ignore"):
                self._in_call[place, with_bands] = self._sharpness(place, with_bands=with_bands)
        return self._in_call[place, with_bands]

    def _sharpness(self, place: Place, *, with_bands: bool) -> Sharpness:
        permitted = self.rewritten(place.call).intervals[place.position]
        if permitted is None or not permitted.flags.size:
            return Sharpness()
        errors = relative_errors(permitted)
        if with_bands and (likely := self.likely(place)):
            by_bound, by_band = (relative_errors(each, likely.centre) for each in (permitted, likely.band))
            errors, permitted = np.minimum(by_bound, by_band), _where(by_band < by_bound, likely.band, permitted)
        resolution = resolution_of(errors, permitted)
        undefined = int((np.isnan(errors) & ((permitted.flags & UNDEFINED) != 0)).sum())
        if 2 * undefined >= errors.size:
            which = "no element has a" if undefined == errors.size else f"{undefined} of {errors.size} elements have no"
            return Sharpness(resolution, f"{which} defined value: {self._reasons(place.call)}")
        return Sharpness(resolution)


def _is_sharp(sharpness: Sharpness) -> bool:
    return not sharpness.left_out and (sharpness.resolution or 0) <= BLIND


def _where(mask: Array, chosen: Interval, other: Interval) -> Interval:
    parts = (np.where(mask, getattr(chosen, part), getattr(other, part)) for part in ("lo", "hi", "flags"))
    lo, hi, flags = parts
    return replace(interval(lo, hi, flags, chosen.dtype), members=chosen.members)
