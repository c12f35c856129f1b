"""The graph that is most like a failing one, and passes. The difference between the two is what the bug needs."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.text.printer import is_uniform, to_text
from mutators.shrink import passes_for
from mutators.shrink.details import other_dtypes, stand_ins
from oracles.examiner import Examiner, JudgedRun

# Each may cost a compile. The graph is minimal, so a simpler one nearly always passes.
_MOST_TRIALS = 6
_FROM_EACH_PASS = 20
_MOST_LISTED = 20_000  # texts with more values than this take too long to compare


def nearest_passing(examiner: Examiner, result: JudgedRun) -> str:
    """Its text, or nothing if none was found."""
    if sum(node.type.size for node in result.baseline_run.graph.nodes if _is_listed(node)) > _MOST_LISTED:
        return ""
    text = to_text(result.baseline_run.graph)
    others = {to_text(graph): graph for graph in _neighbours(result.baseline_run.graph) if graph.ops}
    others.pop(text, None)

    def distance(other: str) -> tuple[bool, float]:
        return _only_hides_it(result, others[other]), -SequenceMatcher(None, text.split(), other.split()).ratio()

    trials = 0
    for other in sorted(others, key=distance):
        baseline_run = examiner.run_baseline(others[other], result.mode)
        if baseline_run.judgement.verdict != "ok":
            continue
        if examiner.run_mode(baseline_run, result.mode).judgement.verdict == "ok":
            return other
        if (trials := trials + 1) == _MOST_TRIALS:
            break
    return ""


def _is_listed(node: Node) -> bool:
    return node.data is not None and node.data.seed is None and not is_uniform(node.data.array)


def _only_hides_it(result: JudgedRun, other: Graph) -> bool:
    """Ops that are wrong together are often right on inputs of all ones, which says nothing of the cause."""
    graph = result.baseline_run.graph
    return (
        result.judgement.verdict == "wrong-value"
        and len(graph.ops) > 1
        and other.structure_digest == graph.structure_digest
    )


def _neighbours(graph: Graph) -> Iterator[Graph]:
    """Simpler graphs come first, so they win a tie. An op that fails on the plainest input has only the others."""
    for shrink_pass in passes_for(graph):
        yield from islice(shrink_pass(graph), _FROM_EACH_PASS)
    yield from other_dtypes(graph)
    for node in graph.ops:
        yield from stand_ins(graph, node)
