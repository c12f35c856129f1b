"""What the judge needs to know of a computation: the values that come back, and what each of them may be.

There are three kinds of reference. `PortableReference` works out bounds in NumPy from what each op means.
`ShadowReference` knows no op: it takes a framework's own eager results, and learns from noisy runs how far rounding
can move them. `ObjectReference` takes the texts that describe an uncompiled run of a program with Python objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array, TensorType
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.framework import Mode
from oracles.envelope.interval import Interval
from oracles.verdicts import Judgement, Place


@dataclass(frozen=True)
class Observed:
    """One value that a call gives back."""

    name: str  # as the user reads it, such as "output v3", "logits" or "fc.weight.grad"
    kind: Literal["output", "gradient", "input"] = "output"  # an input is an argument or a buffer, after the call
    when: str = ""  # follows the name and the index, as " in call 2 of decode" does
    is_text: bool = False  # its array holds the bytes of a description, which must be the expected one


@dataclass(frozen=True)
class Sharpness:
    """How well one value was checked."""

    resolution: float | None = None  # about the least relative error that would not pass; None if nothing measures it
    left_out: str = ""  # why the value, or a part of it, was not judged
    is_edge_case: bool = False  # this call says little about the value, and most of the other calls check it


class Reference(Protocol):
    """A call's number may be one past the last, for the repeat of the first call that a program ends with."""

    @property
    def name(self) -> str:
        """Who gives the expected values, such as "eager"."""

    @property
    def call_count(self) -> int: ...

    @property
    def failure(self) -> str:
        """Why the reference itself could not be made. It is empty if all is well."""

    def observed(self, call: int) -> Sequence[Observed]: ...

    def why_undefined(self, call: int) -> str:
        """Why nothing that this call gives can be judged. It is empty if something can."""

    def excuse(self, fault: Judgement) -> Judgement | None:
        """What to say in place of this finding, if the framework is not to blame for it."""

    def type_at(self, place: Place) -> TensorType | None:
        """The shape and dtype that the value must have. There are none if the call has no one result."""

    def unchanged(self, place: Place) -> Array | None:
        """The value that was passed in, if it must come back as it was."""

    def expected(self, place: Place) -> Array | None:
        """The value that `name` gives, if the reference is a run of a program."""

    def bounds(self, place: Place) -> Iterator[Interval]:
        """Intervals that are proved. An element is wrong if it is outside all of them."""

    def bands(self, place: Place) -> Iterator[Interval]:
        """Intervals from simulated rounding, the cheapest first. An element is wrong if it is outside all of them."""

    def as_written(self, place: Place) -> Interval | None:
        """What the value may be if no compiler rewrites the computation. Drift and unequal runs are held to this."""

    def sharpness(self, place: Place, actual: Array | None) -> Sharpness:
        """How well `actual` was checked, given that it is not wrong. Without it, how well any result would be."""


class GraphReference(Reference, Protocol):
    """The reference of a graph, with what campaigns and the shrinker also ask of it."""

    graph: Graph

    @property
    def is_native(self) -> bool:
        """Whether it comes from the framework, so that a finding must store what cannot be worked out again."""

    @property
    def may_raise_reason(self) -> str | None:
        """Why a framework may raise or crash on some call of this graph, if it may."""

    def why_not_worth_running(self, call: int) -> str:
        """Why a campaign should leave this call out. It is empty for a call that can be judged."""

    def serves(self, baseline: Mode) -> bool:
        """Whether it holds for the modes of this baseline."""

    def under(self, allowances: Sequence[Allowance]) -> "GraphReference":
        """The reference for a mode with these allowances."""


def text_in(array: Array) -> str:
    return array.tobytes().decode(errors="replace")


def observed_in(graph: Graph) -> list[Observed]:
    if graph.objects:
        roles = ["output"] * len(graph.outputs) + ["input"] * len(graph.inputs) + ["object"] * len(graph.objects)
        return [Observed(f"{role} {name}", is_text=True) for role, name in zip(roles, graph.observed, strict=True)]
    outputs = [
        Observed(f"output {name}", "gradient" if graph.by_name[name].is_gradient else "output")
        for name in graph.outputs
    ]
    return [*outputs, *(Observed(f"input {node.name}", "input") for node in graph.inputs)]


def label_of(name: str, place: Place, call_count: int) -> str:
    """Names an element for the user, as in "output v3[0, 2] in call 2"."""
    if place.index:
        name += f"[{', '.join(map(str, place.index))}]"
    if place.call == call_count:
        return f"{name} in the repeat of call 1"
    if place.call:
        return f"{name} in call {place.call + 1}"
    return name


def excused(fault: Judgement, reason: str) -> Judgement:
    return Judgement("undefined", f"{reason}; this mode gave {fault.detail}")
