"""What a submitted Ray job runs."""

import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from cluster.ray.remote import JOB_FILE
from misfuse.cli.jobs import exit_line
from misfuse.cli.launch import launch
from misfuse.cli.main import exit_with_status
from misfuse.cli.night import run_night
from misfuse.cli.output import note


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `stop` then acts as Ctrl-C does
    arguments = json.loads(Path(JOB_FILE).read_text())
    start: Callable[..., int] = run_night if arguments.pop("is_night", False) else launch
    try:
        exit_with_status(lambda: sys.exit(start(**arguments)))
    except SystemExit as end:
        note(exit_line(arguments["job"], end.code))
        raise


if __name__ == "__main__":
    main()
