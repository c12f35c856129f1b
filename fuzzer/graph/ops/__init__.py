"""Every op, by name. Each module of this package holds a family of them."""

from importlib.resources import files

from fuzzer.errors import suggest
from fuzzer.graph.ops import (
    activations,
    autograd,
    boundary,
    elementwise,
    indexing,
    movement,
    networks,
    reductions,
    sorting,
    strides,
    transforms,
)
from fuzzer.graph.ops.record import Op, Trait
from fuzzer.graph.types import GraphError

_MODULES = (
    *(elementwise, activations, reductions, sorting, indexing, movement, strides, networks),
    *(boundary, autograd, transforms),
)
OPS: dict[str, Op] = {op.name: op for module in _MODULES for op in module.OPS}


def find_op(name: str) -> Op:
    if name not in OPS:
        raise GraphError(f"unknown op {name!r}{_hint_for(name) or '; `misfuse ops` lists them'}")
    return OPS[name]


def ops_called(name: str) -> list[str]:
    """Those that misfuse or some framework calls so, whatever the case and the underscores."""
    plain = plain_name(name)
    own = [op for op in OPS if plain_name(op) == plain]
    lines = files(__package__).joinpath("other_names.txt").read_text(encoding="utf-8").splitlines()
    return own or next((ops for other, *ops in map(str.split, lines) if other == plain), [])


def plain_name(name: str) -> str:
    return name.rpartition(".")[2].replace("_", "").lower()


def _hint_for(name: str) -> str:
    if ops := ops_called(name):
        return f"; did you mean {' or '.join(map(repr, ops))}?"
    # A name with a word more or less is another op, as cumprod is not prod. Only a slip of the hand gets a hint.
    return suggest(name, [op for op in OPS if abs(len(op) - len(name)) <= 1 and op[0] == name[:1]], list_up_to=0)


def ops_with(trait: Trait) -> tuple[str, ...]:
    return tuple(name for name, op in OPS.items() if trait in op.traits)
