"""Makes programs that one of Inductor's pattern expressions matches.

An expression leaves operands and attributes open. They are drawn by the types in each op's schema, until eager takes
the call.
"""

import operator
from random import Random
from typing import Any

import torch
from torch._inductor import pattern_matcher as matcher

from fuzzer.targets.frameworks.torch.runtime.transcript import Transcript, name_of

TRIES_FOR_CALL = 25
FLOATS = (torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)
HOLES = (matcher.Arg, matcher.KeywordArg, matcher.ExclusiveKeywordArg, matcher.Ignored)
# These keywords say nothing that a graph can vary.
LEFT_OUT = ("layout", "pin_memory", "requires_grad")


def schema_of(function: Any, rng: Random) -> Any:
    """For a function with several overloads, that of any one."""
    if isinstance(function, torch._ops.OpOverload):
        return function._schema
    packet = getattr(torch.ops.aten, function.__name__)
    schemas = [getattr(packet, overload)._schema for overload in packet.overloads()]
    return rng.choice([schema for schema in schemas if "Tensor" in str(schema) and not schema.is_mutable])


class Example:
    def __init__(self, rng: Random) -> None:
        self.rng, self.transcript = rng, Transcript()
        self.shape = [rng.choice((2, 4, 4, 6)) for _ in range(rng.choice((2, 2, 3)))]
        self.named: dict[str, Any] = {}  # the values of the holes that have a name
        self.made: dict[int, Any] = {}  # the results of calls, by the id of their expression
        self.place = 0  # in the list that is being filled

    def text(self, pattern: Any) -> str:
        """Raises if eager takes none of the calls that were drawn."""
        outputs = pattern.outputs if isinstance(pattern, matcher.MultiOutputPattern) else [pattern]
        return self.transcript.ending_with([self.result_of(output) for output in outputs if output is not None])

    def result_of(self, call: Any) -> Any:
        if id(call) not in self.made:
            self.made[id(call)] = self.called(call)
        return self.made[id(call)]

    def called(self, call: Any) -> Any:
        function = self.rng.choice(call.fns)
        if function is operator.getitem:
            parts = self.result_of(call.args[0])
            return parts[self.place if isinstance(call.args[1], HOLES) else call.args[1]]
        is_cast = "convert_element_type" in str(function)
        callee = torch.Tensor.to if is_cast else function
        name_of(callee)
        error: Exception = ValueError()
        for _ in range(TRIES_FOR_CALL):
            named = dict(self.named)
            try:
                args, kwargs = self.arguments(call, schema_of(function, self.rng), named)
                result = callee(*args, **kwargs)
            except (RuntimeError, TypeError, IndexError, ValueError, KeyError) as refusal:
                error = refusal
                continue
            self.named |= named
            self.transcript.note(callee, args, kwargs, result)
            return result
        raise LookupError from error

    def arguments(self, call: Any, schema: Any, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        args: list[Any] = []
        for part, parameter in zip(call.args, schema.arguments):
            args.append(self.value_of(part, parameter, args, named))
        parameters = {parameter.name: parameter for parameter in schema.arguments}
        keywords = {key: part for key, part in call.kwargs.items() if key not in LEFT_OUT}
        return args, {key: self.value_of(part, parameters[key], args, named) for key, part in keywords.items()}

    def value_of(self, part: Any, parameter: Any, earlier: list[Any], named: dict[str, Any]) -> Any:
        if isinstance(part, HOLES):
            if not hasattr(part, "name"):
                return self.drawn(parameter, earlier)
            if part.name not in named:
                named[part.name] = self.drawn(parameter, earlier)
            return named[part.name]
        if isinstance(part, matcher.ListOf):
            return self.list_of(part.pattern)
        if isinstance(part, (list, tuple)):
            return [self.value_of(item, parameter, earlier, named) for item in part]
        return self.result_of(part) if isinstance(part, matcher.PatternExpr) else part

    def list_of(self, item: Any) -> list[Any]:
        """Gives an item for each part of a split. An expression that is not about a split gets two."""
        chain = [item]
        while chain[-1].fns != [operator.getitem] and hasattr(chain[-1].args[0], "fns"):
            chain.append(chain[-1].args[0])
        count = len(self.result_of(chain[-1].args[0])) if chain[-1].fns == [operator.getitem] else 2
        items = []
        for place in range(count):
            self.place = place
            for call in chain:
                self.made.pop(id(call), None)
            items.append(self.result_of(item))
        self.place = 0
        return items

    def drawn(self, parameter: Any, earlier: list[Any]) -> Any:
        kind, rng = str(parameter.real_type).removeprefix("Optional["), self.rng
        tensors = [value for value in torch.utils._pytree.tree_leaves(earlier) if torch.is_tensor(value)]
        shape = list(tensors[-1].shape) if tensors else self.shape
        if kind.startswith("Tensor"):
            return self.operand(parameter.name, shape, tensors)
        if kind.startswith("List[Tensor"):
            return [torch.randn(shape) for _ in range(rng.choice((2, 3)))]
        if kind.startswith(("List[int", "List[SymInt")):
            return self.integers(parameter.name, shape)
        if kind.startswith(("int", "SymInt")):
            return rng.randrange(-1, len(shape)) if "dim" in parameter.name else rng.choice((1, 2, 2, 3))
        choices: dict[str, Any] = {"bool": (True, True, False), "ScalarType": FLOATS, "Device": ("cpu",)}
        return rng.choice(choices.get(kind.rstrip("]"), (1, 2, 0.5, -1.5)))

    def operand(self, name: str, shape: list[int], before: list[torch.Tensor]) -> Any:
        if name == "index":
            return torch.zeros([*shape[:-1], 1], dtype=torch.int64)
        if not before:
            return torch.randn(shape)
        shapes = [shape, shape[-1:], [*shape[:-1], 1], [*shape[:-2], *shape[-1:], self.shape[-1]], []]
        return 2.5 if self.rng.random() < 0.2 else torch.randn(self.rng.choice(shapes), dtype=before[-1].dtype)

    def integers(self, name: str, shape: list[int]) -> list[int]:
        rng, size = self.rng, self.rng.choice(shape or [1])
        if "dim" in name:
            return rng.choice(([rng.randrange(-1, len(shape))], rng.sample(range(len(shape)), len(shape))))
        if "split" in name:
            return rng.choice(([1, size - 1], [size // 2, size - size // 2], [1] * size))
        return rng.choice((shape, shape[::-1], [*shape[1:], -1], [-1, size], self.shape))
