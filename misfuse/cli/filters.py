"""The options by which `list`, `mark` and `export` choose buckets."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from corpus.triage.bucket_index import BucketIndex
from corpus.triage.selection import Selection
from fuzzer.errors import InputError
from misfuse.cli.options import words


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Which buckets")


Frameworks = Annotated[list[str] | None, _option("NAME,...", "Only these frameworks.")]
Verdicts = Annotated[list[str] | None, _option("VERDICT,...", "Only these verdicts.")]
Modes = Annotated[list[str] | None, _option("MODE,...", "Only what fails in these modes.")]
Statuses = Annotated[list[str] | None, _option("STATUS,...", "Such as open: not marked.", "--status")]
Search = Annotated[str, _option("TEXT", "Only titles that hold these words.")]
Since = Annotated[
    str | None, _option("WHEN", "Only what is new or came back since then: 24h, 2027-01-04, a campaign's id, or last.")
]
Campaign = Annotated[str | None, _option("ID|last", "Only what this campaign found or hit again.")]
Everything = Annotated[bool, _option("", "Every bucket.", "--all")]


def selection_of(
    framework: Sequence[str] | None,
    verdict: Sequence[str] | None,
    mode: Sequence[str] | None,
    status: Sequence[str] | None,
    search: str,
    order: str = "rank",
) -> Selection:
    return Selection(words(framework), words(verdict), words(mode), words(status), search, order)


def chosen_ids(bucket_index: BucketIndex, ids: Sequence[str], selection: Selection, *, everything: bool) -> list[str]:
    """Each is checked, so that nothing is done if one is wrong. With ids and filters, both must hold."""
    if not (ids or everything or selection != selection_of((), (), (), (), "")):
        raise InputError("name some ids, or choose buckets with a filter such as --framework, or with --all")
    admitted = [bucket.id for bucket in selection.of(bucket_index.buckets())]
    if not (
        chosen := [name for name in dict.fromkeys(ids) if bucket_index.bucket(name).id in admitted] if ids else admitted
    ):
        raise InputError("no bucket is left by those filters")
    return chosen
