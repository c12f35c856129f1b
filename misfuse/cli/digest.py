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
Form = Annotated[str, typer.Option("--format", metavar="|".join(_FORMATS), help="Print the digest in this format.")]


def digest(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help=f"Report what changed since then. {options.WHEN_HELP}")
    ] = "last",
    form: Form = "text",
    known: options.KnownIssues = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Say what has changed: which bugs are new, came back or are fixed, and which are worth filing.

    A bug is worth filing if it is shrunk, fails reliably on the newest build that you tested, and nobody is known to
    have reported it. The digest also names the open bugs that were not checked on that build, and any drop in coverage.
    """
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
