"""A few layers of a model for inference, each with the epilogues that libraries and templates fuse into it.

The first input is the only activation. All other inputs are weights, which a mode may freeze, fold and pack.
"""

from collections.abc import Callable
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import FLOATS, Shape, TensorType, dtype_of
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options

# Kernels work on blocks of 8 to 64 features, and pad or mask what is left over.
_FEATURES = (1, 3, 8, 16, 17, 24, 32, 33, 48, 65)
_CHANNELS = (1, 2, 3, 4, 8, 9, 16, 17)


def inference_graph(rng: Random, options: Options) -> Graph:
    draft = Draft(rng, options)
    dtype = "float32" if "float32" in options.dtypes and draft.chance(0.8) else draft.dtype(FLOATS)
    if draft.chance(0.5):
        side = rng.choice((1, 3, 4, 5, 8))
        layer, shape = _convolution, [rng.randint(1, 3), rng.choice(_CHANNELS), side, rng.choice((side, side, 6))]
    else:
        rows = [rng.choice((1, 2, 3, 5, 8, 17)) for _ in range(rng.choice((1, 2)))]
        layer, shape = _dense, [*rows, rng.choice(_FEATURES)]
    x = draft.leaf(values.small_integers(rng, TensorType(tuple(shape), dtype)), constant=False)
    # A half type holds too few whole numbers for a second layer.
    for _ in range(1 if dtype_of(dtype).is_half else rng.randint(2, 4)):
        x = _block(draft, layer, x)
        if len(draft.builder.nodes) > 3 * options.max_ops:
            break
    return draft.finish()


def _weight(draft: Draft, x: str, shape: Shape) -> str:
    type_ = TensorType(shape, draft.type(x).dtype)
    kind = values.sparse_integers if type_.size > 100 else values.small_integers
    return draft.leaf(kind(draft.rng, type_), constant=False)


def _convolution(draft: Draft, x: str, width: int | None) -> str:
    """Keeps the image's size if it is given a width, which is its number of output channels."""
    rng, inputs = draft.rng, draft.type(x).shape[1]
    outputs, size = width or rng.choice(_CHANNELS), rng.choice((1, 1, 3))
    groups = rng.choice([one for one in (1, 1, 1, 2, inputs) if inputs % one == outputs % one == 0])
    stride, dilation = (1, rng.choice((1, 1, 2))) if width else (rng.choice((1, 2)), 1)
    w = _weight(draft, x, (outputs, inputs // groups, size, size))
    bias = _weight(draft, x, (outputs,)) if draft.chance(0.5) else None
    padding = size // 2 * dilation
    return draft.op("conv2d", x, w, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


def _dense(draft: Draft, x: str, width: int | None) -> str:
    shape = draft.type(x).shape
    outputs = width or draft.rng.choice(_FEATURES)
    if draft.chance(0.3):
        batch = shape[:1] if len(shape) == 3 and draft.chance(0.7) else ()
        return draft.op("matmul", x, _weight(draft, x, (*batch, shape[-1], outputs)))
    w = _weight(draft, x, (outputs, shape[-1]))
    return draft.op("linear", x, w, _weight(draft, x, (outputs,)) if draft.chance(0.5) else None)


def _block(draft: Draft, layer: Callable[[Draft, str, int | None], str], x: str) -> str:
    """Gives a layer with its epilogue. It may be joined with its own input, or with a second layer on that input."""
    width = draft.type(x).shape[_feature_axis(draft, x)]
    is_joined = draft.chance(0.55)
    y = layer(draft, x, width if is_joined else None)
    if draft.chance(0.35):
        y = _scaled(draft, y)
    if is_joined:
        other = layer(draft, x, width) if draft.chance(0.4) else x
        other = _rearranged(draft, other) if draft.chance(0.35) else other
        name = draft.rng.choice(("add", "add", "add", "subtract", "multiply"))
        y = draft.op(name, *draft.rng.sample([y, other], 2))
        if draft.chance(0.25):
            draft.op("multiply", other, 2)  # a second reader, so the sum may not be written over `other`
    if draft.chance(0.75):
        y = _activation(draft, y)
    if draft.chance(0.15):
        y = _rearranged(draft, y)
    return y


def _feature_axis(draft: Draft, x: str) -> int:
    return 1 if draft.type(x).rank == 4 else draft.type(x).rank - 1


def _scaled(draft: Draft, x: str) -> str:
    """Gives an op with a constant, which may be folded into the layer's weights if it has the right shape."""
    shape, axis = draft.type(x).shape, _feature_axis(draft, x)
    if axis == 1 and draft.chance(0.35):
        scale, bias, mean = (_weight(draft, x, (shape[1],)) for _ in range(3))
        variance = values.between(draft.rng, TensorType((shape[1],), draft.type(x).dtype), 1, 4)
        return draft.op("batch_norm", x, scale, bias, mean, draft.leaf(variance, constant=False))
    per_feature = (shape[axis], *[1] * (len(shape) - axis - 1))
    other_shape = per_feature if draft.chance(0.55) else picks.narrower(draft.rng, shape)
    other = draft.rng.choice((2, -1, 0.5)) if draft.chance(0.2) else _weight(draft, x, other_shape)
    operands = (other, x) if draft.chance(0.25) else (x, other)
    return draft.op(draft.rng.choice(("add", "add", "subtract", "multiply")), *operands)


def _rearranged(draft: Draft, x: str) -> str:
    """Gives a value that broadcasts with `x`, and that an epilogue must read at other indices."""
    shape = draft.type(x).shape
    if shape[-1] == shape[-2] and draft.chance(0.6):
        return draft.op("matrix_transpose", x)
    axis = draft.rng.randrange(len(shape))
    if draft.chance(0.4):
        return draft.op("max", x, axis=axis if len(shape) < 4 else (2, 3), keepdims=True)
    return draft.op("flip", x, axis=axis)


def _activation(draft: Draft, x: str) -> str:
    rng = draft.rng
    name = rng.choice((*("relu", "clip", "leaky_relu") * 2, "hard", "gelu", "silu", "sigmoid", "tanh"))
    if name == "clip":
        least, most = rng.choice(((0, 6), (-1, 1), (-2, 5)))
        return draft.op("clip", x, least, most)
    if name == "leaky_relu":
        return draft.op(name, x, slope=rng.choice((0.5, 0.25, 2.0, -1.0)))
    if name == "gelu":
        return draft.op(name, x, approximate=draft.chance(0.5))
    if name == "hard":  # hardsigmoid or hardswish, as they are decomposed
        gate = draft.op("clip", draft.op("add", x, 3), 0, 6)
        return draft.op("divide", draft.op("multiply", x, gate) if draft.chance(0.5) else gate, 6)
    return draft.op(name, x)
