"""The part of a probe that reads an optimized XLA program. XLA names a fusion after the ops that it holds."""

import re

from fuzzer.targets.child.probe import Probe


def note_hlo(probe: Probe, text: str) -> None:
    calls = "\n".join(line for line in text.splitlines() if "fusion(" in line or "custom-call(" in line)
    for name, dtype in re.findall(r"%?([a-z_-]+)[.\d]* = \(?(\w+)\S* .*\b(?:fusion|custom-call)\(", calls):
        probe.note(f"fusion {name} {dtype}")
    for kind in re.findall(r'(?:custom_call_target=|"kind":)"(\w+)"', text):
        probe.note(f"library {kind}")
