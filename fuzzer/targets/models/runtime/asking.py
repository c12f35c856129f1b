"""Answers a question about a user's model, by calling a function of its framework's `runtime/interface.py`."""

from collections.abc import Callable
from typing import Any

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.problems import Problem


def run(question: Callable[[], tuple[dict[str, Any], list[Any]]]) -> list[Any]:
    """The question gives its answer, and lists of arrays to send back with it."""
    try:
        PROGRAM.ANSWER, arrays = question()
    except Problem as problem:
        PROGRAM.ANSWER, arrays = {"problem": str(problem)}, []
    return arrays
