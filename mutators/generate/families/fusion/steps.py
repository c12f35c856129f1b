"""The steps that a program of several kernels is grown from. Each gives a scheduler some loops to merge."""

from collections.abc import Callable

from fuzzer.graph.data import Data
from fuzzer.graph.operation import Style
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.types import GraphError, dtype_of
from mutators.generate import picks
from mutators.generate.families.fusion.program import Program
from mutators.generate.families.fusion.reads import positions

Step = Callable[[Program], object]


def pointwise(program: Program) -> str:
    return program.keep(program.combined(program.maybe_moved(program.value()), program.operand()))


def _costly(program: Program, x: str) -> str:
    """Gives a value that is too costly to compute twice, so that a compiler stores it if it has two readers."""
    if dtype_of(program.dtype).is_float and not dtype_of(program.dtype).is_half and program.chance(0.6):
        return program.draft.op(program.rng.choice(("tanh", "sigmoid")), program.combined(x, program.operand()))
    for _ in range(4):
        x = program.draft.op(program.plus, x, program.leaf(program.shape) if program.chance(0.6) else program.operand())
    return x


def _read_again(program: Program, x: str, beside: str) -> None:
    """Reads a value that was written or stored. A loop that also reads `beside` may join the loop that did so.

    Half of the time the reader is a flat loop with a nested one behind it, so that their ranges have to be aligned.
    """
    if program.chance(0.5):
        flat = program.combined(x, beside)
        program.returned.append(flat)
        program.keep(program.combined(flat, program.vector()))
    else:
        program.keep(program.combined(program.maybe_moved(x), beside if program.chance(0.5) else program.operand()))


def shared(program: Program) -> None:
    """One stored value has several readers, which go through it in different orders."""
    if program.chance(0.3):
        x = _costly(program, program.value())
    else:
        x = program.combined(program.value(), program.value() if program.chance(0.6) else program.operand())
        program.returned.append(x)
    for _ in range(program.rng.randint(1, 3)):
        read = program.moved(x) if program.chance(0.7) else x
        program.keep(program.combined(read, x if program.chance(0.15) else program.operand()))


def _reduced(program: Program, x: str, axis: int | tuple[int, ...] | None, *, keepdims: bool) -> str:
    name = picks.weighted(program.rng, {"sum": 6, "max": 2, "min": 1, "argmax": 0.7, "count_nonzero": 0.3})
    if name == "argmax" and isinstance(axis, tuple):
        name = "max"
    if name == "sum" and dtype_of(program.dtype).is_half:
        name = "max"  # a half type holds too few whole numbers
    return program.draft.as_dtype(program.draft.op(name, x, axis=axis, keepdims=keepdims), program.dtype)


def normalised(program: Program) -> None:
    """Reductions are broadcast back over their operand, as in a softmax. Their outer loops can be merged."""
    axis, x = program.axis(), program.value()
    other = program.moved(program.input()) if program.chance(0.6) else None
    for _ in range(program.rng.choice((1, 1, 2))):
        if other:
            x = program.combined(x, other)
        if program.chance(0.6):
            x = _costly(program, x)
        # Without `keepdims` the result lines up with the last axes, which is another axis if their lengths allow it.
        total = _reduced(program, x, axis, keepdims=not (len(set(program.shape)) == 1 and program.chance(0.2)))
        x = program.combined(program.moved(x) if program.chance(0.15) else x, total)
    program.keep(program.combined(x, other) if other else x)


def statistics(program: Program) -> None:
    """Several reductions of one value stand beside a pointwise use of it."""
    x = pointwise(program) if program.chance(0.7) else program.value()
    axes = program.axis() if program.chance(0.6) else picks.axes(program.rng, len(program.shape))
    for _ in range(program.rng.randint(1, 3)):
        read = program.combined(x, program.operand()) if program.chance(0.5) else program.maybe_moved(x)
        total = _reduced(program, read, axes if program.chance(0.8) else program.axis(), keepdims=True)
        if program.chance(0.3):
            program.keep(program.combined(program.value(), total))
        elif program.chance(0.3):
            program.draft.op(program.plus, total, program.leaf(program.draft.type(total).shape))


def stencil(program: Program) -> None:
    """Two shifted slices of one value are combined, and put back into a value of the whole shape."""
    draft, x, axis = program.draft, program.value(), program.axis()
    regions = _regions(program, axis)
    parts = [draft.op("getitem", x, index=region) for region in regions]
    result = program.combined(*parts)
    if program.chance(0.7):
        program.keep(draft.op("slice_update", program.value(), result, index=program.rng.choice(regions)))


def _regions(program: Program, axis: int) -> list[tuple[object, ...]]:
    """Gives two indices that select different regions of one shape."""
    shift = min(program.rng.choice((1, 1, 2, program.shape[axis] // 2)), program.shape[axis] - 1)
    pairs: list[tuple[slice | int, slice | int]] = [
        (slice(None, -shift), slice(shift, None)),
        (slice(None, -shift), slice(shift, None)),
        (slice(None, shift), slice(-shift, None)),
        (slice(None, -1, 2), slice(1, None, 2)),
        (slice(None, -shift), slice(None, shift - 1, -1)),
        (0, -1),
    ]
    return [program.along(axis, entry) for entry in program.rng.sample(program.rng.choice(pairs), 2)]


def _write(program: Program, x: str, source: str) -> None:
    builder, draft = program.draft.builder, program.draft
    if program.chance(0.4):
        target, other = _regions(program, program.axis())
        value = draft.op("getitem", source, index=other if program.chance(0.5) else target)
        if program.chance(0.5):
            builder.call("setitem", x, draft.op("multiply", value, 2), index=target)
        else:
            builder.apply(program.plus, (draft.op("getitem", x, index=target), value), {}, Style.IN_PLACE)
    elif program.chance(0.3):
        builder.call("setitem", x, _scattered(program, x, source), index=(...,))
    elif program.chance(0.3):
        builder.call("setitem", x, program.combined(source, program.operand()), index=(...,))
    else:
        value = _reduced(program, x, program.axis(), keepdims=True) if program.chance(0.3) else source
        builder.apply(program.plus, (x, value), {}, Style.IN_PLACE)


def across_a_write(program: Program) -> None:
    """A value is read at other indices before it is written, and again afterwards."""
    x = program.input() if program.chance(0.75) else pointwise(program)
    source = program.value()
    for _ in range(program.rng.choice((1, 2, 2))):
        if program.chance(0.8):
            _read_again(program, x, source)
        _write(program, x, program.value() if program.chance(0.4) else source)
    if program.chance(0.7):
        _read_again(program, x, source)


def updated_twice(program: Program) -> None:
    """An input is updated, and then gets values from other places in itself, as the state of a simulation does."""
    x, builder = program.input(), program.draft.builder
    if program.chance(0.7):
        builder.call("setitem", x, _scattered(program, x, program.value()), index=(...,))
    else:
        _write(program, x, program.value())
    result = program.keep(program.combined(x, program.moved(x)))
    if program.chance(0.6):
        program.returned.append(result)
    builder.call("setitem", x, result, index=(...,))


def _scattered(program: Program, x: str, source: str) -> str:
    draft, axis = program.draft, program.axis()
    length = program.shape[axis]
    count = length if program.chance(0.75) else program.rng.randint(1, length)
    if count == length:
        update = source if program.chance(0.4) else program.combined(source, program.operand())
    else:
        update = program.leaf(with_size(program.shape, axis, count))
    if program.chance(0.6):
        return draft.op("scatter_add", x, positions(program, (count,), length), update, axis=axis)
    distinct = draft.leaf(Data.of(program.rng.sample(range(length), count), "int64"), constant=False)
    return draft.op("scatter", x, distinct, update, axis=axis)


def scatter(program: Program) -> None:
    """A compiler turns a scatter into a write to its own copy of the operand, or to the operand itself."""
    x, source = program.value(), program.input()
    _read_again(program, _scattered(program, x, source), source if program.chance(0.7) else x)


def joined(program: Program) -> None:
    """The parts of a concatenation are computed straight into its buffer, and have other readers too."""
    draft, axis = program.draft, program.axis()
    parts = [pointwise(program) if program.chance(0.6) else program.value() for _ in range(program.rng.randint(2, 3))]
    if program.chance(0.3):
        program.keep(_reduced(program, draft.op("stack", *parts, axis=axis), axis, keepdims=False))
        return
    whole, length = draft.op("concat", *parts, axis=axis), program.shape[axis]
    # The whole and its parts then share memory, so an update of one that is done in place may reach the other.
    if program.chance(0.25):
        program.keep(_scattered(program, program.rng.choice(parts), program.input()))
    elif program.chance(0.3):
        places = positions(program, (length,), length * len(parts))
        whole = draft.op("scatter_add", whole, places, program.input(), axis=axis)
    if program.chance(0.3):
        program.returned.append(whole)
    start = program.rng.choice((1, length // 2, length))
    window = slice(start, start + length) if program.chance(0.6) else slice(None, None, len(parts))
    read = draft.op("getitem", whole, index=program.along(axis, window))
    _read_again(program, read, program.rng.choice(parts))


def library_call(program: Program) -> None:
    """A product, a convolution or a scan ends a kernel. Its epilogue may reuse its buffer."""
    draft, x, shape = program.draft, program.maybe_moved(program.value()), program.shape
    if dtype_of(program.dtype).is_half:
        raise GraphError("a half type holds too few whole numbers")
    if len(shape) == 4 and dtype_of(program.dtype).is_float:
        size = program.rng.choice((1, 3))
        x = draft.op("conv2d", x, program.leaf((shape[1], shape[1], size, size)), None, padding=size // 2)
    elif program.chance(0.65):
        x = draft.op("matmul", x, program.leaf((shape[-1], shape[-1])))
    else:
        x = draft.op("cumulative_sum", x, axis=program.axis())
    for _ in range(program.rng.randint(1, 2)):
        program.keep(program.combined(program.maybe_moved(x), program.operand()))


def contracted(program: Program) -> None:
    """A product or a broadcast is made only to be reduced again. A library may do both tile by tile."""
    draft, x = program.draft, program.maybe_moved(program.value())
    if dtype_of(program.dtype).is_half:
        raise GraphError("a half type holds too few whole numbers")
    width = program.rng.choice((2, 3, 4, 9))
    if program.chance(0.6):
        weights = program.leaf((program.shape[-1], width))
        x = draft.op("matmul", x, weights)
        if program.chance(0.3) and len(program.shape) > 1:
            x = draft.op("matrix_transpose", x)
    else:
        x = draft.op("expand_dims", x, axis=program.rng.randrange(len(program.shape) + 1))
        x = draft.op("multiply", x, program.leaf(tuple(width if size == 1 else 1 for size in draft.type(x).shape)))
    shape = draft.type(x).shape
    for _ in range(program.rng.randint(0, 2)):
        x = program.combined(x, x if program.chance(0.4) else program.leaf(picks.narrower(program.rng, shape)))
    for _ in range(program.rng.randint(1, 2)):
        _reduced(program, x, -1 if program.chance(0.4) else picks.axes(program.rng, len(shape)), keepdims=False)


def through_another_dtype(program: Program) -> None:
    """One loop then has vectors of two widths, and may hand a stored value on without loading it."""
    draft, x = program.draft, program.value()
    if program.chance(0.4):
        other = draft.op("greater", x, program.operand())
    else:
        other = draft.as_dtype(draft.op("clip", x, -50, 50), draft.dtype(("bfloat16", "float16", "int16", "float64")))
    program.returned.append(other)
    program.keep(program.combined(draft.as_dtype(other, program.dtype), program.operand()))


STEPS: dict[Step, float] = {
    pointwise: 3,
    shared: 5,
    normalised: 4,
    statistics: 3,
    stencil: 1.5,
    across_a_write: 4,
    updated_twice: 1.5,
    scatter: 2.5,
    joined: 2,
    library_call: 2,
    contracted: 1,
    through_another_dtype: 1,
}
# The steps that have a reduction or a product, for tensors that are large enough to be worth a library's call.
LARGE_STEPS: dict[Step, float] = {contracted: 6, statistics: 4, normalised: 3, library_call: 2, joined: 1, stencil: 1}
