"""Notes the fusions and library calls in each executable that JAX makes."""

from typing import Any

from jax._src.interpreters import pxla

from fuzzer.targets.child.probe import Probe
from fuzzer.targets.frameworks.xla.runtime.note_hlo import note_hlo


def start(probe: Probe) -> None:
    def compiled(self: Any, executable: Any, *_: Any, **__: Any) -> None:
        for module in executable.hlo_modules():
            note_hlo(probe, module.to_string())

    probe.spy(pxla.MeshExecutable, "__init__", before=compiled)
