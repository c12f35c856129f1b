"""What a bug report must say about the install that it was found on."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def system() -> str:
    return f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.platform()}"


def commit_of(module: Any, own_commit: Callable[[], str]) -> str:
    try:
        return own_commit() or checked_out_commit(module)
    except AttributeError:
        return checked_out_commit(module)


def checked_out_commit(module: Any) -> str:
    folder, file = os.path.split(module.__file__)
    script = 'git ls-files --error-unmatch "$0" >/dev/null && git rev-parse HEAD'
    return subprocess.run(["sh", "-c", script, file], cwd=folder, capture_output=True, text=True).stdout.strip()


def install_of(module: Any) -> list[str]:
    """What tells one install from another: its folder, and the file that may alter it as Python starts."""
    altering = getattr(sys.modules.get("sitecustomize"), "__file__", None) or os.devnull
    return [os.path.dirname(os.path.realpath(module.__file__)), os.path.realpath(altering)]
