"""Says what a user's JAX function takes and gives, for `models/interface.py`."""

from typing import Any

import jax

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.jax.runtime.calling import arrays_of_call
from fuzzer.targets.frameworks.jax.runtime.loader import LoadedModel, as_numpy, fresh_function
from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import NO_SCENARIO, takes_compile


def described() -> tuple[dict[str, Any], list[Any]]:
    if takes_compile(case := fresh_function()):
        raise Problem(NO_SCENARIO)
    model, plan = LoadedModel(case), SOURCE["plan"]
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
    calls = [arrays_of_call(model, plan, number).values() for number in range(plan["calls"])]
    return answer, [[PROGRAM.to_numpy(as_numpy(x)) for x in arrays] for arrays in calls]


def layers() -> tuple[dict[str, Any], list[Any]]:
    raise Problem("a JAX function has no modules")
