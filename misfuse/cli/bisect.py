"""`misfuse bisect`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cluster.settings.flags import words
from corpus.replay import bisect as bisecting
from corpus.store.corpus import DEFAULT_CORPUS
from misfuse.cli import options
from misfuse.cli.output import say, say_json, unchecked_status


def bisect(
    id_: options.Id,
    good: Annotated[str, typer.Option(metavar="VERSION", help="A release that gets it right.")],
    bad: Annotated[str, typer.Option(metavar="VERSION", help="A release that has the bug.")],
    releases: Annotated[
        list[str] | None, typer.Option(metavar="VERSION,...", help="Try these, and not the index's releases.")
    ] = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    allow_unchecked: options.AllowUnchecked = False,
    device: options.Device = "auto",
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the first release that has a bug or, if --good is the newer one, the first that is fixed."""
    finding = options.open_bucket_index(corpus).find(id_)[1]

    def watch(trial: bisecting.Trial) -> None:
        if as_json:
            say_json({"event": "release", **asdict(trial)})
        else:
            say(f"{finding.framework} {trial.version}  {trial.state}  {' '.join(trial.detail.split())[:300]}")

    custom = options.own_settings(config, ())[1]
    found = bisecting.bisect(finding, good, bad, words(releases), device, custom, watch)
    if as_json:
        say_json({"event": "summary", **asdict(found)})
    else:
        say(f"The first {found.change} release is {finding.framework} {found.first}; the one before was {found.last}.")
        if found.skipped:
            say(f"It may instead be one that could not be tried: {', '.join(found.skipped)}.")
    if found.assumed:
        message = f"That rests on your word for {' and '.join(found.assumed)}, which could not be tried."
        raise typer.Exit(unchecked_status(message, is_allowed=allow_unchecked))
