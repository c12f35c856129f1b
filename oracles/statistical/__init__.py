"""The statistical reference: simulated rounding, for graphs whose intervals are too wide to decide anything.

An interval must assume that all errors in a sum have one sign, and so it grows many times in each layer of a network.
Here each value also carries a few samples: float64 evaluations in which every op errs at random, by as much as the
envelope allows that one op. After each sum, the interval is cut down to a multiple of the samples' deviation.

Every other op keeps its envelope rule, applied to these narrower intervals, the bands. So steps, poles, overflow, ties
and a framework's allowances mean the same in both references, and a new op needs nothing here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuzzer.graph.algebra import Calculus
from fuzzer.graph.data import Data
from fuzzer.graph.gradients import gradient
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops.record import Composite, DataMovement, Op
from fuzzer.graph.portable import meaning_of
from fuzzer.graph.rewrite.unroll import without_transforms
from fuzzer.graph.types import Array, Scalar, Shape, cast, float_format
from oracles import envelope
from oracles.envelope.arrays import clipped, every, finite_or_zero, some
from oracles.envelope.interval import Context, Interval, exactly, hull, interval
from oracles.envelope.ranges import in_range
from oracles.statistical.summation import SUMS, summation_error

SAMPLES = 8
# A band reaches this many times as far from the centre as the furthest sample.
MARGIN = 4
# A band that is this many times wider than its samples say holds a jump or a pole, which they have all missed.
_MISSED = 8
_NARROWED = ("add", "subtract", "scatter_add", *SUMS)
# Some rows of the samples have a role. The centre has no error at all, and the next is really rounded to its dtype,
# since rounding is not always random: a small term is lost beside a large one in the same way each time.
_CENTRE, _ROUNDED, _ALL_LOW, _ALL_HIGH = range(4)


@dataclass(frozen=True, eq=False)
class Ensemble:
    band: Interval
    samples: Array  # the centre, and then SAMPLES evaluations with errors, along a new first axis

    @property
    def centre(self) -> Array:
        return np.asarray(self.samples[_CENTRE])

    @property
    def shape(self) -> Shape:
        return self.band.shape

    @property
    def dtype(self) -> str:
        return self.band.dtype


def simulate(
    graph: Graph,
    call: Mapping[str, Data],
    context: Context,
    wanted: Sequence[str],
    trial: int,
    carried: Mapping[str, Ensemble] | None = None,
) -> dict[str, Ensemble]:
    """The wanted values of a graph that has no writes. Each trial has its own random errors, and the same each time."""
    graph = without_transforms(graph)
    xp = Simulation(context, np.random.default_rng(trial), is_thorough=trial > 0)
    values: dict[str, Ensemble] = {}
    last_reader = {name: node.name for node in graph.split_results().nodes for name in node.reads}
    with np.errstate(all="ignore"):
        for node in context.through(graph):
            if carried and node.name in carried:
                values[node.name] = carried[node.name]
            elif node.data is not None:
                values[node.name] = xp.constant(call.get(node.name, node.data).array, node.type.dtype)
            elif node.is_gradient:
                values[node.name] = gradient(xp.under(context.backward()), graph, node, values)
            else:
                values[node.name] = xp.apply(node.record, node.map_operands(values.__getitem__), node.attrs)
            if not graph.gradients:  # samples take much memory
                for name in {name for name in node.reads if last_reader[name] == node.name}.difference(wanted):
                    del values[name]
    return {name: values[name] for name in wanted}


class Simulation(Calculus):
    def __init__(self, context: Context, rng: np.random.Generator, *, is_thorough: bool) -> None:
        self._context, self._rng, self._is_thorough = context, rng, is_thorough
        self._intervals = envelope.IntervalAlgebra(context)

    def under(self, context: Context) -> "Simulation":
        return Simulation(context, self._rng, is_thorough=self._is_thorough)

    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Ensemble:
        data = next((arg for arg in op.data_operands(args) if isinstance(arg, Ensemble)), None)
        dtype = data.dtype if data else attrs["dtype"]
        operands = [self.constant(arg, dtype) if isinstance(arg, Scalar) else arg for arg in args]
        if op.name in SUMS and attrs.get("dtype"):
            return self.apply(op, [self.astype(data, dtype=attrs["dtype"])], {**attrs, "dtype": None})
        bands = [operand and operand.band for operand in operands]
        if isinstance(op.error, Composite):
            result = op.error.expand(self.under(self._context.within(op.name, fused=True)), *operands, **attrs)
            return replace(result, band=in_range(self._context, op.name, result.band, bands, attrs))
        band = self._intervals.apply(op, bands, attrs)
        if not band.is_float or op.family == "creation" or every(band.is_point):
            return self._drawn_from(band, band.lo)
        samples = _on_each_sample(op, operands, attrs, band.shape)
        if isinstance(op.error, DataMovement):
            return Ensemble(band, samples)
        samples = self._with_errors(samples, self._error_size(op, operands, attrs, samples[_CENTRE]), band.dtype)
        samples = clipped(samples, band.lo, band.hi)
        if op.name in _NARROWED:
            band = _narrowed(band, samples)
        return Ensemble(band, self._covering(samples, band))

    def constant(self, array: Array | Scalar, dtype: str) -> Ensemble:
        band = exactly(array, dtype)
        return self._drawn_from(band, np.asarray(array).astype(band.lo.dtype))

    def either(self, a: Ensemble, b: Ensemble | Callable[[], Ensemble]) -> Ensemble:
        """A framework makes such a choice once, and not for each element."""
        b = b() if callable(b) else b
        takes_b = [False, *self._rng.permutation(np.arange(SAMPLES) % 2 == 0)]
        band = hull(a.band, b.band)
        rows = [(b if is_b else a).samples[row] for row, is_b in enumerate(takes_b)]
        return Ensemble(band, np.stack([np.broadcast_to(row, band.shape) for row in rows]))

    def start_forward(self, node: Node) -> None:
        self._intervals.start_forward(node)

    def start_backward(self, node: Node) -> None:
        self.start_forward(node)

    def at_a_step(self, value: Ensemble) -> Ensemble:
        return self.constant(np.zeros(value.shape), value.dtype)

    def through(self, gradient: Ensemble, value: Ensemble, *, rounds: bool = False) -> Ensemble:
        band = self._intervals.through(gradient.band, value.band, rounds=rounds)
        if band.shape == gradient.shape:
            return Ensemble(band, gradient.samples)
        return Ensemble(band, np.stack([np.broadcast_to(row, band.shape) for row in gradient.samples]))

    def _error_size(self, op: Op, operands: Sequence[Any], attrs: Mapping[str, Any], centre: Array) -> Array:
        """How far this op alone may err on the centres of its operands."""
        points = [operand and interval(operand.centre, operand.centre, 0, operand.dtype) for operand in operands]
        alone = self._intervals.apply(op, points, attrs)
        size = np.maximum(alone.hi - centre, centre - alone.lo)
        if op.name in SUMS:
            size = np.fmin(size, summation_error(self._context, op.name, points, attrs, self._is_thorough))
        # The centre may happen to need no rounding where the values around it do.
        form = float_format(alone.dtype)
        return finite_or_zero(np.fmax(size, (np.abs(centre) + form.tiny) * form.eps / 2))

    def _with_errors(self, samples: Array, size: Array, dtype: str) -> Array:
        """Part of the error is common to all elements, as that of a rounded constant or a biased approximation is."""
        samples[_ROUNDED] = cast(samples[_ROUNDED], dtype)
        drawn = self._rng.uniform(-1, 1, (SAMPLES - _ROUNDED, 1 + size.size))
        common, errors = drawn[:, :1], drawn[:, 1:]
        errors[::2] += common[::2]
        errors[1::2] += common[1::2] * np.sign(samples[_CENTRE]).reshape(-1)
        errors *= size.reshape(-1)
        samples[_ROUNDED + 1 :] += errors.reshape(len(errors), *size.shape)
        return samples

    def _covering(self, samples: Array, band: Interval) -> Array:
        """The samples, with new ones for the elements where they do not stand for the band."""
        radius = band.hi / 2 - band.lo / 2
        missed = ~(radius <= _MISSED * MARGIN * _deviation(samples)) & np.isfinite(radius)
        if not some(missed):
            return samples
        centre = np.where(np.isfinite(samples[_CENTRE]), samples[_CENTRE], band.lo)
        return np.where(missed, self._drawn_from(band, centre).samples, samples)

    def _drawn_from(self, band: Interval, centre: Array) -> Ensemble:
        """Samples at the ends of the band. Equal elements cross a step together, so two samples have all at one end."""
        shape = (SAMPLES + 1, *band.shape)
        if every(band.is_point):
            return Ensemble(band, np.broadcast_to(band.lo, shape))
        is_high = self._rng.random(shape) < 0.5
        is_high[_ALL_LOW], is_high[_ALL_HIGH] = False, True
        samples = np.where(is_high, band.hi, band.lo)
        samples[_CENTRE] = centre
        return Ensemble(band, samples)


def _on_each_sample(op: Op, operands: Sequence[Ensemble | None], attrs: Mapping[str, Any], shape: Shape) -> Array:
    """The op's meaning on each row of samples, in a new array. An elementwise op takes all rows at once."""
    samples = np.empty((SAMPLES + 1, *shape))
    if op.family in ("unary", "binary", "selection"):
        aligned = [one and one.samples[:, *[None] * (len(shape) - len(one.shape))] for one in operands]
        samples[...] = meaning_of(op, aligned, attrs)
    else:
        for row in range(SAMPLES + 1):
            samples[row] = meaning_of(op, [one and one.samples[row] for one in operands], attrs)
    return samples


def _deviation(samples: Array) -> Array:
    centre = samples[_CENTRE]
    return np.asarray(np.maximum(samples.max(axis=0) - centre, centre - samples.min(axis=0)))


def _narrowed(band: Interval, samples: Array) -> Interval:
    """Samples say nothing of an element that may overflow or be NaN, so that keeps its band."""
    centre, reach = samples[_CENTRE], MARGIN * _deviation(samples)
    narrows = band.is_finite & np.isfinite(reach)
    # A result may still be rounded once more, or flushed.
    form = float_format(band.dtype)
    reach = reach + np.abs(centre) * form.eps + form.tiny
    lo, hi = np.maximum(band.lo, centre - reach), np.minimum(band.hi, centre + reach)
    return replace(band, lo=np.where(narrows, lo, band.lo), hi=np.where(narrows, hi, band.hi))
