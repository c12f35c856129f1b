"""Recognises a failure that is already in the corpus, so that it is counted and not shrunk again."""

from collections.abc import Iterable, Sequence

from fuzzer.graph.graph import Graph
from fuzzer.graph.patterns import Pattern, ends_of
from fuzzer.graph.rewrite.subgraphs import cut
from mutators.shrink.structure import tried
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import KnownBug
from oracles.names import suited_to


def recognise(examiner: Examiner, suspect: JudgedRun, known: Sequence[KnownBug]) -> KnownBug | JudgedRun:
    """Gives the known bug that explains a failure, or else the failure to investigate.

    If the graph still fails once a known pattern is cut out of it, that smaller failure is the one to investigate.
    Otherwise the shrinker might slide back to the known bug.
    """
    judgement = suspect.judgement
    related = [bug for bug in known if _is_related(bug, examiner, suspect)]
    for bug in related:
        if bug.signature and (bug.verdict, bug.signature) == (judgement.verdict, judgement.signature):
            return bug
    for one in sorted(related, key=lambda one: -len(one.pattern)):
        if one.signature or not one.shows_in(suspect.mode) or not _could_cause(one.verdict, judgement.verdict):
            continue
        for graph in _without_pattern(suspect.baseline_run.graph, one.pattern):
            rest = suited_to(examiner, suspect).examine(graph, suspect.mode)
            # What is left must be shown right. If it could not be checked, it may hold another bug.
            if rest.judgement.is_right and not judgement.verdict == rest.judgement.verdict == "drift":
                return one
            if rest.judgement.is_reported and _is_related(one, examiner, rest):
                return recognise(examiner, rest, [other for other in known if other is not one])
    return suspect


def steered(graph: Graph, known: Iterable[KnownBug]) -> Graph:
    """Gives the graph with these bugs' patterns cut out, so that what is left of it can show another."""
    for bug in known:
        graph = next((rest for rest in _without_pattern(graph, bug.pattern) if rest.ops), graph)
    return graph


def _is_related(one: KnownBug, examiner: Examiner, result: JudgedRun) -> bool:
    """Whether the bug and the failure are in one framework, and both in its baseline or both in its optimisations."""
    # The next op may hide a wrong dtype in the baseline, and let it through once that op is optimised away.
    is_let_through = one.in_baseline and one.verdict == result.judgement.verdict == "wrong-dtype"
    is_same_stage = one.in_baseline == result.baseline_run.judgement.is_finding
    return one.framework == examiner.framework.name and (is_same_stage or is_let_through)


def _could_cause(cause: str, effect: str) -> bool:
    spreads = {"wrong-value": ("nonfinite", "wrong-gradient", "drift"), "clobbered-input": ("wrong-value", "nonfinite")}
    return cause in (effect, "wrong-shape", "wrong-dtype") or effect in spreads.get(cause, ())


def _without_pattern(graph: Graph, pattern: Pattern) -> list[Graph]:
    """Cuts out the last op of each occurrence. Its operands become outputs, so that a bug before it still shows."""
    nodes = ends_of(pattern, graph)
    outputs = dict.fromkeys([*graph.outputs, *(name for node in nodes for name in node.reads)])
    return tried(cut, graph, {name for node in nodes for name in node.names}, outputs) if nodes else []
