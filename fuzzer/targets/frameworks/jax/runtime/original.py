"""Runs the user's own JAX code: compiled by a mode, or op by op for the baseline and the shadows.

Importing it replaces what the program's `build` uses, and the functions of shadows.py that read a program.
"""

import functools
import os
import types
from collections.abc import Callable
from typing import Any

import jax

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.jax.runtime import shadows
from fuzzer.targets.frameworks.jax.runtime.calling import Run
from fuzzer.targets.frameworks.jax.runtime.intercepting import in_float64, intercepted
from fuzzer.targets.models.runtime.source import SOURCE

if SOURCE["task"] != "mode":
    # Op by op means one compile for each, and the shadows' processes all need the same ones.
    jax.config.update("jax_compilation_cache_dir", os.path.join(SOURCE["scratch"], "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def uncompiled(function: Any, **_keywords: Any) -> Any:
    return function


def jit_with_options(_model: Any, **options: Any) -> Any:
    """Takes the place of jax.jit in the program, so that a mode's `build` gives its compiler and not its model."""
    return functools.partial(jax.jit, **options)


def mode_run() -> list[Any]:
    jit = PROGRAM.build()
    # The baseline also turns off each jax.jit inside the user's code.
    return Run(SOURCE["plan"], jit, lambda: jax.disable_jit(jit is uncompiled)).observed()


def starting_values() -> tuple[list[Any], list[int]]:
    """Gives nothing, since each run loads the model afresh."""
    return [], []


def traced(_arguments: list[Any]) -> tuple[Any, list[Any]]:
    return None, []


def raise_if_refused(_arguments: list[Any]) -> None:
    """Does nothing, since the survey has shown that JAX takes the function."""


def results_with(step: Callable[..., list[Any]], _closed: Any, _arrays: list[Any]) -> list[Any]:
    around_calls = in_float64 if SOURCE.get("kind") == "wide" else functools.partial(intercepted, step)
    return Run(SOURCE["plan"], uncompiled, around_calls).observed()


PROGRAM.model, PROGRAM.jax = uncompiled, types.SimpleNamespace(**{**vars(jax), "jit": jit_with_options})
vars(shadows).update(traced=traced, raise_if_refused=raise_if_refused, results_with=results_with)
