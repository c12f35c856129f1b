"""The code that a compiler generated for a graph, where the framework can give it."""

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.script import function_text
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.session import Session

MAX_CHARACTERS = 40_000


def generated_code(session: Session, graph: Graph, mode: Mode) -> str:
    """Empty if the mode has no listing, or fails before there is any code."""
    if not mode.listing:
        return ""
    listing = function_text("listing", ["compiled", "*arguments"], [mode.listing.strip()])
    running = in_place_of_run(f"{runtime_module(__package__, 'list_code')}.listed_code(calls)")
    outcome = session.run(graph, mode, addition=f"\n\n{listing}{running}")
    return outcome.calls[0][0].tobytes().decode()[:MAX_CHARACTERS].strip() if outcome.status == "ran" else ""
