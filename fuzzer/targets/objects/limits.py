"""What each framework documents that it does not notice or replay. A program that depends on it is `unsupported`.

docs/reference/state.md is written from this list.
"""

from collections.abc import Callable
from dataclasses import dataclass

from fuzzer.graph.objects.dialect import Use


@dataclass(frozen=True)
class Limit:
    framework: str
    what: str  # a sentence without its full stop
    source: str
    applies: Callable[[Use], bool]


def _on(topic: str) -> Callable[[Use], bool]:
    return lambda use: use.action.topic == topic


def _changes_tensor_in_dict(use: Use) -> bool:
    """A module keeps its tensors in dicts, and so do an object and the global variables."""
    is_in_dict = use.kind.name != "tensor" or use.held not in ("argument", "closure")
    return use.action.topic == "metadata" and is_in_dict


def _is_no_plain_argument(use: Use) -> bool:
    kinds = ("list", "tuple", "nested_lists", "dict", "number", "float")
    return use.held != "argument" or use.kind.name not in kinds


def _writes_in_function(use: Use) -> bool:
    return (use.action.changes and not use.is_callers) or use.steers == "result"


def _needs_order_of_dict(use: Use) -> bool:
    return use.kind.name == "dict" and bool(use.steers) and use.action.topic in ("order", "reversed", "unpacking")


def _needs_value_of_number(use: Use) -> bool:
    """The length of a container is known to a trace, and the numbers in it are not."""
    if not use.steers or use.action.topic == "size":
        return False
    is_passed_on = use.action.topic in ("item", "lookup", "order", "reversed", "slice", "value")
    is_in_tensor_op = use.steers in ("term", "factor") or use.action.gives == "numbers"
    return not (is_passed_on and is_in_tensor_op) or use.action.name in ("sorted", "looked_up")


_DYNAMO = "torch/_dynamo/config.py"
_TF_FUNCTION = "The docstring of `tf.function`"
_JAX_FAQ = 'JAX\'s FAQ, under "`jit` changes the behavior of my function"'
_ONLY_ARGUMENTS = "Only numbers, lists, tuples and dicts that are passed as arguments make it trace again"
_ONLY_ONCE = "A write to a Python object happens only while the function is traced, and only tensors are returned"

LIMITS = (
    Limit(
        "torch",
        "Dynamo does not notice that a module's hooks have changed",
        f"`skip_nnmodule_hook_guards` in {_DYNAMO}",
        _on("hook"),
    ),
    Limit(
        "torch",
        "Dynamo does not notice that two parameters have become one",
        f"`skip_no_tensor_aliasing_guards_on_parameters` in {_DYNAMO}",
        _on("tying"),
    ),
    Limit(
        "torch",
        "Dynamo takes a tensor in an unchanged dict to keep its shape, its dtype and `requires_grad`",
        f"`skip_tensor_guards_with_matching_dict_tags` in {_DYNAMO}",
        _changes_tensor_in_dict,
    ),
    Limit(
        "torch",
        "Dynamo assumes that a function's `__defaults__` and the like are never replaced",
        f"`assume_dunder_attributes_remain_unchanged` in {_DYNAMO}",
        _on("dunder"),
    ),
    Limit(
        "torch",
        "Dynamo ignores `functools.lru_cache`, and traces the function under it",
        "Dynamo's warning in torch/_dynamo/variables/functions.py",
        _on("memo"),
    ),
    Limit("tensorflow", _ONLY_ARGUMENTS, f'{_TF_FUNCTION}, under "Retracing"', _is_no_plain_argument),
    Limit("tensorflow", _ONLY_ONCE, f"{_TF_FUNCTION}, on Python side effects", _writes_in_function),
    Limit(
        "tensorflow",
        "Python arguments are told apart by their values, so neither a shared list nor 2.0 for 2 is a change",
        f"{_TF_FUNCTION}, on polymorphic callables",
        lambda use: bool(use.steers) and use.action.topic in ("identity", "type", "sign"),
    ),
    Limit("tensorflow", "The order of a dict is ignored", "The docstring of `tf.nest.flatten`", _needs_order_of_dict),
    Limit("jax", _ONLY_ARGUMENTS, _JAX_FAQ, _is_no_plain_argument),
    Limit("jax", _ONLY_ONCE, _JAX_FAQ, _writes_in_function),
    Limit("jax", "A dict is rebuilt with its keys sorted", "jax/_src/tree_util.py", _needs_order_of_dict),
    Limit(
        "jax",
        "A number that is passed in becomes a tracer, so Python cannot look at its value",
        'JAX\'s page "Tracing"',
        _needs_value_of_number,
    ),
)


def broken_limit(framework: str, use: Use) -> Limit | None:
    return next((limit for limit in LIMITS if limit.framework == framework and limit.applies(use)), None)
