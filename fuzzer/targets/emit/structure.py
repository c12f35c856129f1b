"""A program as a structure, which `script.py` and the snippet printer both read.

Statements, functions and the caller's steps are records. An expression is text, as a lowering wrote it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Framework, Mode


@dataclass(frozen=True)
class Output:
    """One result of the latest call of the compiled function."""

    at: int


# A variable's name or another expression, or a result that the caller has received.
Operand = str | Output


@dataclass(frozen=True)
class Statement:
    """`targets = value`. Without targets, `value` is the whole statement."""

    value: str
    targets: str = ""
    op: str = ""  # the "op:dtype" that an error on this line is counted under


@dataclass(frozen=True)
class Return:
    value: str
    op: str = "output"


@dataclass(frozen=True)
class Block:
    """A statement with a body, such as `with`. The header ends in its colon."""

    header: str
    body: tuple["Step", ...]
    op: str = ""
    decorator: str = ""  # for a `def`, the line above its header


@dataclass(frozen=True)
class Function:
    """A function that returns a list of results. It is `model`, or is defined inside `model`."""

    name: str
    parameters: tuple[str, ...]
    body: tuple["Step", ...]
    results: tuple[str, ...]
    op: str = ""


@dataclass(frozen=True)
class Backward:
    """One backward pass, which assigns a gradient to each target. `Autodiff.take` describes the other fields."""

    targets: tuple[str, ...]
    ys: tuple[Operand, ...]
    xs: tuple[str, ...]
    dys: tuple[Operand, ...]
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Invoke:
    """The caller calls the compiled function."""

    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Receive:
    """The caller gives a name to one result of the call, since it goes on to read or write that value."""

    name: str
    output: Output


Step = Statement | Return | Block | Function | Backward | Invoke | Receive


@dataclass(frozen=True)
class Caller:
    """What happens outside the compiled function, for each set of input values."""

    inputs: tuple[str, ...]
    steps: tuple[Step, ...]
    observed: tuple[Operand, ...]  # the values that are judged, in the order of `Graph.observed`


@dataclass(frozen=True)
class Program:
    """A graph, written for one mode of one framework. Two programs are equal if their code is."""

    definitions: tuple[Step, ...]  # the classes and functions that `model` uses, and that must be made outside it
    model: Function
    caller: Caller
    graph: Graph = field(compare=False)
    framework: Framework = field(compare=False)
    mode: Mode = field(compare=False)
    device: str = field(compare=False)
    captured: Mapping[str, Data] = field(compare=False)  # by key, the constants that are too large to spell out
