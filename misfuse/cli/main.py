"""The `misfuse` command, and its exit statuses."""

import logging
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from fuzzer.errors import CouldNotTell, InputError, MisfuseError
from fuzzer.log import logging_to
from fuzzer.version import VERSION
from misfuse.cli import (
    bisect,
    coverage,
    digest,
    doctor,
    export,
    importing,
    inventory,
    jobs,
    judge,
    listing,
    mark,
    minimize,
    nightly,
    replay,
    report,
    retest,
    run,
    show,
    shrink,
    status,
    upkeep,
)
from misfuse.cli.help import GroupedCommands, GroupedOptions, examples
from misfuse.cli.output import BAD_INPUT, FAILED, UNCHECKED, note, show_record

_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Campaigns": {
        "run": run.run,
        "submit": run.run,
        "status": status.status,
        "stop": jobs.stop,
        "coverage": coverage.coverage,
    },
    "Your own graphs and models": {
        "replay": replay.replay,
        "minimize": minimize.minimize,
        "import": importing.import_,
        "judge": judge.judge,
    },
    "Triage": {
        "list": listing.list_buckets,
        "show": show.show,
        "export": export.export,
        "mark": mark.mark,
        "report": report.report,
        "bisect": bisect.bisect,
    },
    "Over time": {"nightly": nightly.nightly, "retest": retest.retest, "digest": digest.digest},
    "Upkeep": {"shrink": shrink.shrink, "merge": upkeep.merge, "compact": upkeep.compact, "regroup": upkeep.regroup},
    "This machine": {"doctor": doctor.doctor, "targets": inventory.targets, "ops": inventory.ops},
}
_EXAMPLES = {
    "run": examples(
        "run -t torch -t jax --time 10m",
        "run -t torch:inductor --focus aten.addmm --dtypes float16",
        "run -t torch@mine --build mine=PYTHON --against torch --diff my.patch --fail-on-any --stop-at-first",
    ),
    "submit": examples("submit -t torch --time 10h --corpus s3://bucket/nightly --address http://10.0.0.1:8265"),
    "status": examples("status", "status --workers", "status --logs --campaign 20270104"),
    "coverage": examples("coverage --campaign last --ops", "coverage --lcov torch.info"),
    "replay": examples(
        "replay bf32", "replay model.py:case -t torch:inductor", "replay --all -t torch==2.14.1 --fail-on-new"
    ),
    "minimize": examples("minimize model.onnx -t onnxruntime -o small.graph"),
    "import": examples("import model.py:case -o model.graph"),
    "judge": examples("export sum.graph --inputs in.npz", "judge sum.graph out.npz"),
    "list": examples("list --framework torch --verdict wrong-value --status open"),
    "show": examples("show bf32", "show bf32 > bug.graph"),
    "export": examples(
        "export bf32 --format snippet",
        "export bf32 --format markdown --check-newest",
        "export --framework torch --status open --format pytest -o tests/",
    ),
    "mark": examples("mark bf32 reported --url URL", 'mark --search "not implemented" not-a-bug'),
    "bisect": examples(
        "bisect bf32 --good 2.9.1 --bad 2.13.0",
        "bisect bf32 --repo ~/pytorch --good v2.12.0 --bad main --build-command ~/build.sh",
    ),
    "nightly": examples(
        "nightly -t torch==latest --time 6h",
        "nightly -t torch==latest --time 6h --corpus s3://bucket/nightly --submit --address http://10.0.0.1:8265",
    ),
    "retest": examples("retest -t torch==latest", "retest -t torch@new --build new=PYTHON --build old=PYTHON"),
    "digest": examples("digest", "digest --since 7d --format markdown"),
    "doctor": examples("doctor", "doctor --device cuda -t torch -t jax --time 8m --bundle first-gpu.zip"),
}

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog=examples("run -t torch --time 10m", "list", "export ID --format snippet"),
)
for _group, _commands in _COMMANDS.items():
    for _name, _command in _commands.items():
        _help = jobs.SUBMIT_HELP if _name == "submit" else None
        app.command(_name, cls=GroupedOptions, help=_help, epilog=_EXAMPLES.get(_name), rich_help_panel=_group)(
            _command
        )


def _print_version(asked: bool) -> None:
    if asked:
        print(f"misfuse {VERSION}")
        raise typer.Exit


@app.callback()
def _misfuse(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Finds bugs in deep-learning compilers.

    misfuse makes small tensor programs, called graphs, and runs them on a target: a framework such as torch, perhaps
    in one release or mode, such as torch==2.13.0:inductor. A graph that fails there, and fails again in a fresh
    process, is a finding. Findings that seem to have one cause share a bucket, so each bucket is one bug to file.
    They are all stored in the corpus, which is the folder misfuse-corpus unless you name another.

    The exit status is 0 if all is well, 1 for a finding in a command that checks something, 2 for bad usage or input,
    3 if misfuse or the machine failed, and 4 if something could not be checked.
    """


def main() -> None:
    exit_with_status(lambda: app(prog_name=os.environ.get("MISFUSE_COMMAND", "misfuse")))


def exit_with_status(command: Callable[[], None]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with logging_to(show_record, logging.DEBUG):
            command()
    except CouldNotTell as error:
        note(f"could not tell: {error}")
        sys.exit(UNCHECKED)
    except InputError as error:
        note(f"error: {error}")
        sys.exit(BAD_INPUT)
    except MisfuseError as error:
        note(f"misfuse failed: {error}")
        sys.exit(FAILED)
    except ModuleNotFoundError as error:
        note(
            f"error: this command needs a library that {sys.executable} lacks: {error.name}. Install it there with pip."
        )
        sys.exit(BAD_INPUT)
    except Exception:
        note(
            f"{traceback.format_exc()}misfuse failed. This is a bug in misfuse, and no finding."
            " Please report it with the traceback above."
        )
        sys.exit(FAILED)
