"""The errors that every layer shares. Each maps to one exit status of the command line."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input (exit status 2). The message is complete, and is shown as it is."""


class NoDevice(InputError):
    """A framework's install cannot use a GPU. That says nothing about the GPU."""


class DeviceError(InputError):
    """A GPU keeps failing its self-test."""


class MisfuseError(Exception):
    """misfuse itself or its machine failed (exit status 3). Never a finding."""


class MachineError(MisfuseError):
    """The machine failed, as when a disk is full or a compiler is killed. The message names the cause in one line."""


class CouldNotTell(InputError):
    """A question has no answer that can be trusted (exit status 4). The message says why."""


def suggest(word: str, known: Iterable[str], *, list_up_to: int = 12) -> str:
    """Text to append to an "unknown ..." message: the closest known word, or else a short list of them all."""
    choices = list(known)
    close = difflib.get_close_matches(word[:100], choices, n=1)
    if close:
        return f"; did you mean {close[0]!r}?"
    if 0 < len(choices) <= list_up_to:
        return f"; choose from {', '.join(choices)}"
    return ""
