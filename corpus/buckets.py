"""One bucket for each bug. Its key leaves out dtypes and modes, since one cause shows in several of each."""

import hashlib
from dataclasses import replace

from corpus.finding import Finding
from fuzzer.graph.graph import Graph
from oracles.patterns import kin_of

_TITLE_OPS = 5


def filed(finding: Finding) -> Finding:
    """With its bucket and title. They follow from stored fields alone, so an old corpus can be regrouped."""
    return replace(finding, bucket=_bucket_id(finding), title=_title(finding))


def _bucket_id(finding: Finding) -> str:
    # Whether such a bug shows under a graph's own names or under the others is chance.
    verdict = "name-dependent" if finding.blame.under_other_names == "ok" else finding.verdict
    cause = finding.signature or " ".join(sorted({kin_of(node) for node in finding.parsed.ops}))
    where = "baseline" if finding.in_baseline else "optimised"
    return "b" + hashlib.sha256("\n".join([finding.framework, verdict, where, cause]).encode()).hexdigest()[:8]


def _title(finding: Finding) -> str:
    graph = finding.parsed
    first = graph.ops[0] if graph.ops else graph.nodes[0]
    dtype = graph.by_name[first.reads[-1]].type.dtype if first.reads else first.type.dtype
    title = f"{finding.verdict} in {finding.mode}: {_op_names(graph)} on {dtype}"
    return f"{title}: {finding.signature[:100]}" if finding.signature else title


def _op_names(graph: Graph) -> str:
    names = list(
        dict.fromkeys(
            f"in-place {node.op}" if node.is_write and node.op != "setitem" else node.op for node in graph.ops
        )
    )
    more = f" and {len(names) - _TITLE_OPS} more ops" if len(names) > _TITLE_OPS else ""
    return (", ".join(names[:_TITLE_OPS]) or "no op") + more
