"""Failures of a corpus's storage. They say nothing about its files, so none of them counts as damage."""

import errno
import time
from collections.abc import Callable
from typing import TypeVar

from fuzzer.errors import InputError, MachineError

RETRY_AFTER_SECONDS = (0.2, 1.0)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)
_S3_REFUSALS = ("ACCESS_DENIED", "NO_SUCH_BUCKET", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH")
T = TypeVar("T")


class Unreachable(MachineError):
    """The storage did not answer, or failed. That may pass."""


class Refused(InputError):
    """The storage does not allow this, as when the corpus is read-only or its bucket is missing."""


def cause_of(error: OSError) -> str:
    return (error.strerror or str(error) or type(error).__name__).partition("\n")[0]


def failure_to(what: str, error: OSError) -> Exception:
    """Gives the error for the user. `what` completes "cannot"."""
    problem = f"cannot {what}: {cause_of(error)}"
    if error.errno in _FULL:
        return MachineError(f"{problem}. Nothing that it already holds is damaged; make room, and go on with --resume")
    if error.errno in _REFUSALS or any(word in problem for word in _S3_REFUSALS):
        return Refused(problem)
    return Unreachable(problem)


def retried(action: Callable[[], T], what: str) -> T:
    """Tries an action up to three times. A file that is missing is no failure, so FileNotFoundError passes through."""
    pauses = list(RETRY_AFTER_SECONDS)
    while True:
        try:
            return action()
        except FileNotFoundError:
            raise
        except OSError as error:
            if not pauses:
                raise failure_to(what, error) from None
        time.sleep(pauses.pop(0))
