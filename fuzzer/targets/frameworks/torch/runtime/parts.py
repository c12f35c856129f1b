"""Notes the patterns, passes, decompositions and lowerings that Inductor uses, and runs a program with some cures.

A cure leaves one of those parts out, or is one of the mends in mends.py. Nothing here outlasts the program, so a warm
runner can be used.
"""

import contextlib
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._inductor import graph, lowering

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime import hooks
from fuzzer.targets.frameworks.torch.runtime.mends import MENDS

# Patterns are parts of their own, and no graph compiles without the other two.
_PASSES_THAT_ARE_NO_PARTS = ("pass_pattern_", "decompose_", "stable_sort")


def cured(run: Callable[..., Any], calls: list[Any], cures: list[str]) -> Any:
    """Runs a program with these cures, and answers with those that had something to do."""
    acted = vars(PROGRAM).setdefault("ANSWER", [])  # with short cuts, a program is started more than once

    def act(cure: str) -> None:
        if cure not in acted:
            acted.append(cure)

    with contextlib.ExitStack() as stack:
        for cure in cures:
            kind, _, name = cure.partition(" ")
            # In a release that lacks what a cure changes, that cure does not act, and so proves nothing.
            with contextlib.suppress(AttributeError, KeyError):
                stack.enter_context(_CURES[kind](name, lambda cure=cure: act(cure)))
        return run(calls)


def _skipping(name: str, act: Callable[[], None]) -> Any:
    def around(its_name: str, stock: Any, *arguments: Any) -> Any:
        return act() if its_name == name else stock(*arguments)

    return around


def _op_named(name: str) -> Any:
    return operator.attrgetter(name.removeprefix("of "))(torch.ops)


def _without_lowering(name: str, act: Callable[[], None]) -> Any:
    """The op runs eager's kernel instead."""
    op = _op_named(name)

    def fallback(*arguments: Any, **keywords: Any) -> Any:
        act()
        return lowering.fallback_handler(op, add_to_fallback_set=False)(*arguments, **keywords)

    return hooks.replacing_entries(lowering.lowerings, {op: fallback})


@contextlib.contextmanager
def _without_decomposition(name: str, act: Callable[[], None]) -> Iterator[None]:
    op = _op_named(name)

    def declined(*_arguments: Any, **_keywords: Any) -> Any:
        act()
        return NotImplemented

    fallback = contextlib.nullcontext() if op in lowering.lowerings else _without_lowering(name, act)
    with hooks.around_decompositions(declined, [op]), fallback:
        yield


_CURES: dict[str, Callable[..., Any]] = {
    "mend": lambda name, act: MENDS[name](act),
    "pattern": lambda name, act: hooks.around_patterns(_skipping(name, act)),
    "pass": lambda name, act: hooks.around_passes(_skipping(name, act)),
    "decomposition": _without_decomposition,
    "lowering": _without_lowering,
}


def watched(run: Callable[..., Any], calls: list[Any]) -> list[Any]:
    """Runs a program, and answers with each part that its compile used, and the lines by which that part did its work.

    For a pass those are the lines that changed the graph. For any other part they are the lines of its own function.
    """
    used: dict[str, list[str]] = vars(PROGRAM).setdefault("ANSWER", {})

    def pattern(name: str, stock: Any, entry: Any, *arguments: Any) -> None:
        with _noting_own_lines(getattr(entry, "handler", None), used.setdefault(f"pattern {name}", []) if name else []):
            stock(entry, *arguments)

    def graph_pass(name: str, stock: Any, observer: Any, function: Any) -> Any:
        if name.startswith(_PASSES_THAT_ARE_NO_PARTS):
            return stock(observer, function)
        lines = used.get(f"pass {name}", [])
        try:
            with _noting_changes(function, observer.gm.graph, lines):
                return stock(observer, function)
        finally:
            if lines:
                used[f"pass {name}"] = lines

    def decompose(op: Any, stock: Any, *arguments: Any, **keywords: Any) -> Any:
        with _noting_own_lines(stock, used.setdefault(f"decomposition of {op}", [])):
            return stock(*arguments, **keywords)

    def lower(stock: Any, self: Any, op: Any, *arguments: Any) -> Any:
        if not isinstance(op, torch._ops.OpOverload) or op in lowering.fallbacks:
            return stock(self, op, *arguments)
        with _noting_own_lines(lowering.lowerings.get(op), used.setdefault(f"lowering of {op}", [])):
            return stock(self, op, *arguments)

    with contextlib.ExitStack() as stack:
        stack.enter_context(hooks.around_patterns(pattern))
        stack.enter_context(hooks.around_passes(graph_pass))
        stack.enter_context(hooks.around_decompositions(decompose))
        stack.enter_context(hooks.wrapping(graph.GraphLowering, "call_function", lower))
        try:
            run(calls)
        except Exception as error:  # the parts are wanted even if the program raises
            if type(error).__name__ == "Deferred":
                raise
    return []


def _code_of(function: Any) -> Any:
    return getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)


def _line_of(frame: Any) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


@contextlib.contextmanager
def _tracing(is_wanted: Callable[[Any], bool], note: Callable[[Any], None]) -> Iterator[None]:
    """Calls `note` with the frame, before each line of the code that is wanted."""

    def trace_line(frame: Any, event: str, _argument: Any) -> Any:
        if event == "line":
            note(frame)
        return trace_line

    earlier = sys.gettrace()
    sys.settrace(lambda frame, *_: trace_line if is_wanted(frame.f_code) else None)
    try:
        yield
    finally:
        sys.settrace(earlier)


def _noting_own_lines(function: Any, lines: list[str]) -> Any:
    own = _code_of(function)

    def note(frame: Any) -> None:
        if _line_of(frame) not in lines:
            lines.append(_line_of(frame))

    return _tracing(lambda code: code is own, note)


@contextlib.contextmanager
def _noting_changes(function: Any, fx_graph: Any, lines: list[str]) -> Iterator[None]:
    file = getattr(_code_of(function), "co_filename", None)

    def contents() -> list[Any]:
        return [(node, node.target, node.all_input_nodes) for node in fx_graph.nodes]

    last_line, last_contents = "", contents()

    def note(frame: Any) -> None:
        nonlocal last_line, last_contents
        if contents() != last_contents:
            last_contents = contents()
            if last_line not in lines:
                lines.append(last_line)
        last_line = _line_of(frame)

    with _tracing(lambda code: code.co_filename == file, note):
        yield
    note(sys._getframe())
