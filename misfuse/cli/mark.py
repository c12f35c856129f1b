"""`misfuse mark`."""

from typing import Annotated

import typer

from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.marks import STATUSES, UNDO, Mark
from corpus.triage.edits import add_mark
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.output import say, say_json


def mark(
    id_: options.Id,
    status: Annotated[str, typer.Argument(metavar="[STATUS]", help=", ".join(STATUSES), show_default=False)] = "",
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where it is reported.")] = "",
    of: Annotated[str, typer.Option(metavar="ID", help="What it is a duplicate of.")] = "",
    note: Annotated[str, typer.Option(metavar="TEXT", help="With a status, or alone.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back its last mark.")] = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Give a bucket a status or a note. Nothing is overwritten, so any mark can be taken back."""
    if undo and (status or url or of or note):
        raise InputError("--undo takes back the last mark, and adds nothing")
    bucket = add_mark(options.open_catalog(corpus), Mark(id_, UNDO if undo else status, url, of, note))
    if as_json:
        say_json(bucket.row())
    else:
        original = f" of {bucket.duplicate_of}" if bucket.duplicate_of else ""
        say(f"{bucket.id} is {bucket.status}{original}.")
