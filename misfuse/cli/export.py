"""`misfuse export`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.disclosure import Disclosure, ValuesWithheld
from corpus.export.formats import FORMATS, SUFFIXES, Exporter, check_format
from corpus.replay.files import GraphFiles
from corpus.replay.plan import Loader
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.finding import Finding
from corpus.triage.bisected import answers_by_bucket
from corpus.triage.bucket import Bucket
from fuzzer.errors import InputError
from misfuse.cli import filters, options
from misfuse.cli.files import check_is_outside_corpora, check_writable, write_file
from misfuse.cli.output import counted, note, say, say_json
from oracles.npz import inputs_file


def export(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The ids of buckets or findings. The start of an id is enough."),
    ] = None,
    form: Annotated[
        str, typer.Option("--format", metavar="|".join(FORMATS), help="Choose what to write, as described above.")
    ] = "script",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|DIR",
            readable=False,
            help=(
                "Write to this file instead of stdout. For several findings, name a folder, which gets a file for each."
            ),
        ),
    ] = None,
    check_newest: Annotated[
        bool,
        typer.Option(
            "--check-newest", help="First install the framework's newest release, and see whether it still has the bug."
        ),
    ] = False,
    inputs: Annotated[
        Path | None,
        typer.Option(
            metavar="IN.npz",
            readable=False,
            help="Write only the graph's inputs, to this file. You may then give a .graph file in place of an id.",
        ),
    ] = None,
    include: options.Include = None,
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
    """Write a finding as a bug report, a script or a test that runs without misfuse.

    The format markdown is a bug report that is ready to file. A snippet is the short program that a person would
    write, and a script is the exact program that misfuse ran. pytest gives a test that fails while the bug is there.
    graph gives the .graph text, known an entry for your file of known issues, and onnx the model of an ONNX Runtime
    finding.
    """
    ids, disclosure = ids or [], Disclosure.of(include or ())
    if inputs:
        _export_inputs(ids, inputs, corpus, disclosure, as_json=as_json)
        return
    if any(name.endswith(".graph") for name in ids):
        raise InputError(
            "`export` takes a .graph file only with --inputs; for a script or a report,"
            " first store the graph as a finding with `minimize --corpus`"
        )
    check_format(form)
    bucket_index = options.open_bucket_index(corpus)
    selection = filters.selection_of(framework, verdict, mode, status, search)
    chosen = list(map(bucket_index.find, filters.chosen_ids(bucket_index, ids, selection, everything=everything)))
    builds, custom = options.own_settings(config, build)
    exporter = Exporter(custom, builds, check_newest, disclosure, answers_by_bucket(bucket_index))
    folder = output if output and (len(ids) != 1 or output.is_dir()) else None
    if folder:
        _make_folder(folder)
    elif output:
        check_writable(output)
    withheld = []
    for bucket, finding in chosen:
        try:
            if output:
                path = folder / _file_name(bucket, finding, form) if folder else output
                _write(exporter, bucket, finding, form, path, as_json=as_json)
            elif as_json:
                say_json({"id": finding.id, "bucket": finding.bucket, form: exporter.text(bucket, finding, form)})
            else:
                say(exporter.text(bucket, finding, form).rstrip() + ("\n" if len(chosen) > 1 else ""))
        except ValuesWithheld as error:
            withheld.append(str(error))
    if withheld:
        raise InputError("\n".join(withheld))


def _make_folder(folder: Path) -> None:
    check_is_outside_corpora(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def _file_name(bucket: Bucket, finding: Finding, form: str) -> str:
    stem = bucket.id if finding.id == bucket.best.id else finding.id
    return f"{'test_' if form == 'pytest' else ''}{stem}{SUFFIXES[form]}"


def _write(exporter: Exporter, bucket: Bucket, finding: Finding, form: str, path: Path, *, as_json: bool) -> None:
    write_file(path, exporter.onnx_model(finding) if form == "onnx" else exporter.text(bucket, finding, form).encode())
    if as_json:
        say_json({"id": finding.id, "bucket": finding.bucket, "path": str(path)})
    else:
        say(str(path))


def _export_inputs(ids: list[str], path: Path, corpus: str, disclosure: Disclosure, *, as_json: bool) -> None:
    if len(ids) != 1:
        raise InputError("--inputs takes one id or one .graph file")
    check_writable(path)
    with GraphFiles() as files:
        entry = Loader(corpus, files).load(ids[0])
    graph = disclosure.runnable(entry.record).parsed if isinstance(entry.record, Finding) else entry.graph
    assert graph is not None
    content = inputs_file(graph)
    # Other commands read the file of --inputs, so one that exists may be the user's own data, given here by mistake.
    if path.is_file() and path.stat().st_size and path.read_bytes() != content:
        raise InputError(f"`export --inputs` writes its file, and would overwrite {path}; delete it, or name a new one")
    write_file(path, content)
    note(f"Wrote {counted(len(graph.inputs), 'input')} to {path}. Save the outputs with numpy.savez, for `judge`.")
    if as_json:
        say_json({"case": ids[0], "path": str(path), "inputs": [node.name for node in graph.inputs]})
