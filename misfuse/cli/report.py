"""`misfuse report`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.disclosure import Disclosure
from corpus.export.report import report_of
from corpus.store.corpus import DEFAULT_CORPUS, Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.known_issues import read_known_issues
from corpus.triage.since import moment_of
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import counted, say, say_json


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", readable=False, help="Write the report to this file.")
    ] = Path("misfuse-report.html"),
    since: Annotated[
        str, typer.Option(metavar="WHEN", help=f"Open the report with what changed since then. {options.WHEN_HELP}")
    ] = "last",
    known: options.KnownIssues = None,
    include: options.Include = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a dashboard of the corpus as one HTML file, which works offline."""
    check_writable(output)
    issues, bucket_index = read_known_issues(known) if known else (), BucketIndex(Corpus.for_reading(corpus))
    custom = options.own_settings(config, ())[1]
    made = report_of(bucket_index, issues, custom, Disclosure.of(include or ()), moment_of(since, bucket_index.corpus))
    write_file(output, made.html.encode())
    options.warn_of_damage(bucket_index.corpus)
    if as_json:
        say_json({"path": str(output), "buckets": made.buckets})
    else:
        say(f"Wrote {counted(made.buckets, 'bucket')} to {output}.")
