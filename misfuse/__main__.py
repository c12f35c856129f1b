"""The command's entry point. It takes over the signals first, since the imports take a second."""

import importlib.util
import os
import signal
import sys

from misfuse._names import claim_names

BAD_INPUT, UNCHECKED, INTERRUPTED = 2, 4, 130
# Every command imports these. The other libraries are imported only by the commands that use them.
_LIBRARIES = ("ml_dtypes", "numpy", "packaging", "platformdirs", "psutil", "pyarrow", "pydantic", "rich", "typer")


def main() -> None:
    is_campaign = sys.argv[1:2] == ["run"]
    # A resumed campaign may be a gate, which only its corpus knows.
    may_be_gate = not {"--fail-on-new", "--fail-on-any", "--resume"}.isdisjoint(sys.argv)
    campaigns_status = UNCHECKED if may_be_gate and "--allow-unchecked" not in sys.argv else 0

    def leave(*_: object) -> None:
        # An exception in the middle of an import can come out as any other error.
        os.write(2, b"Stopped before it started.\n")
        os._exit(campaigns_status if is_campaign else INTERRUPTED)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, leave)
    claim_names()
    try:
        from misfuse.cli.main import main as run_command
    except ImportError as error:
        # Python's own status for this would be 1, which means a finding.
        print(f"error: {_what_is_missing(error)}", file=sys.stderr)
        sys.exit(BAD_INPUT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler if is_campaign else signal.SIG_DFL)
    run_command()


def _what_is_missing(error: ImportError) -> str:
    """Names all the missing libraries at once, since a machine without a network makes each one a journey."""
    missing = [name for name in _LIBRARIES if name not in sys.modules and importlib.util.find_spec(name) is None]
    if missing:
        return f"{sys.executable} lacks {', '.join(missing)}. To install: pip install {' '.join(missing)}"
    return f"{error}. Install misfuse with its dependencies, as `pip install .` does."


if __name__ == "__main__":
    main()
