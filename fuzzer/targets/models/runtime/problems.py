"""What is wrong with a user's model or its inputs, in words for that user."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np

from fuzzer.targets.models.runtime.source import SOURCE


class Problem(Exception):
    """The model cannot be used at all."""


class NoGraph(Problem):
    """The model cannot be imported as a graph. It can still be run and checked."""


@contextlib.contextmanager
def explained(step: str, kind: type[Problem] = Problem) -> Iterator[None]:
    try:
        yield
    except Problem:
        raise
    except ModuleNotFoundError as error:
        raise Problem(
            f"it needs the package {error.name}, which {sys.executable} lacks."
            " Name an interpreter that has it, as in `--build mine=PYTHON -t torch@mine`"
        ) from None
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == SOURCE["path"]
        ]
        where = f" (line {lines[-1]})" if lines else ""
        raise kind(f"{step}{where}: {type(error).__name__}: {' '.join(str(error).split())[:500]}") from None


def given_inputs(names: list[str], path: str = "") -> dict[str, Any]:
    """The arrays of the user's .npz file. They go by these names, or as arr_0 and so on by position."""
    path = path or SOURCE["inputs"]
    if not path:
        return {}
    with explained(f"{path} is no file from numpy.savez"), np.load(path) as archive:
        arrays = dict(archive)
    by_position = {f"arr_{at}": name for at, name in enumerate(names)}
    given = {key if key in names else by_position.get(key, key): array for key, array in arrays.items()}
    if unknown := [key for key in given if key not in names]:
        raise Problem(f"{path} holds {unknown[0]}, and the model's inputs are {', '.join(names)}")
    return given


def check_size(what: str, size: int, limit: str) -> None:
    """Refuses more values than the limit of that name allows."""
    if size > SOURCE["limits"][limit]:
        raise Problem(f"{what} {size:,} values, which is past the limit of {SOURCE['limits'][limit]:,}")
