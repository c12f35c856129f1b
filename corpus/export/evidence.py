"""A finding's wrong tensor, element by element: what came back, what was permitted, and what float64 gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from corpus.export.recorded import RecordedReference
from corpus.store.finding import WITHHELD, Finding, array_named
from fuzzer.errors import InputError
from fuzzer.graph.evaluate import evaluate, evaluated_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import FLOATS, Array, GraphError, cast
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.frameworks import find_framework, framework_names
from mutators.shrink.details import with_dtype
from oracles.envelope.interval import UNDEFINED, hull
from oracles.portable import PortableReference
from oracles.reference import label_of, observed_in
from oracles.verdicts import STATISTICAL, Place

ABOUT_VALUES = ("wrong-value", "wrong-gradient", "nonfinite", "clobbered-input", "drift")
_MOST_ROWS = 8


class Bounds(NamedTuple):
    low: Array
    high: Array
    may_nan: Array
    free: Array  # undefined, so any value is right
    has_gaps: bool = False  # an index can lie between two tied ones and still be wrong

    def excludes(self, actual: Array) -> Array:
        """For each element, whether it is not permitted."""
        with np.errstate(invalid="ignore"):
            right = ((self.low <= actual) & (actual <= self.high)) | self.free
            return np.array(~(right | ((actual != actual) & ((self.low != self.low) | self.may_nan))))


@dataclass(frozen=True)
class Evidence:
    """For a finding that has a place. Stored fields may be a stranger's, so each use of them is checked."""

    finding: Finding
    reference: PortableReference | RecordedReference

    @cached_property
    def place(self) -> Place:
        graph, call, position = self.reference.graph, self.finding.call, self.finding.position
        if call not in range(len(graph.calls) + 1) or position not in range(len(graph.observed)):
            raise InputError(f"finding {self.finding.id} does not say which value is wrong")
        assert call is not None and position is not None
        return Place(call, position, tuple(self.finding.index))

    @property
    def label(self) -> str:
        graph, place = self.reference.graph, Place(self.place.call, self.place.position)
        return label_of(observed_in(graph)[place.position].name, place, len(graph.calls))

    @cached_property
    def actual(self) -> Array:
        actual = array_named("mode", self.finding.actual)
        index, shape = self.place.index, self.reference.type_at(self.place).shape
        is_inside = len(index) == len(shape) and all(0 <= at < size for at, size in zip(index, shape, strict=True))
        if actual.shape != shape or not is_inside:
            raise InputError(f"finding {self.finding.id} names an element that does not exist")
        return actual

    @cached_property
    def baseline(self) -> Array | None:
        if not any(one["name"] == "baseline" for one in self.finding.actual):
            return None
        baseline = array_named("baseline", self.finding.actual)
        return baseline if baseline.shape == self.actual.shape else None

    @cached_property
    def bounds(self) -> Bounds:
        reference, place = self.reference, self.place
        if (passed_in := reference.unchanged(place)) is not None:
            return Bounds(passed_in, passed_in, np.zeros(passed_in.shape, bool), np.zeros(passed_in.shape, bool))
        bands = list(reference.bands(place)) if self.finding.evidence == STATISTICAL else []
        intervals = bands or list(reference.bounds(place))
        whole = reduce(hull, intervals)
        low, high = cast(whole.lo, whole.dtype), cast(whole.hi, whole.dtype)
        may_nan = np.asarray(whole.may_nan & (whole.lo == whole.lo))
        free = np.asarray((whole.flags & UNDEFINED) != 0)
        return Bounds(low, high, may_nan, free, any(one.members for one in intervals))

    @cached_property
    def wrong(self) -> Array:
        """For drift, that is only the element that was reported."""
        wrong = self.bounds.excludes(self.actual)
        wrong[self.place.index] = True
        return wrong

    @cached_property
    def in_float64(self) -> Array | None:
        """NumPy's result with every float widened. Integers are exact already."""
        graph = self.reference.graph
        if isinstance(self.reference, RecordedReference):
            return None
        narrow = {node.type.dtype for node in graph.nodes} & set(FLOATS)
        try:
            for dtype in sorted(narrow - {"float64"}):
                graph = with_dtype(graph, dtype, "float64")
        except GraphError:
            return None
        values = evaluate(graph, evaluated_calls(graph)[self.place.call % len(graph.calls)])
        return values[graph.observed[self.place.position]] if narrow else None

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header, and rows for the first few wrong elements, the reported one first."""
        others = {"baseline": None if self.finding.in_baseline else self.baseline, "float64": self.in_float64}
        columns = {"actual": self.actual, **{name: array for name, array in others.items() if array is not None}}
        first = (tuple(at) for at in np.argwhere(self.wrong)[:_MOST_ROWS].tolist())
        rows = [
            [str(list(at)), self.expected_at(at), *(str(element(array, at)) for array in columns.values())]
            for at in list(dict.fromkeys([self.place.index, *first]))[:_MOST_ROWS]
        ]
        return ["element", "expected", *columns], rows

    def expected_at(self, at: tuple[int, ...]) -> str:
        low, high = (str(element(bound, at)) for bound in self.bounds[:2])
        text = low if low == high else f"{low} to {high}"
        if self.bounds.free[at]:
            return "anything"
        return f"{text} or nan" if self.bounds.may_nan[at] else text

    def headline(self) -> str:
        state = "drifts" if self.finding.verdict == "drift" else "wrong"
        kind = self.reference.type_at(self.place)
        return f"In {self.label}, {kind.dtype} of shape {kind.shape}: {self.wrong.sum()} of {self.wrong.size} {state}."


def element(array: Array, at: tuple[int, ...]) -> Any:
    return shortest_values(np.asarray(array[at]))[0]


def values_of(finding: Finding) -> Evidence | None:
    """Only for a finding about values. One of a plug-in that is not installed has none either."""
    if finding.verdict not in ABOUT_VALUES or finding.framework not in framework_names():
        return None
    if finding.origin == WITHHELD or finding.parsed.objects:  # the values of objects are texts, and have no elements
        return None
    framework = find_framework(finding.framework)
    # A mode of the user's own has the allowances that hold for all modes.
    mode = framework.mode_named(finding.mode) or framework.baseline
    return evidence_for(finding, finding.parsed, framework.allowances_for(mode, finding.device))


def evidence_for(finding: Finding, graph: Graph, allowances: Sequence[Allowance]) -> Evidence:
    is_recorded = finding.native or not graph.is_portable
    return Evidence(finding, RecordedReference(graph, finding) if is_recorded else PortableReference(graph, allowances))
