"""Which functions of jax.lax are tensor ops: those that take arrays and plain values, and only compute arrays."""

import inspect
from typing import Any

from jax import lax

# Collectives, control flow, sharding and approximate searches are defined in other modules than these.
MODULES = ("lax", "linalg", "slicing", "convolution", "special", "other", "loops")
# Their signatures do not say that they return an array.
UNANNOTATED = ("optimization_barrier", "stop_gradient", "symmetric_product")
# Random numbers, unwritten memory, tokens and tracing, should a release annotate them as arrays.
NO_TENSOR_OPS = ("rng_", "random_", "empty", "after_all", "create_token", "dce_sink", "infeed", "outfeed", "stage")


def is_tensor_op(name: str, function: Any) -> bool:
    if name.startswith(("_", *NO_TENSOR_OPS)) or not inspect.isfunction(inspect.unwrap(function)):
        return False
    signature = inspect.signature(function)
    gives_arrays = "Array" in str(signature.return_annotation) or name in UNANNOTATED
    return function.__module__.rpartition(".")[2] in MODULES and gives_arrays and "Callable" not in str(signature)


def tensor_ops() -> dict[str, Any]:
    """Each by its full name."""
    return {
        f"{namespace.__name__}.{name}": function
        for namespace in (lax, lax.linalg)
        for name, function in vars(namespace).items()
        if is_tensor_op(name, function)
    }
