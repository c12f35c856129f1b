"""`misfuse merge` and `compact`."""

from typing import Annotated

import typer

from corpus.store import DEFAULT_CORPUS, Corpus
from misfuse.cli import options
from misfuse.cli.browse import warn_of_damage
from misfuse.cli.output import counted, say, say_json


def merge(
    sources: Annotated[list[str], typer.Argument(metavar="CORPUS...", show_default=False)],
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Copy into --corpus what other corpora have and it lacks. They are left as they are."""
    others = [Corpus.for_reading(source) for source in sources]
    for other in others:
        other.columns("id")  # refuses a newer format before anything is copied
    merged = Corpus.for_writing(corpus)
    for other in others:
        rows = merged.merge(other)
        warn_of_damage(other)
        if as_json:
            say_json({"source": other.location, "rows": rows})
        else:
            say(f"{other.location}: {counted(rows, 'new row')} of findings.")


def compact(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Join a corpus's files into few. Every row stays, and so does a damaged file."""
    store = Corpus.for_reading(corpus)
    before, after = store.compact()
    warn_of_damage(store)
    if as_json:
        say_json({"files_before": before, "files_after": after})
    else:
        say(f"From {counted(before, 'file')} to {after}.")
