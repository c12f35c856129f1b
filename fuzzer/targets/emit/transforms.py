"""Lowerings of transforms, for frameworks whose helpers are named after the ops and take their arguments."""

from fuzzer.graph.transforms import ends_by_itself, has_test, is_differentiated, parts_of
from fuzzer.targets.emit.lowering import Call, Lowering


def helper_call(call: Call, *more: str) -> str:
    """Calls one of these helpers, each of which gives a sequence of all the op's results:

    cond(pred, if_true, if_false, *xs)
    while_loop(test, body, *xs, steps), where either the test or the steps may be None
    scan(body, carries, xs, reverse)
    vmap(body, *xs, in_axes, out_axis)
    jvp(body, xs, tangents)
    """
    return helper_call_on(call, call.region.passed if call.region else [], *more)


def helper_call_on(call: Call, passed: list[str], *more: str) -> str:
    """As `helper_call`, with other text for the values that are passed to the body."""
    region, op = call.region, call.node.op
    assert region is not None
    functions = [part.name for part in parts_of(region, call.graph, call.memory)]
    if op == "cond":
        arguments = [*region.outer, *functions, *passed]
    elif op == "while_loop":
        arguments = [*functions, *passed] if has_test(region) else ["None", *functions, *passed]
        # A compiler works out the number of steps from a plain test, but not from one beside a second counter.
        # A backward pass may need to know the most steps.
        steps = call.steps
        if ends_by_itself(call.graph, region) and not is_differentiated(call.graph, call.node):
            steps = None
        arguments.append(f"steps={steps}")
    elif op == "scan":
        arguments = [*functions, _listed(passed[: call.carries]), _listed(passed[call.carries :])]
        arguments += ["reverse=True"] if call.reverse else []
    elif op == "vmap":
        arguments = [*functions, *passed, f"in_axes={call.in_axes}", f"out_axis={call.out_axis}"]
    else:
        arguments = [*functions, _listed(passed), _listed(region.outer)]
    return f"{op}({', '.join([*arguments, *more])})"


def _listed(texts: list[str]) -> str:
    return f"[{', '.join(texts)}]"


def through_helpers(**names: str) -> dict[str, Lowering]:
    """Table lines for transforms, from the framework's own name for each."""
    return {op: Lowering(name, helper_call) for op, name in names.items()}
