"""`misfuse bisect`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from cluster.settings.flags import parse_duration, words
from corpus.replay.bisect import ReleaseSearch
from corpus.replay.bisect_checkout import DEFAULT_BUILD_HOURS, DEFAULT_PYTHON, BuildCommand, Repository
from corpus.replay.bisect_commits import bisect_commits
from corpus.replay.bisect_record import Manner
from corpus.replay.bisect_trials import Trial, find_subject
from corpus.store.bisections import COMMITS, RELEASES
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.triage.bisected import answer_row, answer_text, short_name
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.output import say, say_json, unchecked_status


def bisect(
    id_: options.AnyId,
    good: Annotated[
        str, typer.Option(metavar="VERSION|REVISION", help="Name a release or commit that does not have the bug.")
    ],
    bad: Annotated[str, typer.Option(metavar="VERSION|REVISION", help="Name a release or commit that has the bug.")],
    releases: Annotated[
        list[str] | None,
        typer.Option(metavar="VERSION,...", help="Search these releases, instead of all that the package index lists."),
    ] = None,
    repo: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", readable=False, help="Search the commits of this git repository, instead of releases."
        ),
    ] = None,
    build_command: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            help="With --repo, build each commit with this command. It runs in a clone that misfuse makes.",
        ),
    ] = "",
    python: Annotated[
        str,
        typer.Option(
            metavar="PATH",
            help=(
                "With --repo, name the interpreter that the build leaves in the clone."
                f" The default is {DEFAULT_PYTHON}."
            ),
        ),
    ] = "",
    build_timeout: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help=(
                f"With --repo, skip a commit whose build takes longer than this. The default is {DEFAULT_BUILD_HOURS}h."
            ),
        ),
    ] = "",
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Start again, instead of continuing a search that was cut short.")
    ] = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    allow_unchecked: options.AllowUnchecked = False,
    device: options.Device = "auto",
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the release or commit that introduced a bug, or that fixed it.

    If --good is newer than --bad, it looks for the fix. The answer is stored in the corpus, and `show` prints it.
    """
    if repo and releases:
        raise InputError("--repo searches commits, and --releases searches releases; give only one of them")
    if repo and not build_command.strip():
        raise InputError(f"--repo needs a --build-command, which builds a checkout and leaves {DEFAULT_PYTHON} in it")
    if not repo and (build_command or python or build_timeout):
        raise InputError("--build-command, --python and --build-timeout go with --repo DIR")
    bucket_index = options.open_bucket_index(corpus)
    subject = find_subject(bucket_index, id_)

    def watch(trial: Trial) -> None:
        if as_json:
            event = "commit" if repo else "release"
            say_json({"event": event, "version": trial.version, "state": trial.state, "detail": trial.detail})
        else:
            name = short_name(trial.version, COMMITS if repo else RELEASES)
            say(f"{subject.record.framework} {name}  {trial.state}  {' '.join(trial.detail.split())[:300]}")

    manner = Manner(device=device, custom=options.own_settings(config, ())[1], watch=watch, afresh=afresh)
    if repo:
        seconds = parse_duration(build_timeout or f"{DEFAULT_BUILD_HOURS}h", "--build-timeout")
        repository, build = Repository(repo), BuildCommand(build_command, python or DEFAULT_PYTHON, seconds)
        with _unwinding_on_sigterm():
            found = bisect_commits(bucket_index.corpus, subject, repository, build, good, bad, manner)
        commit_line = f"\n{found.first} {repository.subject(found.first)}"
    else:
        found, commit_line = ReleaseSearch(bucket_index.corpus, subject, good, bad, manner).run(words(releases)), ""
    if as_json:
        say_json({"event": "summary", **answer_row(found)})
    else:
        say(answer_text(found) + commit_line)
    if found.assumed:
        message = f"The answer rests on {' and '.join(found.assumed)}, which could not be tried."
        raise typer.Exit(unchecked_status(message, is_allowed=allow_unchecked))


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Without this, a build would outlive a `kill` of this process."""
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
