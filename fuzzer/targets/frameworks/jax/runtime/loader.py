"""Loads a user's JAX function with its example inputs, and names the arrays in their pytrees."""

import contextlib
import inspect
import random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fuzzer.targets.models.runtime.problems import Problem, explained, given_inputs
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import imported_function, model_and_inputs

# misfuse's own graphs need 64-bit types. A user's code gets JAX's default, and may turn them on by itself.
jax.config.update("jax_enable_x64", False)
LATEST: list[Any] = []  # the user's function, once the file has been imported


def seed_generators() -> None:
    np.random.seed(0)
    random.seed(0)


def fresh_function() -> Any:
    """An earlier run in this process may have changed the file's global variables, so the file is run again."""
    seed_generators()
    if not LATEST:
        LATEST.append(imported_function())
    else:
        with contextlib.suppress(Problem):  # it may register something that can be registered only once
            LATEST[0] = imported_function()
    seed_generators()
    return LATEST[0]


def is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray))


def is_float(value: Any) -> bool:
    return is_array(value) and bool(jnp.issubdtype(value.dtype, jnp.floating))


def is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and bool(jnp.issubdtype(value.dtype, jax.dtypes.prng_key))


def as_numpy(value: Any) -> np.ndarray:
    """A random key gives its bits, and a complex array its two parts along a new last axis."""
    array = np.array(jax.random.key_data(value) if is_key(value) else value)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def step_text(step: Any) -> str:
    key = getattr(step, "key", None)
    return f".{key}" if isinstance(key, str) and key.isidentifier() else str(step)


def named_leaves(name: str, tree: Any) -> dict[str, Any]:
    """The leaves of a pytree in JAX's order, under names such as `params.dense.w` and `output[0]`."""
    return {name + "".join(map(step_text, path)): leaf for path, leaf in jax.tree_util.tree_flatten_with_path(tree)[0]}


def named_outputs(returned: Any, name: str = "output") -> dict[str, Any]:
    """A named output goes by its name alone, as `logits`."""
    return {path.removeprefix(f"{name}."): y for path, y in named_leaves(name, returned).items()}


def parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # a built-in function has no signature
        parameters = inspect.Signature().parameters
    names = [name for name, one in parameters.items() if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return names[:count] if len(names) >= count else [f"arr_{at}" for at in range(count)]


class LoadedModel:
    """The user's function as one of a list of arrays. All other leaves of its arguments, such as numbers, are static.

    A function that is a pytree itself, as a module of Equinox is, has its own arrays among those as `self`.
    """

    def __init__(self, case: Any) -> None:
        if SOURCE["sizes"]:
            raise Problem("a JAX function takes its sizes from its inputs, so give those with --inputs and not --size")
        with explained(f"{SOURCE['function']}() raises"):
            returned = case()
        function, inputs = model_and_inputs(returned)
        self.has_keywords = isinstance(inputs, dict)
        if not self.has_keywords:
            inputs = inputs if type(inputs) in (tuple, list) else [inputs]
            inputs = dict(zip(parameter_names(function, len(inputs)), inputs))
        self.parameters = list(inputs)
        self.tree = jax.tree.structure([*inputs.values(), function])
        trees = [*inputs.items(), ("self", function)]
        self.leaves = dict(pair for name, tree in trees for pair in named_leaves(name, tree).items())
        self.arrays = {name: jnp.asarray(leaf) for name, leaf in self.leaves.items() if is_array(leaf)}
        with explained(f"{SOURCE['inputs']} does not fit it"):
            self.arrays = self.with_inputs(given_inputs(list(self.arrays)))

    def with_inputs(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        """Gives all of its arrays, with these in place of the examples of the same names."""
        arrays = dict(self.arrays)
        for name, array in inputs.items():
            if is_key(example := arrays[name]):
                arrays[name] = jax.random.wrap_key_data(array, impl=jax.random.key_impl(example))
            else:
                arrays[name] = jnp.asarray(array, example.dtype)
        return arrays

    def outputs(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Calls the function. A Python number that it returns becomes an array, as it does under jax.jit."""
        *values, function = jax.tree.unflatten(self.tree, {**self.leaves, **arrays}.values())
        returned = function(**dict(zip(self.parameters, values))) if self.has_keywords else function(*values)
        outputs = named_outputs(returned)
        self.output_names = list(outputs)  # jax.jit sorts a dict, and this keeps their order
        return {name: jnp.asarray(y) for name, y in outputs.items()}
