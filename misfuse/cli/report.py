"""`misfuse report`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.report import html_report
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.triage.known_issues import read_known_issues
from misfuse.cli import options
from misfuse.cli.output import check_writable, counted, say, say_json, write_file


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", readable=False, help="Where to write it.")
    ] = Path("misfuse-report.html"),
    known: options.KnownIssues = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the corpus as one HTML file, which works offline."""
    check_writable(output)
    issues, catalog = read_known_issues(known) if known else (), options.open_catalog(corpus)
    write_file(output, html_report(catalog, issues, options.own_settings(config, ())[1]).encode())
    if as_json:
        say_json({"path": str(output), "buckets": len(catalog.buckets())})
    else:
        say(f"Wrote {counted(len(catalog.buckets()), 'bucket')} to {output}.")
