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
    sources: Annotated[
        list[str], typer.Argument(metavar="CORPUS...", help="The corpora to copy from, as folders or s3:// URIs.")
    ],
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Add the findings and history of other corpora to yours.

    It copies into --corpus whatever that lacks, and changes none of the others. It exits 0 only if all was copied.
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
        raise InputError(
            f"the merge is not complete: {', '.join(damaged)} has damaged files or rows, so do not delete it"
        )


def compact(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """Make a corpus smaller and quicker to read, by joining its many files into few.

    Every finding, mark and count is kept, and so is any damaged file. It drops the line coverage and the workers' logs
    of old campaigns, and the kept and passing graphs that add nothing. It is safe while a campaign is running.
    """
    store = Corpus.for_reading(corpus)
    before, after = store.compact()
    warn_of_damage(store)
    if causes := list(store.undeleted.values()):
        raise MachineError(
            f"{causes[0]}. No row is lost, but the rows of {counted(len(causes), 'file')} are now stored twice"
        )
    if as_json:
        say_json({"files_before": before, "files_after": after})
    else:
        say(f"The corpus had {counted(before, 'file')}, and now has {after:,}.")


def regroup(corpus: options.CorpusPath = DEFAULT_CORPUS, as_json: options.AsJson = False) -> None:
    """After an upgrade of misfuse, sort stored findings into buckets again and renew their titles.

    A bucket's old id keeps working.
    """
    bucket_index = options.open_bucket_index(corpus)
    before, changed = len(bucket_index.buckets()), edits.regroup(bucket_index)
    after = len(options.open_bucket_index(corpus).buckets())
    if as_json:
        say_json({"changed": changed, "buckets_before": before, "buckets_after": after})
    else:
        say(
            f"Changed {counted(changed, 'finding')}. The corpus had {counted(before, 'bucket')}, and now has {after:,}."
        )
