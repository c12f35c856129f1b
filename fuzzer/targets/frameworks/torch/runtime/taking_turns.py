"""A short cut for screening: many programs take turns in one process, and each keeps its own compiler state."""

from collections import defaultdict
from typing import Any

import torch
from torch._dynamo import pgo, symbolic_convert
from torch._inductor import config

from fuzzer.targets.child.current import PROGRAM


def before_run(may_compile_twice: bool) -> None:
    """A program may run several times, since it starts again whenever its kernels have been compiled."""
    variables: dict[str, Any] = vars(PROGRAM)
    # A program that compiles once would only write to the graph caches. AOTAutograd's is off whenever this one is.
    config.fx_graph_cache = may_compile_twice
    if "use_own_caches" in variables:
        PROGRAM.use_own_caches()
    # Dynamo notes which sizes have changed under a function's file, line and name, which all programs share.
    pgo._CODE_STATE = variables.setdefault("CHANGED_SIZES", defaultdict(pgo.CodeState))
    forget_specialized_floats()
    if variables.get("RESTARTED"):
        PROGRAM.restart = restart_alone
        restart_alone()


def restart_alone() -> None:
    """A stock reset would also drop what the other programs have compiled."""
    torch._dynamo.reset_code(PROGRAM.model.__code__)
    PROGRAM.CHANGED_SIZES.clear()
    forget_specialized_floats()


def forget_specialized_floats() -> None:
    """Dynamo notes by name which floats it could not keep symbolic, and the next program's have the same names."""
    if hasattr(symbolic_convert, "TensorifyState"):
        symbolic_convert.TensorifyState.clear()
