"""Finds out, by tracing a user's JAX function, which calls it takes. The plans for its checks come of that."""

import contextlib
import functools
from typing import Any

import jax
import numpy as np

from fuzzer.targets.frameworks.jax.runtime.calling import Run, Stop, with_gradients
from fuzzer.targets.frameworks.jax.runtime.loader import LoadedModel, fresh_function, is_float
from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import takes_compile

# JAX raises these for code that breaks the documented rules of jax.jit, such as an `if` on a traced value.
BROKEN_RULES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


def is_mask(name: str, array: Any) -> bool:
    return "mask" in name.lower() or bool((np.asarray(array) < -1e3).any())


def is_varied(array: Any) -> bool:
    """Zeros and ones may be labels or flags, which the second call must not scale."""
    return not np.isin(np.asarray(array, np.float64), (0, 1)).all()


def model_plans(model: LoadedModel) -> dict[str, Any]:
    with explained("jax.jit cannot trace it on its inputs"):
        outputs = jax.eval_shape(model.outputs, model.arrays)
    sources = [name for name, x in model.arrays.items() if is_float(x) and not is_mask(name, x)]
    forward = {"calls": 2, "varied": [name for name in sources if is_varied(model.arrays[name])]}
    if not (sources and any(jax.numpy.issubdtype(y.dtype, np.floating) for y in outputs.values())):
        return {"forward": forward}
    training = {**forward, "grad": True, "backward": True, "sources": sources}
    try:
        with explained("JAX cannot take its gradients"):
            jax.eval_shape(functools.partial(with_gradients, model, training), model.arrays)
    except Problem as problem:
        training = {"calls": 0, "problem": f"{problem}; --no-gradients leaves this out"}
    return {"forward": forward, "training": training}


def traced_first(function: Any, **keywords: Any) -> Any:
    """Runs the function eagerly, once jax.jit has shown that it could trace it."""
    jitted = jax.jit(function, **keywords)

    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            with jax.disable_jit(False):
                jitted.trace(*args, **kwargs)
        except BROKEN_RULES as error:
            raise Stop from error
        except Exception:  # the eager call shows whether that is the function's own error
            pass
        return function(*args, **kwargs)

    return checked


def scenario_plan(scenario: Any) -> dict[str, Any]:
    if SOURCE["sizes"] or SOURCE["inputs"]:
        raise Problem("a scenario makes its own inputs, so it takes neither --inputs nor --size")
    run = Run({"raising": None}, traced_first, contextlib.nullcontext)
    with explained(f"{SOURCE['function']}(compile) raises in eager, or jax.jit cannot trace it"):
        run.play(scenario)
    plan = {"calls": max(len(run.calls), 1), "is_scenario": True, "raising": list(run.errors)}
    if not (run.calls or run.is_transformed):
        return {**plan, "problem": "the scenario never calls anything that it has passed to its `compile`"}
    return plan


def surveyed(_remarks: list[str]) -> dict[str, Any]:
    case = fresh_function()
    return {"forward": scenario_plan(case)} if takes_compile(case) else model_plans(LoadedModel(case))
