"""`misfuse export`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.formats import FORMATS, exported
from corpus.replay.files import GraphFiles
from corpus.replay.plan import Loader
from corpus.store.corpus import DEFAULT_CORPUS
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.output import counted, note, say, say_json
from oracles.npz import write_inputs


def export(
    id_: options.Id,
    form: Annotated[str, typer.Option("--format", metavar="|".join(FORMATS), help="What to print.")] = "script",
    inputs: Annotated[
        Path | None,
        typer.Option(
            metavar="IN.npz", readable=False, help="Write the inputs here instead. ID may then be a .graph file."
        ),
    ] = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Print a finding as a standalone script, a pytest test, a graph, a bug report or a known-issues entry."""
    if inputs:
        with GraphFiles(notify=note) as files:
            graph = Loader(corpus, files).load(id_).graph
        assert graph is not None
        write_inputs(graph, inputs)
        note(
            f"Wrote {counted(len(graph.inputs), 'input')} to {inputs}. Save the outputs with numpy.savez, for `judge`."
        )
        if as_json:
            say_json({"case": id_, "path": str(inputs), "inputs": [node.name for node in graph.inputs]})
        return
    if id_.endswith(".graph"):
        raise InputError("a script needs a finding, which `minimize --corpus` stores; a .graph file has only --inputs")
    bucket, finding = options.open_catalog(corpus).find(id_)
    text = exported(bucket, finding, form, options.own_settings(config, ())[1])
    if as_json:
        say_json({"id": finding.id, "bucket": finding.bucket, form: text})
    else:
        say(text.rstrip())
