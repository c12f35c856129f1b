"""`misfuse digest`."""

from typing import Annotated

import typer

from corpus.export.digest import digest_markdown, digest_text
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.triage.digest import Digest, digest_of
from corpus.triage.known_issues import read_known_issues
from corpus.triage.since import moment_of
from fuzzer.errors import InputError, suggest
from misfuse.cli import options
from misfuse.cli.output import say, say_json

_FORMATS = ("text", "markdown", "json")
Form = Annotated[str, typer.Option("--format", metavar="|".join(_FORMATS), help="How to write the digest.")]


def digest(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="Such as 24h, 2027-01-04 or a campaign's id. last is the last night.")
    ] = "last",
    form: Form = "text",
    known: options.KnownIssues = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Say which bugs are new, came back, are fixed, are worth filing or were not checked, and if coverage fell."""
    check_form(form)
    issues, bucket_index = read_known_issues(known) if known else (), options.open_bucket_index(corpus)
    found = digest_of(bucket_index, moment_of(since, bucket_index.corpus), issues)
    say_digest(found, "json" if as_json else form)


def check_form(form: str) -> None:
    if form not in _FORMATS:
        raise InputError(f"unknown format {form!r}{suggest(form, _FORMATS)}")


def say_digest(found: Digest, form: str) -> None:
    if form == "json":
        say_json(found.row())
    else:
        say(digest_markdown(found) if form == "markdown" else digest_text(found))
