"""What tells that two findings have one cause, though their ops, and so their bucket ids, differ."""

import hashlib
from collections.abc import Iterable

from corpus.store.finding import Finding
from fuzzer.graph.calls import changed_arguments
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.targets.run.place import place_of

# One wrong value shows as any of these, depending on what is done with it.
_WRONG_NUMBERS = ("wrong-value", "wrong-gradient", "clobbered-input")


def cause_of(finding: Finding, essence: Iterable[str]) -> str:
    """Gives a key that is the same for the findings that one narrow cure mends, and that pass through the same lines.

    A cache is such a cure, for one kind of change between calls. The key is empty if blame found no such cure.
    Buckets with the same key are joined.
    """
    blame = finding.blame
    if blame.is_on_cache and (changes := changed_arguments(finding.parsed)):
        return _key(finding, [_symptom(finding), blame.switch_id, *sorted(changes)])
    if not blame.parts:
        return ""
    graph, kind = finding.parsed, blame.parts[0].partition(" ")[0]
    words = [_symptom(finding), *blame.parts, *blame.lines, *blame.ruled_out]
    if kind == "pass":
        # A pass changes the graph in a few lines for all ops. Only a bug about memory or regions is not about its op.
        words += sorted(_structure(graph) or essence)
    elif kind != "pattern":
        # Without its lowering an op is not fused or vectorized either, so this cure is narrow only beside its switch.
        kinds = {node.type.dtype.kind for node in graph.nodes}
        words += [blame.switch_id, *sorted(_structure(graph)), *sorted(kinds), f"empty: {graph.has_empty_value}"]
    return _key(finding, words)


def likeness_of(finding: Finding, essence: Iterable[str]) -> str:
    """Gives looser keys, with spaces between. Buckets that share one are offered as possible duplicates."""
    if finding.stage != "shrunk" or finding.verdict == "drift":
        return ""
    if finding.parsed.objects and not finding.signature:
        return " ".join(_key(finding, words) for words in _likeness_of_objects(finding))
    blame, structure = finding.blame, sorted(_structure(finding.parsed))
    stage = "baseline" if finding.in_baseline else blame.switch_id or finding.mode
    keys = [[part] for part in blame.parts if part.startswith(("pattern", "pass"))]
    keys.append([str(finding.in_baseline), *sorted(essence)])
    if finding.signature and (place := place_of(finding.log)):
        keys.append([finding.signature.partition(":")[0], place, stage])
    elif set(structure) - {"grad"} and not finding.signature:
        keys.append([_symptom(finding), stage, *structure])
    if blame.switch_id and not (finding.signature or blame.parts):
        keys.append([_symptom(finding), blame.switch_id, *sorted({node.family for node in finding.parsed.ops})])
    return " ".join(_key(finding, words) for words in keys)


def _likeness_of_objects(finding: Finding) -> list[list[str]]:
    """A fault in one read shows after many changes, and a fault in one write or change shows through many reads."""
    groups = {node.dialect.bug_group(node) for node in finding.parsed.ops if node.family == "object" and node.reads}
    return [[finding.blame.staleness, group] for group in sorted(groups)]


def _symptom(finding: Finding) -> str:
    return "wrong numbers" if finding.verdict in _WRONG_NUMBERS else finding.verdict


def _structure(graph: Graph) -> set[str]:
    """Gives what a graph does besides computing values: its writes, regions, shared arguments and further calls."""
    memory = Memory(graph.nodes)
    found = {role for node in graph.ops if (role := _role(node, graph, memory))}
    if graph.steps:
        found.add("further calls")
    return found


def _role(node: Node, graph: Graph, memory: Memory) -> str:
    if node.is_write:
        is_input = graph.by_name[memory.owner[node.reads[0]]].op == "input"
        return "write to an input" if is_input else "write"
    if node.operation.body or node.op in ("argument", "graph_break", "grad", "returned"):
        return node.op
    return ""


def _key(finding: Finding, words: Iterable[str]) -> str:
    return hashlib.sha256("\n".join([finding.framework, *words]).encode()).hexdigest()[:10]
