"""A framework's section of docs/reference/support.md, from what becomes of the example of every op and dtype."""

from collections import defaultdict

from fuzzer.graph.ops import OPS
from fuzzer.graph.pack import pack
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.run.signature import signature
from oracles.conformance.examples import dtypes_of, example
from oracles.verdicts import OK


def judgements(examiner, baseline):
    judged = {}
    for op in OPS:
        graphs = {dtype: example(op, dtype) for dtype in dtypes_of(op)}
        # Where the baseline compiles, one program for all of an op's dtypes is much quicker. It is split if it fails.
        if examiner.framework.name == "tvm" and examiner.run_baseline(pack(list(graphs.values()))).judgement == OK:
            judged |= {(op, dtype): OK for dtype in graphs}
        else:
            judged |= {(op, dtype): examiner.run_baseline(graph, baseline).judgement for dtype, graph in graphs.items()}
    return judged


def _reason(framework, baseline, op, dtype, judgement):
    try:
        emit(example(op, dtype), framework, baseline, "cpu")
    except Unsupported as refusal:
        return refusal.args[1]
    message = signature(judgement.detail.partition(": ")[2])
    return f"`` {message.replace('|', '/')} ``"


def section(framework, baseline, judged):
    table, lacking = baseline.api or framework, defaultdict(lambda: defaultdict(list))
    for (op, dtype), judgement in judged.items():
        if judgement.verdict == "unsupported" and dtype not in table.lacks:
            lacking[_reason(framework, baseline, op, dtype, judgement)][op].append(dtype)
    running = {op for (op, _), judgement in judged.items() if judgement.verdict != "unsupported"}
    spelled = [op for op in OPS if op in running and table.name_of(op) == "(spelled out)"]
    lines = [f"## {framework.name}:{baseline.name}", "", f"It runs {len(running)} of {len(OPS)} ops."]
    lines[-1] += f" These {len(spelled)} are decomposed: {', '.join(spelled)}." if spelled else ""
    rows = [f"| any | {name} | {reason} |" for name, reason in table.lacks.items() if name not in OPS]
    for reason, by_op in lacking.items():
        by_dtypes = defaultdict(list)
        for op, dtypes in by_op.items():
            by_dtypes[", ".join(dtypes) if op in running else "any"].append(op)
        rows += [f"| {', '.join(ops)} | {dtypes} | {reason} |" for dtypes, ops in by_dtypes.items()]
    return "\n".join([*lines, *(["", "| Ops | Dtypes | Why not |", "|---|---|---|", *rows] if rows else [])]) + "\n"
