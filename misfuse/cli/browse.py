"""`misfuse list`, `show` and `export`: the commands that only read the corpus."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from corpus.catalog import Bucket, Catalog, Summary
from corpus.export import script
from corpus.external import write_inputs
from corpus.finding import Finding
from corpus.replay import Loader
from corpus.store import DEFAULT_CORPUS, Corpus
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.explain import blame_lines
from misfuse.cli.output import command, counted, note, say, say_json, table

Id = Annotated[str, typer.Argument(metavar="ID", help="A bucket's id or a finding's, or the start of one.")]
_SHOWN_FIELDS = """id stage bucket verdict title framework framework_version target mode device graph original_graph ops
detail signature log verdicts flags threads hardware hits reruns minimal planted campaign commit"""


def warn_of_damage(corpus: Corpus) -> None:
    for name, reason in corpus.damaged.items():
        note(f"warning: {name} in {corpus.location} cannot be read, and is left out: {reason}")


def _catalog(location: str) -> Catalog:
    corpus = Corpus.for_reading(location)
    catalog = Catalog(corpus)
    warn_of_damage(corpus)
    return catalog


def list_buckets(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """List the buckets, one for each bug, the gravest first."""
    buckets = _catalog(corpus).buckets()
    if as_json:
        for bucket in buckets:
            say_json(_bucket_row(bucket))
    elif buckets:
        say(bucket_tables(buckets))
        note(f"\nNext: {command('show', buckets[0].id, corpus=corpus)}")
    else:
        say(f"{corpus} holds no findings.")


def _bucket_row(bucket: Bucket) -> dict[str, Any]:
    best = bucket.best
    return {
        "id": bucket.id,
        **{name: getattr(best, name) for name in ("framework", "verdict", "title", "ops", "minimal", "planted")},
        "modes": bucket.modes,
        "hits": bucket.hits,
        "findings": [finding.id for finding in bucket.findings],
    }


def bucket_tables(buckets: Sequence[Bucket]) -> str:
    def rows(of_drift: bool) -> str:
        chosen = [one for one in buckets if (one.best.verdict == "drift") == of_drift]
        cells = [(one.id, one.best.framework, one.best.ops, one.hits, _marked_title(one.best)) for one in chosen]
        return table(("ID", "FRAMEWORK", "OPS", "HITS", "TITLE"), cells) if cells else ""

    drift = rows(True) and f"Drift, which rounding explains but a user would notice:\n{rows(True)}"
    return "\n\n".join(filter(None, [rows(False), drift]))


def _marked_title(finding: Finding | Summary) -> str:
    return "PLANTED " * finding.planted + finding.title + ("" if finding.minimal else " (not fully shrunk)")


def show(id_: Id, corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Show a finding. All but its graph is a comment, so the output is itself a .graph file."""
    bucket, finding = _catalog(corpus).find(id_)
    if as_json:
        row = {name: getattr(finding, name) for name in _SHOWN_FIELDS.split()}
        say_json(
            {
                **row,
                "found_at": finding.found_at.isoformat(),
                "bucket_hits": bucket.hits,
                "blame": asdict(finding.blame),
            }
        )
        return
    lines = [
        _marked_title(finding),
        f"bucket {bucket.id} (hit {counted(bucket.hits, 'time')}), finding {finding.id}",
        f"{finding.release} on {finding.device}, {finding.hardware}",
        f"showed in {finding.hits} of {counted(finding.reruns, 'rerun')} in a fresh process",
        "",
        *finding.detail.splitlines()[:12],
        "",
        *blame_lines(finding),
    ]
    say("\n".join(f"# {part}".rstrip() for line in lines for part in line.splitlines() or [""]))
    say(finding.graph.rstrip())
    note(f"\nNext: {command('export', finding.id, corpus=corpus)} > repro.py")


def export(
    id_: Id,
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
    """Print a standalone script that needs only the framework and NumPy, or write a graph's inputs as .npz."""
    if inputs:
        graph = Loader(corpus).load(id_).graph
        write_inputs(graph, inputs)
        note(
            f"Wrote {counted(len(graph.inputs), 'input')} to {inputs}. Save the outputs with numpy.savez, for `judge`."
        )
        if as_json:
            say_json({"case": id_, "path": str(inputs), "inputs": [node.name for node in graph.inputs]})
        return
    if id_.endswith(".graph"):
        raise InputError("a script needs a finding, which `minimize --corpus` stores; a .graph file has only --inputs")
    finding = _catalog(corpus).find(id_)[1]
    text = script(finding, options.own_settings(config, ())[1])
    if as_json:
        say_json({"id": finding.id, "bucket": finding.bucket, "script": text})
    else:
        say(text.rstrip())
