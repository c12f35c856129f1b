"""`misfuse mark`."""

from typing import Annotated

import typer

from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.marks import STATUSES, UNDO, Mark
from corpus.triage.edits import add_marks
from fuzzer.errors import InputError
from misfuse.cli import filters, options
from misfuse.cli.output import say, say_json


def mark(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]... [STATUS]", help=f"A status is one of {', '.join(STATUSES)}."),
    ] = None,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="Where it is reported.")] = "",
    of: Annotated[str, typer.Option(metavar="ID", help="What it is a duplicate of.")] = "",
    note: Annotated[str, typer.Option(metavar="TEXT", help="With a status, or alone.")] = "",
    title: Annotated[str, typer.Option(metavar="TEXT", help="A title of your own, for lists and reports.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back its last mark.")] = False,
    framework: filters.Frameworks = None,
    verdict: filters.Verdicts = None,
    mode: filters.Modes = None,
    with_status: filters.Statuses = None,
    search: filters.Search = "",
    everything: filters.Everything = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Give buckets a status, a note or a title. Nothing is overwritten, so any mark can be taken back."""
    ids, status = _ids_and_status(arguments or [])
    if undo and (status or url or of or note or title):
        raise InputError("--undo takes back the last mark, and adds nothing")
    bucket_index = options.open_bucket_index(corpus)
    selection = filters.selection_of(framework, verdict, mode, with_status, search)
    names = filters.chosen_ids(bucket_index, ids, selection, everything=everything)
    marks = [Mark(name, UNDO if undo else status, url, of, note, title=title.strip()) for name in names]
    for bucket in add_marks(bucket_index, marks):
        original = f" of {bucket.duplicate_of}" if bucket.duplicate_of else ""
        say_json(bucket.row()) if as_json else say(f"{bucket.id} is {bucket.status}{original}.")


def _ids_and_status(arguments: list[str]) -> tuple[list[str], str]:
    """An id is hexadecimal. A last word that is not is taken for a status, so that a misspelled one gets a hint."""
    last = arguments[-1].lower() if arguments else ""
    is_status = last in STATUSES or (len(arguments) > 1 and not set(last) <= set("0123456789abcdef"))
    return (arguments[:-1], last) if is_status else (arguments, "")
