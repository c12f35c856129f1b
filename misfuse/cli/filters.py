"""The options by which `list`, `mark` and `export` choose buckets."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from corpus.store.marks import STATUSES
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.selection import Selection
from fuzzer.errors import InputError
from misfuse.cli.options import WHEN_HELP, words


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Which buckets")


Frameworks = Annotated[
    list[str] | None, _option("NAME,...", "Take only the buckets of these frameworks, such as torch.")
]
Verdicts = Annotated[
    list[str] | None, _option("VERDICT,...", "Take only buckets with these verdicts, such as wrong-value or crash.")
]
Modes = Annotated[
    list[str] | None, _option("MODE,...", "Take only buckets that fail in these modes, such as inductor.")
]
Statuses = Annotated[
    list[str] | None,
    _option("STATUS,...", f"Take only buckets with these statuses: {', '.join(STATUSES)}.", "--status"),
]
Search = Annotated[str, _option("TEXT", "Take only buckets whose title has all of these words.")]
Since = Annotated[str | None, _option("WHEN", f"Take only buckets that are new or came back since then. {WHEN_HELP}")]
Campaign = Annotated[str | None, _option("ID|last", "Take only buckets that this campaign found, or met again.")]
Everything = Annotated[bool, _option("", "Take every bucket.", "--all")]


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
        raise InputError("no bucket matches those filters; `misfuse list` shows them all")
    return chosen
