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
        typer.Argument(
            metavar="[ID]... [STATUS]", help=f"The buckets to mark, and then their new status: {', '.join(STATUSES)}."
        ),
    ] = None,
    url: Annotated[
        str,
        typer.Option("--url", metavar="URL", help="Record where the bug is reported. The status reported needs this."),
    ] = "",
    of: Annotated[
        str, typer.Option(metavar="ID", help="With the status duplicate, name the bucket that has the same bug.")
    ] = "",
    note: Annotated[str, typer.Option(metavar="TEXT", help="Add a note, with or without a new status.")] = "",
    title: Annotated[str, typer.Option(metavar="TEXT", help="Replace the bucket's title in lists and reports.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back the bucket's last mark.")] = False,
    framework: filters.Frameworks = None,
    verdict: filters.Verdicts = None,
    mode: filters.Modes = None,
    with_status: filters.Statuses = None,
    search: filters.Search = "",
    everything: filters.Everything = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Record what you decided about a bug: a status such as reported, a note, or a better title.

    Choose the buckets by their ids, or with filters. Nothing is overwritten, so --undo can take any mark back.
    """
    ids, status = _ids_and_status(arguments or [])
    if undo and (status or url or of or note or title):
        raise InputError(
            "--undo takes back the last mark, so it cannot go with a status, --url, --of, --note or --title"
        )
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
