"""The `misfuse` command, and its exit statuses."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from fuzzer.errors import InputError, MisfuseError
from fuzzer.version import VERSION
from misfuse.cli import (
    bisect,
    coverage,
    doctor,
    export,
    importing,
    inventory,
    jobs,
    judge,
    listing,
    mark,
    minimize,
    replay,
    report,
    run,
    show,
    shrink,
    upkeep,
)
from misfuse.cli.output import BAD_INPUT, FAILED, note

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command("submit", help=jobs.SUBMIT_HELP)(run.run)
app.command()(jobs.status)
app.command()(jobs.stop)
app.command()(replay.replay)
app.command()(minimize.minimize)
app.command("import")(importing.import_)
app.command()(shrink.shrink)
app.command()(judge.judge)
app.command("list")(listing.list_buckets)
app.command()(show.show)
app.command()(export.export)
app.command()(mark.mark)
app.command()(report.report)
app.command()(coverage.coverage)
app.command()(bisect.bisect)
app.command()(upkeep.merge)
app.command()(upkeep.compact)
app.command()(upkeep.regroup)
app.command()(doctor.doctor)
app.command()(inventory.targets)
app.command()(inventory.ops)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"misfuse {VERSION}")
        raise typer.Exit


@app.callback()
def _misfuse(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Finds bugs in deep-learning compilers.

    Exit status: 0 fine, 1 a finding, 2 bad usage or input, 3 misfuse failed.
    """


def main() -> None:
    exit_with_status(lambda: app(prog_name=os.environ.get("MISFUSE_COMMAND", "misfuse")))


def exit_with_status(command: Callable[[], None]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        command()
    except InputError as error:
        note(f"error: {error}")
        sys.exit(BAD_INPUT)
    except MisfuseError as error:
        note(f"misfuse failed: {error}")
        sys.exit(FAILED)
    except Exception:
        note(f"{traceback.format_exc()}misfuse failed. This is a fault of its own, and no finding.")
        sys.exit(FAILED)
