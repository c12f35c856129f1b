"""The command's entry point. It takes over the signals first, since the imports take a second."""

import os
import signal
import sys

INTERRUPTED = 130


def main() -> None:
    is_campaign = sys.argv[1:2] == ["run"]

    def leave(*_: object) -> None:
        # An exception in the middle of an import can come out as any other error.
        os.write(2, b"Stopped before it started.\n")
        os._exit(0 if is_campaign else INTERRUPTED)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    from misfuse.cli.main import main as run_command

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler if is_campaign else signal.SIG_DFL)
    run_command()


if __name__ == "__main__":
    main()
