"""`misfuse export`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.formats import FORMATS, SUFFIXES, Exporter, check_format
from corpus.replay.files import GraphFiles
from corpus.replay.plan import Loader
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.finding import Finding
from corpus.triage.catalog import Bucket
from fuzzer.errors import InputError
from misfuse.cli import filters, options
from misfuse.cli.files import check_is_outside_corpora, check_writable, write_file
from misfuse.cli.output import counted, note, say, say_json
from oracles.npz import inputs_file


def export(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="A bucket's id or a finding's, or the start of one.")
    ] = None,
    form: Annotated[str, typer.Option("--format", metavar="|".join(FORMATS), help="What to write.")] = "script",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE|DIR", readable=False, help="For several, a folder with a file each."
        ),
    ] = None,
    check_newest: Annotated[
        bool, typer.Option("--check-newest", help="First install the framework's newest release, and try it there.")
    ] = False,
    inputs: Annotated[
        Path | None,
        typer.Option(
            metavar="IN.npz", readable=False, help="Write the inputs here instead. ID may then be a .graph file."
        ),
    ] = None,
    framework: filters.Frameworks = None,
    verdict: filters.Verdicts = None,
    mode: filters.Modes = None,
    status: filters.Statuses = None,
    search: filters.Search = "",
    everything: filters.Everything = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Write findings as snippets, scripts, tests, graphs, bug reports, known issues or ONNX models."""
    ids = ids or []
    if inputs:
        _export_inputs(ids, inputs, corpus, as_json=as_json)
        return
    if any(name.endswith(".graph") for name in ids):
        raise InputError("a script needs a finding, which `minimize --corpus` stores; a .graph file has only --inputs")
    check_format(form)
    catalog, selection = options.open_catalog(corpus), filters.selection_of(framework, verdict, mode, status, search)
    chosen = list(map(catalog.find, filters.chosen_ids(catalog, ids, selection, everything=everything)))
    builds, custom = options.own_settings(config, build)
    exporter = Exporter(custom, builds, note, check_newest)
    if output:
        is_folder = len(ids) != 1 or output.is_dir()
        _write_files(exporter, chosen, form, output, is_folder=is_folder, as_json=as_json)
        return
    for bucket, finding in chosen:
        text = exporter.text(bucket, finding, form)
        if as_json:
            say_json({"id": finding.id, "bucket": finding.bucket, form: text})
        else:
            say(text.rstrip() + ("\n" if len(chosen) > 1 else ""))


def _write_files(
    exporter: Exporter, chosen: list[tuple[Bucket, Finding]], form: str, output: Path, *, is_folder: bool, as_json: bool
) -> None:
    if is_folder:
        check_is_outside_corpora(output)
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {output}: {error.strerror}") from None
    else:
        check_writable(output)
    for bucket, finding in chosen:
        stem = bucket.id if finding.id == bucket.best.id else finding.id
        path = output / f"{'test_' if form == 'pytest' else ''}{stem}{SUFFIXES[form]}" if is_folder else output
        is_model = form == "onnx"
        write_file(path, exporter.onnx_model(finding) if is_model else exporter.text(bucket, finding, form).encode())
        say_json({"id": finding.id, "bucket": finding.bucket, "path": str(path)}) if as_json else say(str(path))


def _export_inputs(ids: list[str], path: Path, corpus: str, *, as_json: bool) -> None:
    if len(ids) != 1:
        raise InputError("--inputs takes one id or one .graph file")
    check_writable(path)
    with GraphFiles(notify=note) as files:
        graph = Loader(corpus, files).load(ids[0]).graph
    assert graph is not None
    content = inputs_file(graph)
    # Other commands read the file of --inputs, so one that exists may be the user's own data, given here by mistake.
    if path.is_file() and path.stat().st_size and path.read_bytes() != content:
        raise InputError(f"`export --inputs` writes its file, and would overwrite {path}; delete it, or name a new one")
    write_file(path, content)
    note(f"Wrote {counted(len(graph.inputs), 'input')} to {path}. Save the outputs with numpy.savez, for `judge`.")
    if as_json:
        say_json({"case": ids[0], "path": str(path), "inputs": [node.name for node in graph.inputs]})
