"""What a graph with native calls may give: what its framework's baseline gives, up to simulated rounding."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain

import numpy as np

from fuzzer.graph.graph import Graph, Node, Value
from fuzzer.graph.rewrite.editing import with_native_call
from fuzzer.graph.types import FLOATS, Array, GraphError, TensorType, float_format
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.shadows import PlainRun, plain_runs, shadow_runs
from fuzzer.targets.run.session import Session
from mutators.shrink.shapes import with_leaves
from oracles.envelope.interval import UNDEFINED, Context, Interval, hull
from oracles.native.bands import band_around, left_out
from oracles.reference import Permitted, Reference
from oracles.resolution import relative_errors, resolution_of
from oracles.verdicts import Place

# The seeds of each trial's noisy runs. A value is wrong only if it is outside its band in all, so few need the last.
_TRIALS = (range(6), range(6, 22), range(22, 54))


class NativeReference(Reference):
    def __init__(self, graph: Graph, session: Session, baseline: Mode) -> None:
        self.graph, self.baseline, self._session = graph, baseline, session
        self._bands: dict[tuple[int, int], list[Interval | None]] = {}

    @cached_property
    def _plain_runs(self) -> list[PlainRun]:
        return plain_runs(self._session, self.graph, self.baseline)

    def plain(self, call: int) -> PlainRun:
        return self._plain_runs[call % len(self.graph.calls)]

    def serves(self, baseline: Mode) -> bool:
        return baseline is self.baseline

    def may_raise(self, call: int) -> bool:
        return bool(self.plain(call).refusal or self.plain(call).undefined)

    def under(self, allowances: Sequence[Allowance]) -> Reference:
        return self

    def as_written(self, call: int) -> Permitted:
        return self.rewritten(call)

    def rewritten(self, call: int) -> Permitted:
        return Permitted(self._bands_of(call, 0), Context())

    def likely(self, place: Place, trial: int = 0) -> None:
        return None

    def bands_at(self, place: Place) -> Iterator[Interval | None]:
        """Each trial's. One runs only when it is asked for."""
        return (self._bands_of(place.call, trial)[place.position] for trial in range(len(_TRIALS)))

    def statistical_band(self, place: Place) -> Interval | None:
        bands = list(filter(None, self.bands_at(place)))
        return reduce(hull, bands) if bands else None

    def node_at(self, place: Place) -> Node:
        """With the type that it has in that call, which may depend on the values."""
        node, arrays = self.graph.by_name[self.graph.observed[place.position]], self.plain(place.call).arrays
        if not arrays:
            return node
        array = arrays[place.position]
        return replace(node, results=(Value(node.name, TensorType(array.shape, array.dtype.name)),))

    def passed_in(self, place: Place) -> Array:
        return self.graph.calls[place.call % len(self.graph.calls)][self.graph.observed[place.position]].array

    def is_unchanged_input(self, place: Place) -> bool:
        if place.position < len(self.graph.outputs):
            return False
        before, after = self.passed_in(place), self.plain(place.call).arrays[place.position]
        return before.shape == after.shape and before.tobytes() == after.tobytes()

    def is_judged(self, place: Place) -> bool:
        """No framework says what an index, a comparison or a gradient is once a NaN or an infinity takes part."""
        plain, node = self.plain(place.call), self.node_at(place)
        is_forward_float = node.type.dtype in FLOATS and not node.is_gradient
        return not (plain.refusal or plain.undefined) and (is_forward_float or not plain.meets_nonfinite)

    @cached_property
    def may_raise_reason(self) -> str | None:
        refusals = (f"the baseline refuses this call: {run.refusal}" for run in self._plain_runs if run.refusal)
        unchecked = (run.unchecked for run in self._plain_runs if run.unchecked)
        return next((" ".join(reason.split())[:300] for reason in chain(refusals, unchecked)), None)

    @cached_property
    def is_accepted_by_accident(self) -> bool:
        """Kernels often return early for an empty operand, before they check the rest of their arguments."""
        if not any(node.type.size == 0 for node in self.graph.nodes if node.is_leaf):
            return False
        try:
            with_leaves(self.graph, _filled_if_empty)
        except GraphError:
            return True
        return False

    @cached_property
    def takes_a_short_cut(self) -> bool:
        """They also return early for a factor of 0 or 1, before they refuse integers that any other would scale."""
        for node in (node for node in self.graph.ops if node.dtype not in FLOATS):
            if node.native and any(map(_is_zero_or_one, node.native.atoms)):
                halved = node.native.mapped(lambda atom: 0.5 if _is_zero_or_one(atom) else atom)
                try:
                    with_native_call(self.graph, node, halved)
                except GraphError:
                    return True
        return False

    @cached_property
    def undefined(self) -> list[str]:
        reasons = (run.undefined or ("a NaN or an infinity" if run.meets_nonfinite else "") for run in self._plain_runs)
        return list(dict.fromkeys(filter(None, reasons)))

    def _bands_of(self, call: int, trial: int) -> list[Interval | None]:
        call %= len(self.graph.calls)
        if (call, trial) not in self._bands:
            runs = shadow_runs(self._session, self.graph, self.baseline, call, _TRIALS[trial])
            places = (Place(call, position) for position in range(len(self.plain(call).arrays)))
            with np.errstate(all="ignore"):
                self._bands[call, trial] = [self._band(place, runs) for place in places]
        return self._bands[call, trial]

    def _band(self, place: Place, runs: Sequence[Sequence[Array]]) -> Interval | None:
        plain = self.plain(place.call).arrays[place.position]
        if self.is_unchanged_input(place):
            return None
        if not self.is_judged(place):
            return left_out(plain)
        band = band_around(plain, [run[place.position] for run in runs])
        return replace(band, flags=band.flags | self._is_nan_from_infinity(place) * UNDEFINED)

    def is_open(self, place: Place) -> bool:
        return not self.is_judged(place) or bool((is_nan := self._is_nan_from_infinity(place)).size and is_nan.all())

    def _is_nan_from_infinity(self, place: Place) -> Array:
        """Whether inf - inf or 0 * inf arises depends on how a kernel groups its terms, and on which it skips."""
        plain = self.plain(place.call).arrays[place.position]
        if (plain != plain).any() and (runs := self._runs_without_infinities):
            others = runs[place.call % len(runs)].arrays
            if others and (other := others[place.position]).shape == plain.shape:
                return np.asarray((plain != plain) & (other == other))
        return np.zeros(plain.shape, bool)

    @cached_property
    def _runs_without_infinities(self) -> list[PlainRun]:
        with suppress(GraphError):
            if (finite := with_leaves(self.graph, _without_infinities)).digest != self.graph.digest:
                return plain_runs(self._session, finite, self.baseline)
        return []

    def _resolution_at(self, position: int) -> float | None:
        errors, eps = [], 0.0
        for call in range(len(self.graph.calls)):
            if self.plain(call).arrays and (band := self._bands_of(call, 0)[position]):
                errors.append(relative_errors(band, self.plain(call).arrays[position].astype(np.float64)))
                eps = float_format(band.dtype).eps if band.is_float else 0
        return resolution_of(errors, eps) if errors else None


def _filled_if_empty(_node: Node, array: Array) -> Array:
    return array if array.size else np.ones([size or 2 for size in array.shape], array.dtype)


def _without_infinities(_node: Node, array: Array) -> Array:
    is_infinite = np.isinf(array)
    return np.where(is_infinite, np.sign(array), array).astype(array.dtype) if is_infinite.any() else array


def _is_zero_or_one(atom: object) -> bool:
    return isinstance(atom, float) and atom in (0, 1)
