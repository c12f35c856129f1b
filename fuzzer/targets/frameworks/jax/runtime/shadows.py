"""Interprets a program's jaxpr one primitive at a time, with or without noise, to learn how far rounding can move it.

Values are NumPy arrays between the primitives, so that the noise costs no compile.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.jax.runtime.undefined import left_open
from fuzzer.targets.native.runtime.arrays import Arrays, needs_exact_exponent, note_nonfinite, raise_if_refused
from fuzzer.targets.native.runtime.noise import Noise, disturbances, runs_that_end

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "eq_to", "lt_to", "le_to", "is_finite")
EXACT_PRIMITIVES = """abs argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp concatenate copy cummax cummin
dynamic_slice dynamic_update_slice floor gather iota max min neg optimization_barrier pad reduce_max reduce_min
reduce_window_max reduce_window_min reshape rev round scatter scatter-max scatter-min select_n sign slice sort split
squeeze stack stop_gradient tile top_k transpose unstack"""
KINDS = {
    **dict.fromkeys((*EXACT_PRIMITIVES.split(), *COMPARISONS), "exact"),
    **dict.fromkeys(("add", "add_any", "sub", "mul", "convert_element_type"), "adds"),
}
# These primitives only call a jaxpr, which is the parameter of this name.
CALLS = {
    **dict.fromkeys(("jit", "pjit", "remat2", "checkpoint"), "jaxpr"),
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
}
# What these give depends on the width of their operands, so a wide run leaves them narrow.
BOUND_TO_WIDTH = ("bitcast_convert_type", "nextafter")


def traced(arguments: list[Any]) -> tuple[Any, list[np.ndarray]]:
    """The jaxpr of one call, with its gradients, and the arrays to run it on."""
    tensors = [PROGRAM.to_tensor(*argument) for argument in arguments]
    return jax.make_jaxpr(lambda *xs: PROGRAM.call(PROGRAM.model, *xs))(*tensors), list(map(np.asarray, tensors))


def interpreted(closed: Any, arrays: list[np.ndarray], step: Callable[..., list[np.ndarray]]) -> list[np.ndarray]:
    """Runs a jaxpr, which may be closed over constants. `step(equation, operands)` gives an equation's results."""
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *arrays], strict=True))

    def read(variable: Any) -> np.ndarray:
        return np.asarray(variable.val, variable.aval.dtype) if hasattr(variable, "val") else values[variable]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name in CALLS:
            results = interpreted(equation.params[CALLS[equation.primitive.name]], operands, step)
        else:
            results = step(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def results_with(step: Callable[..., list[np.ndarray]], closed: Any, arrays: list[np.ndarray]) -> list[Any]:
    with np.errstate(all="ignore"):
        return [PROGRAM.to_numpy(array) for array in interpreted(closed, arrays, step)]


def applied(equation: Any, operands: list[np.ndarray], **changed: Any) -> list[np.ndarray]:
    results = equation.primitive.bind(*operands, **{**equation.params, **changed})
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))


def plain_run(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Gives the results of one call, and the fields of its `PlainRun`. Raises Refused if the framework refuses it."""
    remarks: dict[str, Any] = {}

    def watch(equation: Any, operands: list[np.ndarray]) -> list[np.ndarray]:
        results = applied(equation, operands)
        note_nonfinite([*operands, *results], remarks)
        if reason := left_open(equation.primitive.name, equation.params, operands):
            remarks["undefined"] = reason
        return results

    try:
        return results_with(watch, *traced(arguments)), remarks
    except Exception as error:
        raise_if_refused(arguments)
        if "tracer" in repr(error).lower():
            return [], {"invalid": "a call takes a tensor where jax.jit needs a Python value"}
        raise


def widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64) if Arrays().eps(array) else array


def wide_step(equation: Any, operands: list[np.ndarray]) -> list[np.ndarray]:
    """Runs a primitive with its floats in float64. Integers stay as they are, since XLA defines how they wrap."""
    params = equation.params
    if equation.primitive.name in BOUND_TO_WIDTH or any(hasattr(value, "eqns") for value in params.values()):
        narrow = [array.astype(variable.aval.dtype) for array, variable in zip(operands, equation.invars, strict=True)]
        return applied(equation, narrow)
    dtypes = {key: value for key, value in params.items() if isinstance(value, np.dtype)}
    changed = {key: np.dtype(np.float64) for key, dtype in dtypes.items() if jnp.issubdtype(dtype, jnp.floating)}
    return applied(equation, list(map(widened, operands)), **changed)


def disturbed_run(closed: Any, arrays: list[np.ndarray], sources: list[int], disturbance: Any) -> list[Any]:
    is_noisy = isinstance(disturbance, Noise)

    def step(equation: Any, operands: list[np.ndarray]) -> list[np.ndarray]:
        kind = KINDS.get(equation.primitive.name, "rounds")
        if equation.primitive.name in COMPARISONS or not disturbance.applies(kind, operands):
            return applied(equation, operands)
        given = [disturbance.operand(array, kind) for array in operands]
        if equation.primitive.name == "pow" and needs_exact_exponent(*operands):
            given[1] = operands[1]
        results = applied(equation, given)
        most = max((array.size for array in operands), default=1)
        return [disturbance.result(result, kind, most / max(result.size, 1)) for result in results]

    arrays = list(arrays)
    for at in sources if is_noisy else ():
        arrays[at] = disturbance.source(arrays[at], float(jnp.finfo(arrays[at].dtype).tiny))
    return results_with(step, closed, arrays)


def shadow_runs(
    arguments: list[Any], seeds: range, sources: list[int], _numbers: list[int], kind: str = "noisy"
) -> list[Any]:
    """A jaxpr is already decomposed, so runs of that kind are like the other noisy ones."""
    closed, arrays = traced(arguments)
    if kind == "wide":
        return [results_with(wide_step, closed, arrays)]
    attempts = [disturbances(Arrays(), kind, seed) for seed in seeds]
    return runs_that_end(lambda disturbance: disturbed_run(closed, arrays, sources, disturbance), attempts)
