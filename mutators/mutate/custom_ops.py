"""Mutators that add a custom op, which a compiler cannot look into."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from mutators.generate import picks
from mutators.generate.draft import Draft, Options
from mutators.mutate.bodies import end_body, unused_body
from mutators.mutate.sites import followed_by


def with_custom_op(rng: Random, graph: Graph, options: Options) -> Graph:
    """A custom op gets some views of a value, which may overlap, and writes to most of them."""
    if not graph.dialect.has_writes:
        raise GraphError("its framework has no writes")
    return followed_by(rng, graph, options, lambda draft, x: add_custom_op(draft, x, unused_body(graph)))


def add_custom_op(draft: Draft, x: str, body: int) -> str:
    """Gives `x`, or a result of the op that has the type of `x`."""
    builder, rng, type_ = draft.builder, draft.rng, draft.type(x)
    if type_.dtype == "bool" or type_.is_python or builder.within:
        raise GraphError("this value does not fit")
    others = [name for name in draft.pool if draft.type(name).dtype == type_.dtype and not builder.by_name[name].within]
    bases = [x, *(rng.choice(others) if draft.chance(0.3) else x for _ in range(rng.choice((0, 1, 1, 2))))]
    passed = [_view_of(draft, base) for base in bases]
    written = [at for at, name in enumerate(passed) if draft.chance(0.75) and builder.memory.is_writable(name)]
    whole = x if draft.chance(0.3) or not written else None
    builder.within = (body,)
    parameters = [builder.parameter(name) for name in passed]
    returned = [_new_values(rng, builder, parameters[at], parameters) for at in written]
    if whole:
        returned.append(_new_values(rng, builder, builder.parameter(whole), parameters))
    results = [end_body(builder, "custom_op", body, [value]) for value in returned]
    builder.within = ()
    for at, result in zip(written, results, strict=False):
        builder.call("setitem", passed[at], result, index=(...,))
    return draft.op("add", results[-1], x) if whole else x


def _view_of(draft: Draft, x: str) -> str:
    for _ in range(draft.rng.choice((0, 1, 1, 1, 2))):
        shape = draft.type(x).shape
        if not shape or 0 in shape:
            break
        kind, axis = draft.rng.random(), draft.rng.randrange(len(shape))
        if kind < 0.2 and len(shape) > 1:
            x = draft.builder.call("matrix_transpose", x)
        elif kind < 0.3:
            x = draft.builder.call("reshape", x, shape=(-1,))
        elif kind < 0.45:
            x = draft.builder.call("getitem", x, index=(*[slice(None)] * axis, draft.rng.randrange(shape[axis]), ...))
        else:
            step = draft.rng.choice((None, None, 2))
            part = slice(draft.rng.randrange(shape[axis]), draft.rng.choice((None, None, -1, 3)), step)
            x = draft.builder.call("getitem", x, index=(*[slice(None)] * axis, part))
    return x


def _new_values(rng: Random, builder: Builder, parameter: str, parameters: list[str]) -> str:
    """What the op computes does not matter to the compiler. But it must show a write that is lost, or done twice."""
    other = rng.choice(parameters)
    if other == parameter or picks.chance(rng, 0.3):
        return builder.call(rng.choice(("add", "multiply")), parameter, rng.choice((2, 3)))
    if builder.type_of(other) != builder.type_of(parameter):
        other = builder.call("sum", other)
    return builder.call("subtract", parameter, other)
