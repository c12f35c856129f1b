"""Lets the modules that a runner imports reach the program that it is running."""

import os
from typing import Any

from fuzzer.targets.child.protocol import PROGRAM_FILE

_TARGETS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class CurrentProgram:
    """Its attributes are the program's global variables, such as `model`, `build`, `call`, `to_tensor` and `DEVICE`.

    Whatever is assigned to `ANSWER` goes back to misfuse as JSON.
    """


PROGRAM: Any = CurrentProgram()


def is_ours(file: str) -> bool:
    """Whether a frame's file is the program, or a module from one of misfuse's `runtime/` folders."""
    return file == PROGRAM_FILE or (file.startswith(_TARGETS) and os.path.basename(os.path.dirname(file)) == "runtime")
