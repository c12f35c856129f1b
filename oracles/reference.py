"""What one graph may give, on each of its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fuzzer.graph.calls import first_call, typed_for
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.types import FLOATS, Array, float_format
from fuzzer.targets.allowances import EVERYWHERE, USUAL, Allowance
from fuzzer.targets.framework import Mode
from oracles.envelope import envelope
from oracles.envelope.interval import Context, Interval, hull
from oracles.resolution import relative_errors, resolution_of, wide_share
from oracles.statistical import simulate
from oracles.verdicts import Place

# A value is statistically wrong only if it is outside its band in each of these. All but the first are seldom needed.
TRIALS = 5
# An output is simulated if more than this share of its elements have a wide interval.
_WIDE_SHARE = 0.25
_OF_UNKNOWN_SYSTEM = (*EVERYWHERE, *USUAL)
# A backward pass keeps the samples of every value, at about a hundred bytes for each element.
_MOST_ELEMENTS_WITH_GRADIENTS = 2**23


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


class Reference:
    """Works out each envelope and simulation when it is first needed, and keeps it for the graph's other modes.

    A call's number may be one past the graph's last, for the repeat of the first that every program ends with.
    """

    def __init__(self, graph: Graph, allowances: Sequence[Allowance] = _OF_UNKNOWN_SYSTEM) -> None:
        self.graph, self._allowances = graph, tuple(allowances)
        self._typed = [typed_for(graph, call) for call in graph.calls]
        self._functional = {typed: without_writes(first_call(typed)) for typed in dict.fromkeys(self._typed)}
        self._permitted: dict[tuple[int, bool], Permitted] = {}
        self._likely: dict[tuple[int, int], list[Likely | None]] = {}
        self._under_others: dict[tuple[Allowance, ...], Reference] = {}

    def serves(self, baseline: Mode) -> bool:
        """Whether it holds for the modes of this baseline."""
        return not baseline.is_own_reference

    def may_raise(self, call: int) -> bool:
        return self.rewritten(call).context.may_raise

    def under(self, allowances: Sequence[Allowance]) -> "Reference":
        """For a mode with these allowances. That is this very reference, unless a difference touches the graph."""
        different = set(allowances) ^ set(self._allowances)
        if not different:
            return self
        consulted = self.rewritten(0).context.consulted
        if not any((allowance.function, dtype) in consulted for allowance in different for dtype in allowance.dtypes):
            return self
        if (key := tuple(allowances)) not in self._under_others:
            self._under_others[key] = Reference(self.graph, allowances)
        return self._under_others[key]

    def as_written(self, call: int) -> Permitted:
        return self._envelope(call % len(self._typed), rewrites=False)

    def rewritten(self, call: int) -> Permitted:
        return self._envelope(call % len(self._typed), rewrites=True)

    def likely(self, place: Place, trial: int = 0) -> Likely | None:
        """None where the intervals are narrow enough, or the value must come back unchanged."""
        call = place.call % len(self._typed)
        if call not in self._simulated_calls:
            return None
        if (call, trial) not in self._likely:
            self._likely[call, trial] = self._simulated(call, trial)
        return self._likely[call, trial][place.position]

    def statistical_band(self, place: Place) -> Interval | None:
        """All that any trial admits."""
        trials = (self.likely(place, trial) for trial in range(TRIALS))
        bands = [likely.band for likely in trials if likely]
        return reduce(hull, bands) if bands else None

    def node_at(self, place: Place) -> Node:
        """With the type that it has in that call."""
        return self._typed[place.call % len(self._typed)].by_name[self.graph.observed[place.position]]

    def passed_in(self, place: Place) -> Array:
        return self.graph.calls[place.call % len(self._typed)][self.graph.observed[place.position]].array

    @cached_property
    def resolutions(self) -> dict[int, float]:
        """By position, about the least relative error that would be caught, for each value that has one."""
        found = {position: self._resolution_at(position) for position in range(len(self.graph.observed))}
        return {position: resolution for position, resolution in found.items() if resolution is not None}

    @property
    def resolution(self) -> float | None:
        """That of the value which is checked least sharply."""
        return max(self.resolutions.values(), default=None)

    @cached_property
    def may_raise_reason(self) -> str | None:
        """Why a framework may raise or crash on this graph, if it may."""
        contexts = [self.rewritten(call).context for call in range(len(self.graph.calls))]
        return next((", ".join(dict.fromkeys(context.undefined)) for context in contexts if context.may_raise), None)

    @cached_property
    def undefined(self) -> list[str]:
        """Why some element has no defined value, if one has none."""
        contexts = [self.rewritten(call).context for call in range(len(self.graph.calls))]
        return list(dict.fromkeys(reason for context in contexts for reason in context.undefined))

    def _observed_names(self, call: int) -> list[str | None]:
        """Where each observed value is in the graph without writes."""
        functional = self._functional[self._typed[call]]
        return [*functional.graph.outputs, *(functional.updated.get(node.name) for node in self.graph.inputs)]

    def _envelope(self, call: int, *, rewrites: bool) -> Permitted:
        if (call, rewrites) not in self._permitted:
            context = Context(rewrites, self._allowances)
            intervals = envelope(self._functional[self._typed[call]].graph, self.graph.calls[call], context)
            observed = [intervals[name] if name else None for name in self._observed_names(call)]
            self._permitted[call, rewrites] = Permitted(observed, context)
        return self._permitted[call, rewrites]

    @cached_property
    def _simulated_calls(self) -> set[int]:
        """A simulation costs several envelopes. So a few cancellations, or one call on edge cases, do not get one."""
        size = max(sum(node.type.size for node in typed.nodes) for typed in self._typed)
        has_floats = any(node.type.dtype in FLOATS for node in self.graph.nodes)
        if not has_floats or (self.graph.gradients and size > _MOST_ELEMENTS_WITH_GRADIENTS):
            return set()
        sound = [call for call in range(len(self._typed)) if not self.rewritten(call).context.is_broken]
        calls: set[int] = set()
        for position in range(len(self.graph.observed)):
            by_call = {call: interval for call in sound if (interval := self.rewritten(call).intervals[position])}
            if wide_share(list(by_call.values())) > _WIDE_SHARE:
                calls.update(call for call, interval in by_call.items() if wide_share([interval]) > _WIDE_SHARE)
        return calls

    def _simulated(self, call: int, trial: int) -> list[Likely | None]:
        names, graph = self._observed_names(call), self._functional[self._typed[call]].graph
        context = Context(True, self._allowances, exact_wholes=False)
        values = simulate(graph, self.graph.calls[call], context, [name for name in names if name], trial)
        return [Likely(values[name].band, values[name].centre.copy()) if name else None for name in names]

    def _resolution_at(self, position: int) -> float | None:
        errors = []
        for call in range(len(self.graph.calls)):
            permitted = self.rewritten(call)
            if (interval := permitted.intervals[position]) is None:
                return None
            if permitted.context.is_broken:
                continue
            if likely := self.likely(Place(call, position)):
                by_bound, by_band = (relative_errors(each, likely.centre) for each in (interval, likely.band))
                errors.append(np.minimum(by_bound, by_band))
            else:
                errors.append(relative_errors(interval))
        dtype = self.node_at(Place(0, position)).type.dtype
        return resolution_of(errors, float_format(dtype).eps if dtype in FLOATS else 0) if errors else None
