"""The part of a probe that reads an optimized XLA program. XLA names a fusion after the ops that it holds."""

import re

from fuzzer.targets.child.provided import note


def note_hlo(text: str) -> None:
    for name, dtype in re.findall(r"%?([a-z_-]+)[.\d]* = \(?(\w+)\S* .*\b(?:fusion|custom-call)\(", text):
        note(f"fusion {name} {dtype}")
    for kind in re.findall(r'(?:custom_call_target=|"kind":)"(\w+)"', text):
        note(f"library {kind}")
