"""Notes the patterns, decompositions and lowerings that Inductor uses, and leaves out one of them."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import decomposition, graph, lowering, pattern_matcher

from fuzzer.targets.child.current import PROGRAM


def around_patterns(applies: Callable[[str], bool]) -> None:
    def guarded(stock: Any) -> Any:
        def apply(entry: Any, *arguments: Any) -> None:
            name = getattr(entry, "pattern_name", None) or getattr(getattr(entry, "handler", None), "__name__", "")
            if not name or applies(name):
                stock(entry, *arguments)

        return apply

    for kind in pattern_matcher.PatternEntry.__subclasses__():
        kind.apply = guarded(kind.apply)


def around_decompositions(applies: Callable[[str], bool]) -> None:
    def guarded(op: Any, stock: Any) -> Any:
        def decompose(*arguments: Any, **keywords: Any) -> Any:
            return stock(*arguments, **keywords) if applies(str(op)) else NotImplemented

        return decompose

    for op, stock in decomposition.decompositions.items():
        decomposition.decompositions[op] = guarded(op, stock)
    decomposition.fast_random_decomps.cache_clear()


def watched(run: Callable[..., Any], calls: list[Any]) -> list[Any]:
    """Runs a program, and answers with the kind and name of each part that its compile used."""
    used: list[list[str]] = []
    stock = graph.GraphLowering.call_function

    def note(kind: str, name: str) -> bool:
        used.extend([] if [kind, name] in used else [[kind, name]])
        return True

    def call_function(self: Any, target: Any, *arguments: Any) -> Any:
        if isinstance(target, torch._ops.OpOverload) and target not in lowering.fallbacks:
            note("lowering", f"of {target}")
        return stock(self, target, *arguments)

    around_patterns(lambda name: note("pattern", name))
    around_decompositions(lambda name: note("decomposition", f"of {name}"))
    graph.GraphLowering.call_function = call_function
    PROGRAM.ANSWER = used
    with contextlib.suppress(Exception):  # the parts are wanted even if the program raises
        run(calls)
    return []


def leave_out(kind: str, name: str) -> None:
    """An op without its decomposition or its lowering runs eager's kernel."""
    if kind == "pattern":
        around_patterns(lambda other: other != name)
        return
    op = operator.attrgetter(name.removeprefix("of "))(torch.ops)
    if kind == "decomposition":
        around_decompositions(lambda other: other != str(op))
    if kind == "lowering" or op not in lowering.lowerings:
        lowering.lowerings[op] = lowering.fallback_handler(op)
