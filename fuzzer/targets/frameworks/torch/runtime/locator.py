"""Finds the lines of the program that Dynamo, AOTAutograd or Inductor is working on. It imports none of them."""

import re
from typing import Any

# What each class, or a subclass, holds that leads to FX nodes.
LINKS = {"Match": "nodes", "IRNode": "origins", "FusedSchedulerNode": "snodes", "BaseSchedulerNode": "node"}


def lines_of(value: Any) -> set[int]:
    classes = [base.__name__ for base in type(value).__mro__]
    if "InstructionTranslator" in classes:
        return {value.lineno}
    if "Node" in classes:
        return set(map(int, re.findall(r'program>", line (\d+)', value.meta.get("stack_trace") or "")))
    for name, link in LINKS.items():
        if name in classes:
            linked = getattr(value, link)
            return lines_of(linked) if link == "node" else set().union(*map(lines_of, linked))
    return set()


def program_lines(frame: Any) -> set[int]:
    for name in ("match", "n", "node", "self"):
        if name in frame.f_code.co_varnames and (lines := lines_of(frame.f_locals.get(name))):
            return lines
    return set()
