"""Notes the fusions and library calls in each executable that JAX makes."""

from typing import Any

from jax._src.interpreters import pxla

from fuzzer.targets.child.provided import spy
from fuzzer.targets.frameworks.xla.runtime.note_hlo import note_hlo


def compiled(self: Any, executable: Any, *_: Any, **__: Any) -> None:
    for module in executable.hlo_modules():
        note_hlo(module.to_string())


spy(pxla.MeshExecutable, "__init__", before=compiled)
