"""`misfuse import`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.replay.files import GraphFiles
from corpus.replay.models import training_graph
from fuzzer.errors import InputError
from fuzzer.targets.models.model import is_model
from fuzzer.targets.target import find_builds, parse_targets
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_graph
from misfuse.cli.output import command, counted, note, say_json


def import_(
    file: Annotated[str, typer.Argument(metavar="MODEL", help=f"The model to convert. {options.MODEL_HELP}")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT.graph",
            readable=False,
            help="Write the graph to this file. The weights go beside it, to OUT.graph.npz.",
        ),
    ],
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", metavar="TARGET", help="Load the model with this release or build, such as torch==2.13.0."
        ),
    ] = None,
    gradients: Annotated[
        bool, typer.Option("--gradients", help="Make the graph compute the model's gradients too.")
    ] = False,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Convert a model to a .graph file, which you can read, edit and replay."""
    if not is_model(file):
        raise InputError(f"{file} is no model; name FILE.onnx, FILE.pt2 or FILE.py:NAME")
    if is_model(output):
        raise InputError(f"{output} is named like a model; end its name with .graph")
    check_writable(output)
    builds, custom = options.own_settings(config, build)
    wanted = parse_targets([target] if target else [], custom)
    with GraphFiles(wanted, find_builds(builds), options.model_inputs(inputs, size, [file])) as files:
        model = files.read_model(file)
        imported = model.as_graph()
        note(files.checked_against_original(model))
    if (graph := training_graph(imported) if gradients else imported.graph) is None:
        raise InputError(f"no output of {file} has a gradient")
    if gradients and len(graph.gradients) < len(imported.trainable):
        note(
            f"warning: the graph has {len(graph.gradients):,} of the model's {len(imported.trainable):,} gradients."
            f" `{command('replay', file)}` checks them all."
        )
    written = write_graph(graph, output, {name: str(origin) for name, origin in imported.origins.items()})
    note(f"Wrote {counted(len(graph.ops), 'op')} to {written}. Next: {command('replay', str(output))}")
    if as_json:
        say_json({"case": file, "path": str(output), "ops": len(graph.ops), "remarks": list(model.remarks)})
