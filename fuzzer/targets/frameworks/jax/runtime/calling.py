"""Makes the calls of a user's JAX function or scenario, and notes what each returns."""

import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import trace_state_clean

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.jax.runtime.intercepting import like
from fuzzer.targets.frameworks.jax.runtime.loader import (
    LoadedModel,
    as_numpy,
    fresh_function,
    is_array,
    is_float,
    named_leaves,
    named_outputs,
)
from fuzzer.targets.models.runtime.observation import ANSWER, Observation, is_number, leaves
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.varying import SCALE, saved_inputs


class Stop(BaseException):
    """Ends a run that has left eager's path. A scenario's own `except Exception` does not catch it."""


def with_gradients(model: LoadedModel, plan: dict[str, Any], arrays: dict[str, Any]) -> tuple[Any, Any]:
    """Each output gets random weights. With ones, the gradient of a norm or a softmax would be zero."""

    def forward(sources: dict[str, Any]) -> tuple[Any, Any]:
        outputs = model.outputs({**arrays, **sources})
        return {name: y for name, y in outputs.items() if is_float(y)}, outputs

    floats, backward, outputs = jax.vjp(forward, {name: arrays[name] for name in plan["sources"]}, has_aux=True)
    weights = {}
    for name, y in floats.items():
        generator = np.random.default_rng(zlib.crc32(plan.get("reference_names", {}).get(name, name).encode()))
        weights[name] = np.asarray(generator.standard_normal(y.shape, np.float32)).astype(y.dtype)
    return outputs, backward(weights)[0]


def arrays_of_call(model: LoadedModel, plan: dict[str, Any], number: int) -> dict[str, Any]:
    if number == 0:
        return model.arrays
    if plan["later_inputs"]:
        return model.with_inputs(dict(zip(model.arrays, saved_inputs(plan["later_inputs"][number - 1]))))
    scaled = {name: (np.asarray(model.arrays[name]) * SCALE) for name in plan["varied"]}
    return {**model.arrays, **{name: like(array, model.arrays[name]) for name, array in scaled.items()}}


def digest(arguments: Any) -> int:
    arrays = [leaf for leaf in jax.tree.leaves(arguments) if is_array(leaf) and not isinstance(leaf, jax.core.Tracer)]
    return zlib.crc32(repr([zlib.crc32(as_numpy(x).tobytes()) for x in arrays]).encode())


class Run:
    """One run of the user's program.

    `jit` compiles a function, or gives it back as it is. `around_calls` gives the context that such a function runs in.
    Everything else runs op by op, so that it is the same in every run.
    """

    def __init__(self, plan: dict[str, Any], jit: Callable[..., Any], around_calls: Callable[[], Any]) -> None:
        self.plan, self.jit, self.around_calls = plan, jit, around_calls
        self.seen = Observation()
        self.start = 0  # a digest of the first call's arguments
        self.names: list[str] = []  # of the function in each call of a scenario
        self.calls: list[str] = []  # such as "call 2 of step"
        self.errors: dict[int, str] = {}  # by call
        self.is_in_call = False
        self.afterwards = contextlib.ExitStack()
        self.is_transformed = False

    def observed(self) -> list[Any]:
        case = fresh_function()
        if self.plan["is_scenario"]:
            self.play(case)
        else:
            self.call_model(LoadedModel(case))
        starts = [*ANSWER.get("starts", []), self.start]
        arrays = self.seen.handed_over(starts=starts, calls=self.calls, errors=self.errors)
        return [PROGRAM.to_numpy(array) for array in arrays]

    def note(self, key: str, value: Any) -> None:
        if not (is_array(value) or is_number(value)):
            self.seen.facts[key] = repr(value) if isinstance(value, (str, bytes)) else f"a {type(value).__name__}"
            return
        if " gradient " not in key:
            self.seen.facts[key] = "a tensor"
        if (array := as_numpy(value)).dtype.name in SOURCE["dtypes"]:
            self.seen.keep(key, array, np.asarray)
        elif array.dtype.kind == "u":  # such as the bits of a random key
            self.seen.keep(key, array.astype(np.int64), np.asarray)
        else:
            self.seen.unchecked[key] = f"misfuse cannot compare an array of {array.dtype.name}"

    @contextlib.contextmanager
    def in_call(self) -> Iterator[None]:
        self.is_in_call = True
        try:
            with self.around_calls():
                yield
        finally:
            self.is_in_call = False

    def called(self, compiled: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.start = self.start or digest((args, kwargs))
        with self.in_call():
            if SOURCE.get("kind") == "wide":
                args, kwargs = jax.tree.map(lambda x: x.astype(jnp.float64) if is_float(x) else x, (args, kwargs))
            return jax.block_until_ready(compiled(*args, **kwargs))

    def call_model(self, model: LoadedModel) -> None:
        def function(arrays: dict[str, Any]) -> tuple[Any, Any]:
            return with_gradients(model, self.plan, arrays) if self.plan["backward"] else (model.outputs(arrays), {})

        compiled = self.jit(function)
        for number in range(self.plan["calls"]):
            outputs, gradients = self.called(compiled, [arrays_of_call(model, self.plan, number)], {})
            for name in model.output_names:
                self.note(f"{number} output {name}", outputs[name])
            for name, gradient in gradients.items():
                self.note(f"{number} gradient {name}.grad", gradient)

    def play(self, scenario: Any) -> None:
        try:
            with jax.disable_jit(), self.afterwards:
                returned = scenario(self.compile)
        except Stop as stop:
            if stop.__cause__:
                raise stop.__cause__ from None
            return
        for name, value in named_outputs(returned, "result").items():
            for path, leaf in leaves(name, value, is_array):  # an object that is no pytree may hold arrays too
                self.note(f"0 result {path}", leaf)

    def compile(self, function: Any = None, **keywords: Any) -> Any:
        """This is what a scenario is given. It takes what jax.jit takes."""
        if function is None:
            return functools.partial(self.compile, **keywords)

        def with_arrays(*args: Any, **kwargs: Any) -> Any:
            """jax.jit makes an array of every Python number that it returns, and so eager must too."""
            return jax.tree.map(jnp.asarray, function(*args, **kwargs))

        compiled = self.jit(functools.wraps(function, updated=())(with_arrays), **keywords)

        @functools.wraps(function, updated=())
        def observed(*args: Any, **kwargs: Any) -> Any:
            if self.is_in_call:
                return compiled(*args, **kwargs)
            if not trace_state_clean():
                return self.transformed_call(compiled, args, kwargs)
            return self.call(getattr(function, "__name__", type(function).__name__), compiled, args, kwargs)

        return observed

    def transformed_call(self, compiled: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Under jax.grad or jax.vmap a call has no values to note. What follows from it may differ by rounding."""
        # If this is the first call, the next one's arguments may come from compiled code, and so are no inputs.
        self.start = self.start or digest((args, kwargs))
        if not self.is_transformed and SOURCE["task"] != "mode":
            if SOURCE.get("kind") == "wide":
                raise NotImplementedError("a transformed call cannot be run in float64")
            self.afterwards.enter_context(self.around_calls())
        self.is_transformed = True
        with self.in_call():
            return compiled(*args, **kwargs)

    def call(self, name: str, compiled: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        number, raising = len(self.calls), self.plan["raising"]
        self.names.append(name)
        self.calls.append(f"call {self.names.count(name)} of {name}")
        try:
            returned = self.called(compiled, args, kwargs)
        except Exception as error:
            self.errors[number] = f"{type(error).__name__}: {error}"
            self.seen.facts[f"{number} call it"] = "raises"
            if raising is None or number in raising:
                raise
            raise Stop from error
        self.seen.facts[f"{number} call it"] = "returns"
        if number in (raising or ()):
            raise Stop
        for path, y in named_outputs(returned).items():
            self.note(f"{number} output {path}", y)
        return self.realigned(number, returned)

    def realigned(self, number: int, returned: Any) -> Any:
        """Goes on with eager's values, so that each call is judged from the same start and rounding cannot pile up."""
        if "scratch" not in SOURCE:
            return returned
        path, outputs = os.path.join(SOURCE["scratch"], f"call{number}.npz"), named_leaves("output", returned)
        floats = {name: y for name, y in outputs.items() if is_float(y)}
        if SOURCE["task"] == "plain":
            dtypes = {f"dtype of {name}": np.array(y.dtype.name) for name, y in floats.items()}
            arrays: dict[str, Any] = {name: PROGRAM.to_numpy(y)[1] for name, y in floats.items()}
            np.savez(path, **{**arrays, **dtypes})
        elif os.path.exists(path):
            with np.load(path) as recorded:
                for name, y in floats.items():
                    if name not in recorded or recorded[name].shape != y.shape:
                        continue
                    dtype = jnp.dtype(str(recorded[f"dtype of {name}"]))
                    if dtype == y.dtype or SOURCE.get("kind") == "wide":
                        outputs[name] = like(recorded[name], y, dtype)
        return jax.tree.unflatten(jax.tree.structure(returned), outputs.values())
