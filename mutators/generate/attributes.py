"""Draws an op's attributes from its record: from each parameter's samples, or else by its kind."""

from collections.abc import Callable
from typing import Any

from fuzzer.errors import MisfuseError
from fuzzer.graph.ops.record import Op, Param
from fuzzer.graph.types import NUMBERS, Shape, TensorType
from mutators.generate import picks
from mutators.generate.draft import Draft

# How often an attribute whose default is None is given at all, by kind. Axes have None among their own choices.
_GIVEN_SHARE = {"axes": 1, "axis": 0.85, "dtype": 0.15}
_USUAL_GIVEN_SHARE = 0.3


def draw_attributes(draft: Draft, op: Op, x: str, **chosen: Any) -> dict[str, Any]:
    """For the op on `x`. Those in `chosen` are kept as they are."""
    type_, attrs = draft.type(x), dict(chosen)
    for param in op.attributes:
        if param.name in chosen:
            continue
        if param.kind == "dtype" and type_.dtype == "bool" and op.family in ("reduction", "scan"):
            attrs[param.name] = draft.dtype(NUMBERS)  # a total cannot be bool
        elif param.default is not None or draft.chance(_GIVEN_SHARE.get(param.kind, _USUAL_GIVEN_SHARE)):
            attrs[param.name] = _draw(draft, op, param, type_)
    return attrs


def _draw(draft: Draft, op: Op, param: Param, x: TensorType) -> Any:
    if param.samples:
        return draft.rng.choice(param.samples)
    if param.kind not in _BY_KIND:
        raise MisfuseError(f"{op.name}: the attribute {param.name} needs samples in its record, or a recipe")
    return _BY_KIND[param.kind](draft, x)


def _permutation(draft: Draft, x: TensorType) -> Shape:
    order = draft.rng.sample(range(x.rank), x.rank)
    return tuple(picks.respelled(draft.rng, at, x.rank) for at in order) if draft.chance(0.25) else tuple(order)


_BY_KIND: dict[str, Callable[[Draft, TensorType], Any]] = {
    "axis": lambda draft, x: picks.axis(draft.rng, x.rank),
    "new_axis": lambda draft, x: picks.axis(draft.rng, x.rank + 1),
    "axes": lambda draft, x: picks.axes(draft.rng, x.rank),
    "permutation": _permutation,
    "flag": lambda draft, _: draft.chance(0.35),
    "dtype": lambda draft, _: draft.dtype(),
    "index": lambda draft, x: picks.index(draft.rng, x.shape),
}
