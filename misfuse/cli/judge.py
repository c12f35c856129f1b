"""`misfuse judge`."""

from dataclasses import replace
from typing import Annotated

import typer

from fuzzer.errors import InputError
from fuzzer.graph.calls import with_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.graph.text.parser import read_graph
from fuzzer.targets.models.model import is_model
from misfuse.cli import options
from misfuse.cli.output import FINDING, say, say_json, sharpness, unchecked_status
from oracles import judge as judging
from oracles.npz import outcome_from, with_inputs_from
from oracles.portable import PortableReference
from oracles.verdicts import Result, Unchecked


def judge(
    file: Annotated[str, typer.Argument(metavar="FILE.graph", help="The graph that you ran.")],
    first: Annotated[str, typer.Argument(metavar="OUT.npz", help="Its outputs, saved in order with numpy.savez.")],
    second: Annotated[
        str | None,
        typer.Argument(
            metavar="[OUT2.npz]",
            help="The outputs of a second, optimised run. They are also checked for drift from the first.",
        ),
    ] = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="IN.npz", help="Take the inputs from this file, if you did not use the graph's own."),
    ] = None,
    strict: options.Strict = False,
    allow_unchecked: options.AllowUnchecked = False,
    drift_rtol: options.DriftRtol = None,
    as_json: options.AsJson = False,
) -> None:
    """Check outputs that you computed elsewhere, such as with a compiler that misfuse cannot run.

    `export FILE.graph --inputs IN.npz` writes the inputs to run the graph on. Only the graph's first call is checked.

    It exits 1 on a finding, and 4 if a part of the graph could not be checked.
    """
    if is_model(file):
        raise InputError(f"{file} is a model, which only its framework can judge; use `replay`")
    drift, graph = options.drift_rule(drift_rtol), read_graph(file)
    if not graph.is_portable:
        own = "Python objects" if graph.objects else "native calls"
        raise InputError(f"{file} has {own}, which only their framework can judge; use `replay`")
    not_given = _not_in_an_output_file(graph, has_own_inputs=inputs is None)
    graph = with_calls(graph, graph.calls[:1]) if inputs is None else with_inputs_from(graph, inputs)
    paths = [first] if second is None else [first, second]
    outcomes, reference = [outcome_from(graph, path) for path in paths], PortableReference(graph)
    fails, partly_checked = False, []
    for path, outcome, baseline in zip(paths, outcomes, [None, outcomes[0]], strict=False):
        judgement = judging.judge(reference, outcome, baseline, drift)
        detail = judgement.detail or judging.closest_call(reference, outcome)
        judgement = replace(judgement, unchecked=(*judgement.unchecked, *not_given))
        if judgement.result is Result.NOT_CHECKED:
            partly_checked.append(path)
        fails |= judgement.is_finding or (strict and judgement.verdict == "inconclusive")
        if as_json:
            row = {"case": file, "framework": "external", "mode": path, "verdict": judgement.verdict, "detail": detail}
            say_json({**row, **sharpness(judgement, judging.resolution(reference))})
        else:
            say("\n    ".join([f"{path}  {judgement.verdict}  {detail}", *judgement.unchecked_beside_detail]))
    if fails:
        raise typer.Exit(FINDING)
    if partly_checked:
        message = f"Not checked, or checked only in part: {', '.join(partly_checked)}."
        raise typer.Exit(unchecked_status(message, is_allowed=allow_unchecked))


def _not_in_an_output_file(graph: Graph, *, has_own_inputs: bool) -> list[Unchecked]:
    """What the graph does beyond the outputs of its first call."""
    written = Memory(graph.nodes).written - set(graph.outputs)
    unchecked = [
        Unchecked(f"input {node.name}", "the graph writes to it, and only outputs are judged; make it an output too")
        for node in graph.inputs
        if node.name in written
    ]
    if has_own_inputs and len(graph.calls) > 1:
        unchecked.append(Unchecked("the later calls", "only the first is judged; give another's inputs with --inputs"))
    return unchecked
