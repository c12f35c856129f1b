"""How far a sum is likely to be off, in the orders that kernels really use.

Each addition rounds at the size of its partial sum. Those errors mostly add up like a random walk, but not always: a
million times 0.1, added one by one in float32, is 1% too large. So a long sum is really carried out, in several orders.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fuzzer.graph.graph import Graph
from fuzzer.graph.ops.shapes import normal_axes, reduced
from fuzzer.graph.types import Array, cast, dtype_of, float_format
from oracles.envelope.interval import Context, Interval

SUMS = ("sum", "cumulative_sum", "matmul")
# Up to here, a random walk on partial sums of the worst order also covers errors that all have one sign.
_SHORT = 128
# An order is a number of lanes, each of which adds up every so-manieth term, and a factor on the terms. A compiler may
# move a scale into or out of a sum, and whether equal terms round up or down depends on their bits.
_QUICK_ORDERS = ((1, 1.0), (16, 1.0))
_ALL_ORDERS = (*((2**power, 1.0) for power in range(7)), (1, 0.59), (1, 0.71), (1, 0.83), (8, 0.77))
_TERMS_AT_ONCE = 2**22
# A product with this many results is summed one term at a time for a block of them, which stays in the CPU's cache.
_MANY_RESULTS, _RESULTS_AT_ONCE = 2**12, 2**15

Orders = Sequence[tuple[int, float]]


def summation_error(
    context: Context, op: str, operands: Sequence[Interval], attrs: Mapping[str, Any], is_thorough: bool
) -> Array:
    """For each result of one of SUMS, on operands that are points."""
    orders, dtype = _ALL_ORDERS if is_thorough else _QUICK_ORDERS, operands[0].dtype
    if op == "matmul":
        return _of_matmul(operands[0].lo, operands[1].lo, dtype, context.accumulator("matmul", dtype), orders)
    accumulator = context.within(op, fused=False).accumulator("sum", dtype)
    if op == "sum":
        return _of_sum(operands[0].lo, attrs["axis"], attrs["keepdims"], accumulator, orders)
    return _of_scan(operands[0].lo, attrs["axis"] or 0, attrs["include_initial"], accumulator, orders)


def _random_walk(count: Any, partial_sum: Array, accumulator: str) -> Array:
    form = float_format(accumulator)
    return np.asarray(np.sqrt(count) * partial_sum * form.eps / 2 + count * form.tiny * form.eps)


def _of_sum(x: Array, axis: Any, keepdims: bool, accumulator: str, orders: Orders) -> Array:
    axes = sorted(normal_axes(axis, x.ndim))
    count, shape = math.prod(x.shape[at] for at in axes), reduced(x.shape, axis, keepdims)
    if count <= _SHORT:
        return _random_walk(count, np.abs(x).sum(tuple(axes)), accumulator).reshape(shape)
    # Any of the axes may be the innermost loop.
    layouts = (np.moveaxis(x, axes[at:] + axes[:at], range(len(axes))) for at in range(len(axes)))
    errors = [_in_orders(terms.reshape(count, -1), accumulator, orders) for terms in layouts]
    return np.asarray(np.max(errors, axis=0).reshape(shape))


def _of_scan(x: Array, axis: int, include_initial: bool, accumulator: str, orders: Orders) -> Array:
    terms = np.moveaxis(x, axis, 0)
    counts = np.arange(1, len(terms) + 1).reshape(-1, *[1] * (terms.ndim - 1))
    exact = np.cumsum(terms, axis=0, dtype=np.longdouble)
    # A scan in blocks takes the difference of two prefixes as a partial sum.
    error = _random_walk(counts, 2 * np.maximum.accumulate(np.abs(exact)), accumulator)
    for factor in {factor for _, factor in orders}:
        running = np.add.accumulate(cast(terms * factor, accumulator), axis=0).astype(np.float64) / factor
        error = np.maximum(error, np.maximum.accumulate(np.abs(running - exact)))
    error = np.insert(error, 0, 0, axis=0) if include_initial else error
    return np.moveaxis(error, 0, axis).astype(np.float64)


def _of_matmul(a: Array, b: Array, dtype: str, accumulator: str, orders: Orders) -> Array:
    count, mass = a.shape[-1], np.asarray(np.abs(a) @ np.abs(b))
    # Each product may be rounded to the dtype before it is added.
    largest_terms = np.fmin(np.sqrt(np.square(a) @ np.square(b)) + np.abs(a @ b), mass)
    of_products = float_format(dtype).eps * largest_terms
    if count <= _SHORT:
        return np.asarray(of_products + _random_walk(count, mass, accumulator))
    if min(a.ndim, b.ndim) > 1 and a.shape[-2] * b.shape[-1] >= _MANY_RESULTS:
        errors = [_term_by_term(rows, right, accumulator, orders) for rows, right in _row_blocks(a, b)]
    else:
        errors = [_in_orders(terms, accumulator, orders) for terms in _products(a, b)]
    return np.asarray(of_products + np.concatenate(errors).reshape(mass.shape))


def _products(a: Array, b: Array) -> Iterator[Array]:
    """The terms of a few results at a time, as columns, in the row-major order of the results."""
    a, b = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    batch, count = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    step = max(_TERMS_AT_ONCE // (count * b.shape[-1]), 1)
    for at in np.ndindex(batch):
        for start in range(0, a.shape[-2], step):
            yield (a[at][start : start + step].T[:, :, None] * b[at][:, None, :]).reshape(count, -1)


def _row_blocks(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    """A few rows of a matrix of `a` at a time, with the matrix of `b` that they meet, in the order of the results."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    step = max(_RESULTS_AT_ONCE // b.shape[-1], 1)
    for at in np.ndindex(batch):
        for start in range(0, a.shape[-2], step):
            yield a[at][start : start + step], b[at]


def _term_by_term(a: Array, b: Array, accumulator: str, orders: Orders) -> Array:
    """Gives what `_in_orders` does for the terms of `a @ b`, without ever holding them all."""
    count, shape, dtype = len(b), (len(a), b.shape[1]), dtype_of(accumulator).numpy
    exact = np.zeros(shape, np.longdouble) if accumulator == "float64" else a @ b
    for at in range(count if accumulator == "float64" else 0):
        exact += a[:, at, None] * b[at]
    worst, term = np.zeros(shape), np.empty(shape, dtype)
    for lanes, factor in orders:
        total, peak = np.zeros_like(exact), np.zeros(shape, dtype)
        for lane in range(lanes):
            partial_sum = np.zeros(shape, dtype)
            for at in range(lane, count, lanes):
                product = np.dot(a[:, at, None], b[at, None])
                term[...] = product if factor == 1 else product * factor
                partial_sum += term
                np.maximum(peak, np.abs(partial_sum, out=term), out=peak)
            total += partial_sum.astype(exact.dtype)
        likely = _random_walk(count, peak.astype(np.float64) / factor, accumulator)
        worst = np.maximum(worst, np.maximum(np.abs(total / factor - exact), likely))
    return worst.astype(np.float64).ravel()


def _in_orders(terms: Array, accumulator: str, orders: Orders) -> Array:
    """For each column of terms: the largest of the errors that these orders make, or are likely to make."""
    count = len(terms)
    exact = terms.sum(axis=0, dtype=np.longdouble if accumulator == "float64" else np.float64)
    worst = np.zeros(terms.shape[1])
    for lanes, factor in orders:
        padded = np.pad(cast(terms * factor, accumulator), ((0, -count % lanes), (0, 0)))
        partial_sums = np.add.accumulate(padded.reshape(-1, lanes, terms.shape[1]), axis=0)
        total = partial_sums[-1].astype(exact.dtype).sum(axis=0) / factor
        peak = np.abs(partial_sums).max(axis=(0, 1)).astype(np.float64) / factor
        worst = np.maximum(worst, np.maximum(np.abs(total - exact), _random_walk(count, peak, accumulator)))
    return worst.astype(np.float64)


def long_products(graph: Graph) -> int:
    """The number of multiplications that go into long sums. A simulation carries those out term by term."""
    total = 0
    for node in graph.ops:
        products = node.record.products(node.type, *(operand and operand.type for operand in node.operands))
        total += sum(sums * terms for sums, terms in products if terms > _SHORT)
    return total
