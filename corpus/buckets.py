"""One bucket for each bug. Its key leaves out dtypes and modes, since one cause shows in several of each."""

import hashlib

from fuzzer.graph.graph import Graph
from oracles.examiner import Result
from oracles.investigate import Case
from oracles.patterns import kin_of

_TITLE_OPS = 5


def bucket_id(framework: str, case: Case) -> str:
    result, judgement = case.result, case.result.judgement
    # Whether such a bug shows under a graph's own names or under the others is chance.
    verdict = "name-dependent" if case.blame.under_other_names == "ok" else judgement.verdict
    cause = judgement.signature or " ".join(sorted({kin_of(node) for node in result.subject.graph.ops}))
    where = "baseline" if result.subject.judgement.is_finding else "optimised"
    return "b" + hashlib.sha256("\n".join([framework, verdict, where, cause]).encode()).hexdigest()[:8]


def title_of(result: Result) -> str:
    graph, judgement = result.subject.graph, result.judgement
    first = graph.ops[0] if graph.ops else graph.nodes[0]
    dtype = graph.by_name[first.reads[-1]].type.dtype if first.reads else first.type.dtype
    title = f"{judgement.verdict} in {result.mode.name}: {_op_names(graph)} on {dtype}"
    return f"{title}: {judgement.signature[:100]}" if judgement.signature else title


def _op_names(graph: Graph) -> str:
    names = list(
        dict.fromkeys(
            f"in-place {node.op}" if node.is_write and node.op != "setitem" else node.op for node in graph.ops
        )
    )
    more = f" and {len(names) - _TITLE_OPS} more ops" if len(names) > _TITLE_OPS else ""
    return (", ".join(names[:_TITLE_OPS]) or "no op") + more
