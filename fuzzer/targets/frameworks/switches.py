"""What the frameworks' lists of switches share."""

from collections.abc import Iterable
from dataclasses import replace

from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Mode, Switch


def with_switches(mode: Mode, switches: Iterable[Switch]) -> Mode:
    """Leaves out a switch for something that the mode has off already."""
    return replace(mode, switches=tuple(switch for switch in switches if switch.mode.build != mode.build))


def check_name_in_libraries(name: str) -> str:
    """A Switch's check for a compiler in C++ that cannot be asked which names it knows."""
    return runtime_file(__package__, "find_name").then(f"require_in_libraries({name!r})")
