"""Where in a framework an error was raised."""

import re

_FRAME = re.compile(r'^ *File "(.*)", line \d+, in (\S+)$', re.MULTILINE)


def place_of(trace: str) -> str:
    """Gives the function and file of a traceback's last frame. It is empty if that is not in an installed package."""
    # A message may end by quoting a line of the program, whose file has a name in angle brackets.
    frames = [(path, function) for path, function in _FRAME.findall(trace) if not path.startswith("<")]
    if not frames:
        return ""
    path, function = frames[-1]
    _, is_installed, inside = path.rpartition("-packages/")
    return f"{function} in {inside}" if is_installed and not inside.startswith("fuzzer/") else ""
