"""Runs the user's model in the mode, plainly, or as shadows."""

from typing import Any

import numpy as np

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.observation import ANSWER
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.native.runtime.noise import Refused


def run(original: Any, shadows: Any) -> list[Any]:
    """Takes the framework's modules of those names."""
    PROGRAM.ANSWER = ANSWER
    if SOURCE["task"] == "mode":
        return [original.mode_run()]
    arguments, sources = original.starting_values()
    if SOURCE.get("each_run"):
        return list(shadows.shadow_runs(arguments, SOURCE["seeds"], sources, [], SOURCE["kind"]))
    if SOURCE["task"] == "shadows":
        return extremes_of_shadows(shadows, arguments, sources)
    try:
        results, remarks = shadows.plain_run(arguments, **getattr(original, "PLAIN_OPTIONS", {}))
    except Refused as refusal:
        results, remarks = [], {"refusal": str(refusal)}
    ANSWER["remarks"] = {**ANSWER.get("remarks", {}), **remarks}
    return [results] if "keys" in ANSWER and len(results) == len(ANSWER["keys"]) else []


def extremes_of_shadows(shadows: Any, arguments: list[Any], sources: list[int]) -> list[Any]:
    """Gives two runs, with the least and the greatest value of each element.

    A band depends on no other values, and so any number of shadows takes the memory of two. The greatest is a NaN if
    any shadow has one, and the least only if all have.
    """
    extremes: list[Any] = []
    error = None
    for seed in SOURCE["seeds"]:
        try:
            runs = shadows.shadow_runs(arguments, range(seed, seed + 1), sources, [], SOURCE["kind"])
        except Exception as its_error:  # the other shadows then give a narrower band, so nothing wrong can pass
            runs, error = [], its_error
        if runs:
            extremes = with_run(extremes, runs.pop())
    if error and not extremes:
        raise error
    return extremes


def with_run(extremes: list[Any], results: list[Any]) -> list[Any]:
    if not extremes:
        return [results]
    if len(extremes) == 1:  # they are copied, since they are then written in place
        extremes = [[(dtype, np.array(array)) for dtype, array in extremes[0]] for _ in range(2)]
    for kept, pick in zip(extremes, (np.fmin, np.maximum)):
        for at, (dtype, array) in enumerate(results):
            kept[at] = dtype, folded(pick, kept[at][1], array)
    return extremes


def folded(pick: Any, kept: np.ndarray, array: np.ndarray) -> np.ndarray:
    """If the shape varies among the shadows, the result has a shape that no plain run has, which says so."""
    if kept.shape != array.shape:
        return np.empty((0,) * 9, array.dtype)
    return np.asarray(pick(kept, array, out=kept))
