"""`misfuse report`."""

from pathlib import Path
from typing import Annotated

import typer

from corpus.export.disclosure import Disclosure
from corpus.export.report import html_report
from corpus.store.corpus import DEFAULT_CORPUS, Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.known_issues import read_known_issues
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import counted, say, say_json


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", readable=False, help="Where to write it.")
    ] = Path("misfuse-report.html"),
    known: options.KnownIssues = None,
    include: options.Include = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the corpus as one HTML file, which works offline."""
    check_writable(output)
    issues, bucket_index = read_known_issues(known) if known else (), BucketIndex(Corpus.for_reading(corpus))
    custom = options.own_settings(config, ())[1]
    write_file(output, html_report(bucket_index, issues, custom, Disclosure.of(include or ())).encode())
    options.warn_of_damage(bucket_index.corpus)
    count = len({bucket.id for bucket in bucket_index.buckets()} - bucket_index.silenced_by(issues).keys())
    say_json({"path": str(output), "buckets": count}) if as_json else say(
        f"Wrote {counted(count, 'bucket')} to {output}."
    )
