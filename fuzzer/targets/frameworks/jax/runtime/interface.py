"""Says what a user's JAX function takes and gives, for `models/interface.py`."""

from typing import Any

import jax

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.jax.runtime.loader import LoadedModel, as_numpy, fresh_function, is_float, is_key
from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import NO_SCENARIO, takes_compile
from fuzzer.targets.models.runtime.varying import Inputs, Search


def described() -> tuple[dict[str, Any], list[Any]]:
    if takes_compile(case := fresh_function()):
        raise Problem(NO_SCENARIO)
    model = LoadedModel(case)
    with explained("jax.jit cannot trace it on its inputs"):
        jax.eval_shape(model.outputs, model.arrays)
    answer = {
        "inputs": list(model.arrays),
        "outputs": model.output_names,
        "shapes": {},
        "options": {name: repr(leaf) for name, leaf in model.leaves.items() if isinstance(leaf, (int, float, str))},
        "state": {},
        "weights": {},
        "is_stateless": True,
    }
    return answer, [[PROGRAM.to_numpy(as_numpy(x)) for x in model.arrays.values()]]


def later_calls() -> tuple[dict[str, Any], list[Any]]:
    """A float array that the export does not take is a weight, of which the export has its own copy. It is kept."""
    model = LoadedModel(fresh_function())
    examples = {name: PROGRAM.to_numpy(as_numpy(x)) for name, x in model.arrays.items()}
    first = {
        name: examples[name][1]
        for name, x in model.arrays.items()
        if not is_key(x) and (name in SOURCE["export_names"] or not is_float(x))
    }

    def call(inputs: Inputs) -> None:
        jax.eval_shape(model.outputs, model.with_inputs(inputs))

    answer, calls = Search(call, checks_indices=False).later_calls(first)
    return answer, [[(dtype, inputs.get(name, x)) for name, (dtype, x) in examples.items()] for inputs in calls]


def layers() -> tuple[dict[str, Any], list[Any]]:
    raise Problem("a JAX function has no modules")
