"""Notes the rewrites that fired."""

import re
import sys
from typing import Any

from fuzzer.targets.child.probe import Probe


def start(probe: Probe) -> None:
    def replaced(graph: Any, old: Any, new: Any, reason: Any = None, *_: Any, **__: Any) -> None:
        probe.note("rewrite " + re.split(r"[^\w.]", str(reason).strip("(<'"))[0])

    module = sys.modules.get("pytensor.graph.fg") or sys.modules["theano.gof.fg"]
    probe.spy(module.FunctionGraph, "replace", after=replaced)
