"""Has a framework run its baseline again, plainly or with noise. The reference for native calls is made from these."""

from dataclasses import dataclass

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session

_PLAIN_RUNS = runtime_file(__package__, "plain_runs").text


@dataclass(frozen=True)
class PlainRun:
    arrays: list[Array]  # what Graph.observed names
    refusal: str = ""  # the error, if the framework does not take this call
    undefined: str = ""  # why the call has no one right result, if it has none
    unchecked: str = (
        ""  # a condition that the call breaks, and that the baseline does not check. Then it may raise too.
    )
    meets_nonfinite: bool = False  # whether any op saw a NaN or an infinity


def _run(session: Session, graph: Graph, baseline: Mode, ending: str) -> Outcome:
    assert session.framework.native is not None
    shadows = runtime_file(session.framework.native.package, "shadows").text
    return session.run(graph, baseline, addition=f"\n\n{shadows}\n{ending}")


def plain_runs(session: Session, graph: Graph, baseline: Mode) -> list[PlainRun]:
    """One for each call."""
    outcome = _run(session, graph, baseline, _PLAIN_RUNS)
    if outcome.status != "ran":
        return [PlainRun([], undefined=f"its reference did not run: {outcome.message}") for _ in graph.calls]
    return [PlainRun(arrays, **remarks) for arrays, remarks in zip(outcome.calls, outcome.answer, strict=True)]


def shadow_runs(session: Session, graph: Graph, baseline: Mode, call: int, seeds: range) -> list[list[Array]]:
    """One with noise for each seed, and perhaps one in wider types. Any that raises is left out."""
    numbers = [at for at, node in enumerate(graph.inputs) if node.type.is_python]
    differentiated = {node.reads[1] for node in graph.gradients}
    sources = [at for at, node in enumerate(graph.inputs) if node.name in differentiated]
    ending = f"def run(calls):\n    return shadow_runs(calls[{call}], {seeds}, {sources}, {numbers})"
    return _run(session, graph, baseline, ending).calls
