"""Notes the fusions and library calls in the programs that XLA wrote down (see dump_hlo.py)."""

import os
import pathlib

from fuzzer.targets.frameworks.xla.runtime.note_hlo import note_hlo

dumps = pathlib.Path(os.environ["MISFUSE_SCRATCH"], "hlo")
for path in dumps.glob("*"):
    path.unlink()


def done() -> None:
    for path in dumps.glob("*after_optimizations.txt"):
        note_hlo(path.read_text())
