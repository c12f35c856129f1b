"""The flags of `misfuse nightly`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cluster.settings.flags import parse_duration
from fuzzer.errors import InputError
from misfuse.cli import options
from misfuse.cli.digest import Form, check_form
from misfuse.cli.files import check_writable
from misfuse.cli.jobs import submit
from misfuse.cli.night import run_night
from misfuse.cli.run import Config, CorpusOrDefault, StartFrom, read_campaign, with_flags_of_settings

_BISECT_HELP = (
    "After fuzzing, spend up to this long on shrinking findings and on bisecting releases."
    " Work that does not fit waits for the next night, and 0 skips both."
)


@with_flags_of_settings
def nightly(
    corpus: CorpusOrDefault = None,
    start_from: StartFrom = None,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    config: Config = None,
    bisect_time: Annotated[str, typer.Option(metavar="DURATION", help=_BISECT_HELP)] = "20m",
    form: Form = "text",
    summary: Annotated[
        Path | None,
        typer.Option(metavar="FILE.md", readable=False, help="Also append the digest to this file, in Markdown."),
    ] = None,
    as_job: Annotated[
        bool, typer.Option("--submit", help="Run it all as a job on the Ray cluster at --address.")
    ] = False,
    wait: Annotated[
        bool,
        typer.Option("--wait", help="With --submit, show the job's output until it ends, and exit with its status."),
    ] = False,
    with_dependencies: Annotated[
        bool,
        typer.Option(
            "--with-dependencies", help="With --submit, have pip install the libraries that misfuse needs on the nodes."
        ),
    ] = False,
    allow_unchecked: options.AllowUnchecked = False,
    as_json: options.AsJson = False,
    **flags: Any,
) -> None:
    """Do a night's work on a new build: retest old bugs, fuzz, bisect, and say what changed.

    This is the one command for cron or a CI schedule. It ends by printing the digest, as `digest` does. If it is cut
    short, run the same command again to continue.

    It exits 1 if a bug is new or came back, 3 if misfuse or the machine failed, and 4 if it was cut short or an open
    bug was not checked.
    """
    check_form(form)
    seconds = 0 if bisect_time.strip() == "0" else parse_duration(bisect_time, "--bisect-time")
    if as_job and summary:
        raise InputError("--summary cannot go with --submit, since a job cannot write to this machine")
    if not as_job and (wait or with_dependencies):
        raise InputError(f"{'--wait' if wait else '--with-dependencies'} goes with --submit")
    if summary:
        check_writable(summary)
    values, where, given = read_campaign(flags, config, corpus, start_from, inputs, size)
    if not values.get("targets"):
        raise InputError("name the build to test, as in -t torch==latest")
    manner: dict[str, Any] = {
        "given": given,
        "allow_unchecked": allow_unchecked,
        "bisect_seconds": seconds,
        "form": form,
    }
    if as_job:
        manner["is_night"] = True
        raise typer.Exit(submit(values, where, manner, with_dependencies=with_dependencies, wait=wait, as_json=as_json))
    raise typer.Exit(run_night(values, where, **manner, summary=summary, as_json=as_json))
