"""Notes which ops TVM fused with their neighbours."""

import re
from typing import Any

import tvm

from fuzzer.targets.child.probe import Probe


def start(probe: Probe) -> None:
    def compiling(module: Any, *_: Any, **__: Any) -> None:
        # A fused function is named after its ops, in order. Whole names would nearly all be new, so pairs are noted.
        for function in module.get_global_vars():
            prefix, *ops = re.sub(r"\d+|tir_", "", function.name_hint).split("_")
            if prefix == "fused":
                for first, second in zip(ops, ops[1:]):
                    probe.note(f"fused {first} {second}")

    probe.spy(tvm, "compile", before=compiling)
