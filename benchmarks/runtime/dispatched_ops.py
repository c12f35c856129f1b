"""Takes the place of a program's own `run`, and answers with the ATen ops that Inductor would decompose or lower."""

from typing import Any

import torch
from torch._inductor import lowering

from fuzzer.targets.child.provided import build, call, to_tensor
from fuzzer.targets.frameworks.torch.runtime.decomposed import Decomposing, decompositions

ANSWER: list[object] = []


class Noting(Decomposing):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        ANSWER.append(op._schema.name)
        return super().__torch_dispatch__(op, types, args, kwargs)


def is_core(op: Any) -> bool:
    """A public, out-of-place, forward op that is not random, and that the dispatcher does not take apart itself."""
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return False
    name = op._schema.name.removeprefix("aten::")
    is_plain = not (name.startswith("_") or name.endswith("_") or "backward" in name)
    is_plain = is_plain and torch.Tag.nondeterministic_seeded not in op.tags and not op._schema.is_mutable
    is_dispatched = torch._C._dispatch_has_kernel(op.name())
    return is_plain and is_dispatched and not op.has_kernel_for_dispatch_key("CompositeImplicitAutograd")


def core_ops() -> list[str]:
    lowered = set(lowering.lowerings) - lowering.fallbacks
    return sorted({op._schema.name for op in (*lowered, *decompositions) if is_core(op)})


def run(calls: list[Any]) -> list[Any]:
    arguments = [to_tensor(*argument) for argument in calls[0]]
    with Noting():
        call(build(), *arguments)
    return []
