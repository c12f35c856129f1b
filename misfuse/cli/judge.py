"""`misfuse judge`."""

from typing import Annotated

import typer

from fuzzer.errors import InputError
from fuzzer.graph.calls import with_calls
from fuzzer.graph.text.parser import read_graph
from fuzzer.targets.models.model import is_model
from misfuse.cli import options
from misfuse.cli.output import FINDING, say, say_json, sharpness
from oracles import judge as judging
from oracles.npz import outcome_from, with_inputs_from
from oracles.reference import Reference


def judge(
    file: Annotated[str, typer.Argument(metavar="FILE.graph", show_default=False)],
    first: Annotated[str, typer.Argument(metavar="OUT.npz", help="arr_0, arr_1, ... in the order of the outputs.")],
    second: Annotated[
        str | None,
        typer.Argument(metavar="[OUT2.npz]", help="An optimised run, which is also checked for drift from OUT."),
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="IN.npz", help="Use these values for the inputs.")] = None,
    strict: options.Strict = False,
    drift_rtol: options.DriftRtol = None,
    as_json: options.AsJson = False,
) -> None:
    """Give verdicts on outputs that were made elsewhere, for the graph's first call. Exits 1 on a finding."""
    if is_model(file):
        raise InputError(f"{file} is a model, which only its framework can judge; use `replay`")
    drift, graph = options.drift_rule(drift_rtol), read_graph(file)
    if graph.library:
        raise InputError(f"{file} has native calls, which only their framework can judge; use `replay`")
    graph = with_calls(graph, graph.calls[:1]) if inputs is None else with_inputs_from(graph, inputs)
    paths = [first] if second is None else [first, second]
    outcomes, reference = [outcome_from(graph, path) for path in paths], Reference(graph)
    fails = False
    for path, outcome, baseline in zip(paths, outcomes, [None, outcomes[0]], strict=False):
        judgement = judging.judge(reference, outcome, baseline, drift)
        detail = judgement.detail or judging.closest_call(reference, outcome)
        fails |= judgement.is_finding or (strict and judgement.verdict == "inconclusive")
        if as_json:
            row = {"case": file, "framework": "external", "mode": path, "verdict": judgement.verdict, "detail": detail}
            say_json({**row, **sharpness(judgement, reference.resolution)})
        else:
            say(f"{path}  {judgement.verdict}  {detail}")
    raise typer.Exit(FINDING if fails else 0)
