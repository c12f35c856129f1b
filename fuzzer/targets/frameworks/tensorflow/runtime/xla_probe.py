"""Notes the fusions and library calls in the programs that XLA wrote down (see dump_hlo.py)."""

import os
import pathlib
from collections.abc import Callable

from fuzzer.targets.child.probe import Probe
from fuzzer.targets.frameworks.xla.runtime.note_hlo import note_hlo


def start(probe: Probe) -> Callable[[], None]:
    dumps = pathlib.Path(os.environ["MISFUSE_SCRATCH"], "hlo")
    for path in dumps.glob("*"):
        path.unlink()

    def done() -> None:
        for path in dumps.glob("*after_optimizations.txt"):
            note_hlo(probe, path.read_text())

    return done
