"""The layers that fusers care about. Each takes its meaning and error from simpler ops, and lowers to the real one."""

import math
from collections.abc import Callable
from typing import Any

from fuzzer.graph.ops.record import Composite, Op, Param, Precondition, Trait, X
from fuzzer.graph.ops.reductions import MAX_PRODUCTS
from fuzzer.graph.ops.shapes import MAX_WINDOW, broadcast
from fuzzer.graph.types import FLOATS, MAX_ELEMENTS, GraphError, Shape, TensorType, check_shape

Pair = int | tuple[int, ...]
W = Param("w", "tensor")
BIAS = Param("bias", "tensor", None)
EPS = Param("eps", "number", 1e-5, samples=(1e-5, 1e-3, 0.1))
PADDING = Param("padding", "ints", 0)


def pair(value: Pair, least: int = 1) -> tuple[int, int]:
    both = (value, value) if isinstance(value, int) else value
    if len(both) != 2 or min(both) < least or max(both) >= 2**20:
        raise GraphError(f"expected an integer from {least} up, or a pair of them, not {value}")
    return both[0], both[1]


def _expect(name: str, tensor: TensorType | None, shape: Shape) -> None:
    if tensor is not None and tensor.shape != shape:
        raise GraphError(f"{name} must have shape {shape}, not {tensor.shape}")


def _need(x: TensorType, rank: int, *, or_more: bool = False) -> None:
    if x.rank < rank or (x.rank > rank and not or_more) or x.size == 0:
        raise GraphError(f"needs a non-empty tensor of rank {rank}{' or more' if or_more else ''}, not {x}")


def _all_finite(xp: Any, *operands: Any, **_: Any) -> Any:
    return xp.all(xp.stack(*(xp.all(xp.isfinite(operand)) for operand in operands if operand is not None)))


# Fused kernels reorder and skip terms freely, and no framework says which NaN or infinity comes out.
FINITE = Precondition("its operands must be finite", _all_finite)


# Windows


def _window_counts(x: Shape, kernel: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Shape:
    parts = zip(x[2:], kernel, pair(stride), pair(padding, 0), pair(dilation), strict=True)
    counts = tuple((size + 2 * pad - (width - 1) * gap - 1) // step + 1 for size, width, step, pad, gap in parts)
    if min(counts) < 1 or math.prod(kernel) > MAX_WINDOW:
        raise GraphError(f"a window of {kernel} must fit in {x[2:]} with its padding, and hold at most {MAX_WINDOW}")
    padded = [size + 2 * pad for size, pad in zip(x[2:], pair(padding, 0), strict=True)]
    # The reference holds the padded operand, and a copy of every window.
    for what, sizes in (("its windows together hold", (*kernel, *counts)), ("its padded operand holds", padded)):
        if (size := math.prod((*x[:2], *sizes))) > MAX_ELEMENTS:
            raise GraphError(f"{what} {size:,} elements, which is past the limit of {MAX_ELEMENTS:,}")
    return counts


def _windows(xp: Any, x: Any, kernel: Shape, stride: Pair, padding: Pair, dilation: Pair, fill: float) -> Any:
    """Batch, channel, place in the window, and the two axes of the result."""
    counts = _window_counts(x.shape, kernel, stride, padding, dilation)
    if any(pads := pair(padding, 0)):
        x = xp.pad(x, fill, pad_width=((0, 0), (0, 0), *((pad, pad) for pad in pads)))
    rows, columns = (
        [slice(at * gap, at * gap + (count - 1) * step + 1, step) for at in range(width)]
        for width, count, step, gap in zip(kernel, counts, pair(stride), pair(dilation), strict=True)
    )
    return xp.stack(*(xp.getitem(x, index=(..., row, column)) for row in rows for column in columns), axis=2)


def _affine(xp: Any, w: Any, columns: Any, bias: Any) -> Any:
    """The bias is one more term of the sum, since a kernel may start from it."""
    if bias is not None:
        w = xp.concat(w, xp.reshape(bias, shape=(*w.shape[:-1], 1)), axis=-1)
        columns = xp.pad(columns, 1, pad_width=((0, 0),) * (len(columns.shape) - 2) + ((0, 1), (0, 0)))
    return xp.matmul(w, columns)


def _conv_rule(x: TensorType, w: TensorType, bias: TensorType | None, groups: int, **window: Pair) -> TensorType:
    _need(x, 4)
    _need(w, 4)
    _expect("bias", bias, w.shape[:1])
    if groups < 1 or x.shape[1] != w.shape[1] * groups or w.shape[0] % groups:
        raise GraphError(f"x {x.shape} (NCHW) and w {w.shape} (OIHW) do not fit {groups} groups")
    result = TensorType((x.shape[0], w.shape[0], *_window_counts(x.shape, w.shape[2:], **window)), x.dtype)
    if result.size * math.prod(w.shape[1:]) > MAX_PRODUCTS:
        raise GraphError(f"this is past the limit of {MAX_PRODUCTS:,} multiplications in one product")
    return result


def _conv(xp: Any, x: Any, w: Any, bias: Any, groups: int, **window: Any) -> Any:
    windows = _windows(xp, x, w.shape[2:], fill=0, **window)
    columns = xp.reshape(windows, shape=(x.shape[0], groups, -1, math.prod(windows.shape[3:])))
    result = _affine(xp, xp.reshape(w, shape=(groups, w.shape[0] // groups, -1)), columns, bias)
    return xp.reshape(result, shape=(x.shape[0], w.shape[0], *windows.shape[3:]))


def _pool_rule(x: TensorType, kernel: Pair, stride: Pair | None, padding: Pair) -> TensorType:
    _need(x, 4)
    if any(2 * pad > width for pad, width in zip(pair(padding, 0), pair(kernel), strict=True)):
        raise GraphError("padding can be at most half the kernel")
    step = kernel if stride is None else stride
    return TensorType((*x.shape[:2], *_window_counts(x.shape, pair(kernel), step, padding, 1)), x.dtype)


def _pool(name: str, reduction: str, fill: float, about: str) -> Op:
    def expand(xp: Any, x: Any, kernel: Pair, stride: Pair | None, padding: Pair) -> Any:
        return getattr(xp, reduction)(_windows(xp, x, pair(kernel), stride or kernel, padding, 1, fill), axis=2)

    return _layer(
        name, (X, Param("kernel", "ints"), Param("stride", "ints", None), PADDING), _pool_rule, expand, about=about
    )


def _linear_rule(x: TensorType, w: TensorType, bias: TensorType | None) -> TensorType:
    _need(x, 1, or_more=True)
    _need(w, 2)
    _expect("w", w, (w.shape[0], x.shape[-1]))
    _expect("bias", bias, w.shape[:1])
    if x.size * w.shape[0] > MAX_PRODUCTS:
        raise GraphError(f"this is past the limit of {MAX_PRODUCTS:,} multiplications in one product")
    return TensorType((*x.shape[:-1], w.shape[0]), x.dtype)


def _linear(xp: Any, x: Any, w: Any, bias: Any) -> Any:
    columns = xp.matrix_transpose(xp.reshape(x, shape=(-1, x.shape[-1])))
    return xp.reshape(xp.matrix_transpose(_affine(xp, w, columns, bias)), shape=(*x.shape[:-1], w.shape[0]))


# Norms


def _norm_rule(axis: int, least_count: int = 1) -> Callable[..., TensorType]:
    def rule(x: TensorType, *vectors: TensorType | None, eps: float) -> TensorType:
        _need(x, 2 if axis == 1 else 1, or_more=True)
        for vector in vectors:
            _expect("each vector", vector, (x.shape[axis],))
        if not 0 < eps <= 1 or x.size < least_count * x.shape[axis]:
            raise GraphError(f"needs an eps above 0 and at most 1, and {least_count} or more values for each channel")
        return x

    return rule


def _normalised(xp: Any, x: Any, scale: Any, bias: Any, mean: Any, variance: Any, eps: float) -> Any:
    factor = xp.rsqrt(xp.add(variance, eps))
    factor = factor if scale is None else xp.multiply(factor, scale)
    # Kernels fold the mean into the bias, and then its product may overflow where the difference would not.
    x = xp.either(
        xp.multiply(xp.subtract(x, mean), factor),
        lambda: xp.subtract(xp.multiply(x, factor), xp.multiply(mean, factor)),
    )
    return x if bias is None else xp.add(x, bias)


def _per_channel(xp: Any, x: Any, *vectors: Any) -> list[Any]:
    return [xp.reshape(vector, shape=(-1, *[1] * (len(x.shape) - 2))) for vector in vectors]


def _moments(xp: Any, x: Any, axis: Any) -> list[Any]:
    return [xp.mean(x, axis=axis, keepdims=True), xp.var(x, axis=axis, keepdims=True)]


def _batch_norm_train(xp: Any, x: Any, scale: Any, bias: Any, eps: float) -> Any:
    scale, bias = _per_channel(xp, x, scale, bias)
    mean, variance = _moments(xp, x, (0, *range(2, len(x.shape))))
    return _normalised(xp, x, scale, bias, mean, variance, eps)


def _batch_norm(xp: Any, x: Any, *vectors: Any, eps: float) -> Any:
    scale, bias, mean, variance = _per_channel(xp, x, *vectors)
    return _normalised(xp, x, scale, bias, mean, variance, eps)


def _layer_norm(xp: Any, x: Any, scale: Any, bias: Any, eps: float) -> Any:
    mean, variance = _moments(xp, x, -1)
    return _normalised(xp, x, scale, bias, mean, variance, eps)


def _no_negative_variance(xp: Any, *operands: Any, **_: Any) -> Any:
    return xp.all(xp.greater_equal(operands[-1], 0))


# Losses and attention


def _cross_entropy_rule(logits: TensorType, labels: TensorType) -> TensorType:
    _need(logits, 1, or_more=True)
    if labels.shape[-1:] != logits.shape[-1:] or broadcast(logits.shape, labels.shape) != logits.shape:
        raise GraphError(f"labels {labels.shape} must broadcast to the logits {logits.shape}, with as many classes")
    return TensorType(logits.shape[:-1], logits.dtype)


def _cross_entropy(xp: Any, logits: Any, labels: Any) -> Any:
    return xp.negative(xp.sum(xp.multiply(labels, xp.log_softmax(logits)), axis=-1))


def _is_distribution(xp: Any, _logits: Any, labels: Any) -> Any:
    return xp.logical_and(xp.all(xp.greater_equal(labels, 0)), xp.all(xp.equal(xp.sum(labels, axis=-1), 1)))


def _attention_rule(q: TensorType, k: TensorType, v: TensorType, scale: float | None, causal: bool) -> TensorType:
    for one in (q, k, v):
        _need(one, max(q.rank, 2))
    _expect("k", k, (*q.shape[:-2], k.shape[-2], q.shape[-1]))
    _expect("v", v, (*k.shape[:-1], v.shape[-1]))
    if scale is not None and not 0 < scale <= 1000:
        raise GraphError("scale must be above 0, and at most 1000")
    check_shape((*q.shape[:-1], k.shape[-2]))
    return TensorType((*q.shape[:-1], v.shape[-1]), q.dtype)


def _attention_products(result: TensorType, q: TensorType, k: TensorType, _v: TensorType) -> list[tuple[int, int]]:
    keys = k.shape[-2]
    return [(math.prod(q.shape[:-1]) * keys, q.shape[-1]), (result.size, keys)]


def attention_scale(width: int, scale: float | None) -> float:
    return float(scale or width**-0.5)


def _attention(xp: Any, q: Any, k: Any, v: Any, scale: float | None, causal: bool) -> Any:
    scores = xp.multiply(xp.matmul(q, xp.matrix_transpose(k)), attention_scale(q.shape[-1], scale))
    # Masked without -inf, which would taint every row as non-finite.
    seen = xp.tril(xp.ones(shape=scores.shape[-2:], dtype="bool")) if causal else None
    scores = xp.where(seen, scores, xp.getitem(scores, index=(..., slice(1)))) if causal else scores
    weights = xp.exp(xp.subtract(scores, xp.neutral_shift(xp.max(scores, axis=-1, keepdims=True))))
    weights = xp.where(seen, weights, 0) if causal else weights
    total = xp.sum(weights, axis=-1, keepdims=True)
    # Flash kernels divide last, and then the sum may overflow where the mean would not.
    return xp.either(xp.matmul(xp.divide(weights, total), v), lambda: xp.divide(xp.matmul(weights, v), total))


def _layer(
    name: str, params: tuple[Param, ...], rule: Any, expand: Any, *preconditions: Precondition, **more: Any
) -> Op:
    return Op(
        name, "network", params, rule, None, Composite(expand, fused=True), FLOATS, preconditions=preconditions, **more
    )


def _tensors(*names: str) -> tuple[Param, ...]:
    return tuple(Param(name, "tensor") for name in names)


OPS = [
    _layer(
        "conv2d",
        (X, W, BIAS, Param("stride", "ints", 1), PADDING, Param("dilation", "ints", 1), Param("groups", "int", 1)),
        _conv_rule,
        _conv,
        # Whether a weight meets the zeros of the padding is the kernel's choice.
        Precondition("its weights must be finite", lambda xp, _x, w, *_, **__: _all_finite(xp, w)),
        traits=Trait.CROSSES_ZERO,
        products=lambda result, _x, w, _bias: [(result.size, math.prod(w.shape[1:]))],
        about="NCHW and OIHW. Stride, padding and dilation are an integer or a pair.",
    ),
    _pool("max_pool2d", "max", -math.inf, "NCHW. The stride defaults to the kernel."),
    _pool("avg_pool2d", "mean", 0, "NCHW. The stride defaults to the kernel, and an average counts the padding."),
    _layer(
        "linear",
        (X, W, BIAS),
        _linear_rule,
        _linear,
        traits=Trait.CROSSES_ZERO,
        products=lambda result, x, *_: [(result.size, x.shape[-1])],
        about="`x @ w.T + bias`",
    ),
    _layer(
        "batch_norm_train",
        (X, *_tensors("scale", "bias"), EPS),
        _norm_rule(1, 2),
        _batch_norm_train,
        FINITE,
        about="Channels on axis 1, with the batch's own mean and biased variance.",
    ),
    _layer(
        "batch_norm",
        (X, *_tensors("scale", "bias", "mean"), Param("variance", "tensor", constrained=True), EPS),
        _norm_rule(1),
        _batch_norm,
        FINITE,
        Precondition("no variance may be negative", _no_negative_variance),
        about="Channels on axis 1, with given statistics.",
    ),
    _layer(
        "layer_norm",
        (X, Param("scale", "tensor", None), BIAS, EPS),
        _norm_rule(-1),
        _layer_norm,
        FINITE,
        about="Over the last axis.",
    ),
    _layer(
        "softmax_cross_entropy",
        (Param("logits", "tensor"), Param("labels", "tensor", constrained=True)),
        _cross_entropy_rule,
        _cross_entropy,
        FINITE,
        # Fused kernels take the gradient to be softmax minus labels, which holds only then.
        Precondition("its labels must be a distribution along the last axis", _is_distribution),
        about="Over the last axis. Labels broadcast to the logits.",
    ),
    _layer(
        "attention",
        (
            *_tensors("q", "k", "v"),
            Param("scale", "number", None, samples=(1.0, 0.25, 0.1)),
            Param("causal", "flag", False),
        ),
        _attention_rule,
        _attention,
        FINITE,
        products=_attention_products,
        about="`softmax(q @ k.mT * scale) @ v`. The scale defaults to one over the root of the width.",
    ),
]
