"""Source text by which modes call the code in `runtime/` folders."""

from fuzzer.targets.emit.source import runtime_module


def probe_in(package: str, module: str = "probe") -> str:
    """Gives a mode's probe. The module's `start(probe)` may return a function to call when the program has ended."""
    return f"done = {runtime_module(package, module)}.start(probe)"


def listing_in(package: str) -> str:
    return f"return {runtime_module(package, 'listing')}.generated_code(compiled, *arguments)"


def check_name_in_libraries(name: str) -> str:
    """Gives a Switch's check for a compiler in C++ that cannot be asked which names it knows."""
    return f"{runtime_module(__package__, 'find_name')}.require_in_libraries({name!r})"
