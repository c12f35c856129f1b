"""Notes the rewrites that fired."""

import re
import sys
from typing import Any

from fuzzer.targets.child.provided import note, spy


def replaced(graph: Any, old: Any, new: Any, reason: Any = None, *_: Any, **__: Any) -> None:
    note("rewrite " + re.split(r"[^\w.]", str(reason).strip("(<'"))[0])


module = sys.modules.get("pytensor.graph.fg") or sys.modules["theano.gof.fg"]
spy(module.FunctionGraph, "replace", after=replaced)
