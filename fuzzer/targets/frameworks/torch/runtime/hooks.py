"""Ways to get between Inductor and its patterns, passes, decompositions and lowerings, for one program only.

Each is a context manager. Its `around` is called in place of the stock function, with a name, that function, and the
function's own arguments.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from torch._inductor import decomposition, lowering, pattern_matcher
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

Around = Callable[..., Any]


def wrapping(owner: Any, name: str, around: Around) -> Any:
    """Calls `around(stock, ...)` in place of a module's function or a class's method."""
    stock = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *arguments, **keywords: around(stock, *arguments, **keywords))


@contextlib.contextmanager
def around_patterns(around: Around) -> Iterator[None]:
    def apply(stock: Any, entry: Any, *arguments: Any) -> None:
        name = getattr(entry, "pattern_name", None) or getattr(getattr(entry, "handler", None), "__name__", "")
        around(name, stock, entry, *arguments)

    with contextlib.ExitStack() as stack:
        for kind in pattern_matcher.PatternEntry.__subclasses__():
            stack.enter_context(wrapping(kind, "apply", apply))
        yield


@contextlib.contextmanager
def around_passes(around: Around) -> Iterator[None]:
    def apply(stock: Any, observer: Any, function: Any) -> Any:
        return around(observer.passname, stock, observer, function)

    with contextlib.ExitStack() as stack:
        for name in ("apply_gm_pass", "apply_graph_pass"):
            stack.enter_context(wrapping(GraphTransformObserver, name, apply))
        yield


@contextlib.contextmanager
def around_decompositions(around: Around, ops: Any = None) -> Iterator[None]:
    """It is for all ops unless `ops` names some."""
    table = decomposition.decompositions
    wrapped = {op: functools.partial(around, op, table[op]) for op in ops or table if op in table}
    with contextlib.ExitStack() as stack:
        stack.callback(decomposition.fast_random_decomps.cache_clear)
        stack.enter_context(replacing_entries(table, wrapped))
        decomposition.fast_random_decomps.cache_clear()
        yield


def around_lowerings(around: Around, ops: Any) -> Any:
    table = lowering.lowerings
    return replacing_entries(table, {op: functools.partial(around, op, table[op]) for op in ops if op in table})


@contextlib.contextmanager
def replacing_entries(table: dict[Any, Any], entries: dict[Any, Any]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, it keeps the other entries that Inductor adds to the table meanwhile."""
    before = {key: table[key] for key in entries if key in table}
    table.update(entries)
    try:
        yield
    finally:
        for key in entries:
            table.pop(key, None)
        table.update(before)
