"""The graph that the rewrites made."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from fuzzer.targets.child.current import PROGRAM


def generated_code(compiled: Callable[..., Any], *arguments: Any) -> str:
    compiled(*arguments)
    [made] = inspect.getclosurevars(compiled).nonlocals["functions"].values()
    return sys.modules[PROGRAM.pt.__name__.partition(".")[0]].printing.debugprint(made, file="str")
