"""`misfuse merge`, `compact` and `regroup`."""

from typing import Annotated

import typer

from corpus.store.corpus import DEFAULT_CORPUS, Corpus
from corpus.triage import edits
from fuzzer.errors import InputError, MachineError
from misfuse.cli import options
from misfuse.cli.options import warn_of_damage
from misfuse.cli.output import counted, say, say_json


def merge(
    sources: Annotated[list[str], typer.Argument(metavar="CORPUS...", show_default=False)],
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Copy into --corpus what other corpora have and it lacks. They are left as they are.

    Exits 0 only if every row was copied.
    """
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
    if damaged := [other.location for other in others if other.damaged]:
        raise InputError(f"the merge is not complete: {', '.join(damaged)} has damaged files or rows, so keep it")


def compact(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Join a corpus's files into few, and fold what old campaigns left.

    Every finding, mark and count stays, and so does a damaged file. Old lists of lines, old workers' logs, and the
    seeds and passing graphs that add nothing are dropped. It is safe beside a running campaign.
    """
    store = Corpus.for_reading(corpus)
    before, after = store.compact()
    warn_of_damage(store)
    if causes := list(store.undeleted.values()):
        raise MachineError(f"{causes[0]}. No row is lost, but those of {counted(len(causes), 'file')} now stand twice")
    if as_json:
        say_json({"files_before": before, "files_after": after})
    else:
        say(f"From {counted(before, 'file')} to {after}.")


def regroup(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Give stored findings the buckets and titles that this release would. Old ids keep resolving."""
    bucket_index = options.open_bucket_index(corpus)
    before, changed = len(bucket_index.buckets()), edits.regroup(bucket_index)
    after = len(options.open_bucket_index(corpus).buckets())
    if as_json:
        say_json({"changed": changed, "buckets_before": before, "buckets_after": after})
    else:
        say(f"Changed {counted(changed, 'finding')}. From {counted(before, 'bucket')} to {after}.")
