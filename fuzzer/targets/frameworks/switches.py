"""What the frameworks' lists of switches share."""

from fuzzer.targets.emit.source import runtime_file


def check_name_in_libraries(name: str) -> str:
    """A Switch's check for a compiler in C++ that cannot be asked which names it knows."""
    return runtime_file(__package__, "find_name").then(f"require_in_libraries({name!r})")
