"""The names that --focus and `ops` take: misfuse's own, and each framework's."""

from dataclasses import dataclass
from functools import cache

from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.types import GraphError
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.native.names import is_tensor_op, no_tensor_op


@dataclass(frozen=True)
class Named:
    """What one name stands for."""

    portable: tuple[str, ...]  # the ops that are written so in some framework
    native: str = ""  # its full name as a native call
    framework: str = ""  # whose call that is


@cache
def named(name: str) -> Named:
    """Raises GraphError if it stands for nothing."""
    if name in OPS:
        return Named((name,))
    frameworks = real_frameworks()
    portable = tuple(op for op in OPS if any(framework.name_of(op) == name for framework in frameworks))
    for framework in frameworks:
        if framework.native is None:
            continue
        full = framework.native.dialect.full_name(name)
        if not full.startswith(f"{framework.native.dialect.name}."):
            continue
        if is_tensor_op(framework.native, full):
            return Named(portable, full, framework.name)
        if not portable:
            raise GraphError(no_tensor_op(framework.native, full))
    return Named(portable or (find_op(name).name,))
