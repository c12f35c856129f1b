"""Finds the Python numbers that a model reads from its tensors. They are as private as the tensors are."""

import contextlib
import math
import re
import sys
from collections.abc import Collection, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

READING_METHODS = ("item", "tolist", "numpy", "__float__", "__int__", "__index__")


@contextlib.contextmanager
def noting_untraced_reads() -> Iterator[list[str]]:
    """Collects the name of each method that gives the model real values, where torch.export usually gives symbols.

    That happens for a tensor that is no part of a module. The program then has literals that do not show their source.
    """
    reads: list[str] = []

    def noting(name: str) -> Any:
        stock = getattr(torch.Tensor, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            value = stock(*args, **kwargs)
            if not all(isinstance(x, (torch.SymInt, torch.SymFloat, torch.SymBool)) for x in tree_leaves(value)):
                reads.append(name)
            return value

        return method

    with contextlib.ExitStack() as patches:
        for name in READING_METHODS:
            patches.enter_context(mock.patch.object(torch.Tensor, name, noting(name)))
        yield reads


def reads_a_number(node: Any) -> bool:
    return bool(re.search(r"\.(item|_local_scalar_dense)\.", str(node.target)))


def tells_nothing(number: float, sizes: Collection[int]) -> bool:
    """Whether a graph may spell out this number, wherever it came from.

    That holds for a number of one significant digit, for the end of an open slice, and for a size that the graph shows.
    """
    if isinstance(number, int) and (number == sys.maxsize or number in sizes):
        return True
    return not math.isfinite(number) or float(f"{number:.1g}") == number
