"""Turns off one subsystem of the compiler, as CompilerBisector does while it searches."""

import os

from torch._inductor import compiler_bisector


def disable_subsystem(backend: str, subsystem: str) -> None:
    if subsystem not in [known.name for known in compiler_bisector.BACKENDS[backend]]:
        raise LookupError(f"CompilerBisector has no subsystem {subsystem}")
    os.environ.update(TORCH_BISECT_BACKEND=backend, TORCH_BISECT_SUBSYSTEM=subsystem, TORCH_BISECT_MAX="-1")
    compiler_bisector.get_env_val.cache_clear()
    compiler_bisector.CompilerBisector.bisection_enabled = True
