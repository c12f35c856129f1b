"""What a graph of objects may give: exactly the texts that its uncompiled run gives."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.envelope.interval import Interval
from oracles.reference import Observed, Sharpness, excused, observed_in, text_in
from oracles.verdicts import ABORTED, Judgement, Place

# float32 has 24 bits. Multiples of this step below this size leave two to spare, so no order of their sums rounds.
_STEP, _LARGEST = 2**-6, 2**16


class ObjectReference:
    is_native = True

    def __init__(self, graph: Graph, session: Session, baseline: Mode) -> None:
        self.graph, self.name, self.call_count = graph, baseline.name, len(graph.calls)
        self._session, self._baseline, self._observed = session, baseline, observed_in(graph)

    @cached_property
    def _plain(self) -> Outcome:
        return self._session.run(self.graph, self._baseline)

    @cached_property
    def failure(self) -> str:
        return f"the reference did not run: {self._plain.message}" if self._plain.status == ABORTED else ""

    @cached_property
    def may_raise_reason(self) -> str | None:
        """Why no call is judged. Each call builds on the one before, so one that is not valid spoils them all."""
        ending = self._plain.logged or self._plain
        if ending.status != "ran":
            return f"{self.name} refuses this program: {ending.message}"
        if any(_may_be_rounded(text_in(array)) for call in self._plain.calls for array in call):
            return "a tensor has grown too large or too fine to be exact in float32"
        return None

    def observed(self, call: int) -> Sequence[Observed]:
        return self._observed

    def why_undefined(self, call: int) -> str:
        return self.may_raise_reason or ""

    def why_not_worth_running(self, call: int) -> str:
        return self.failure or self.why_undefined(call)

    def excuse(self, fault: Judgement) -> Judgement | None:
        if self.failure:
            return Judgement(ABORTED, f"{self.failure}; this mode gave {fault.detail}")
        return excused(fault, self.may_raise_reason) if self.may_raise_reason else None

    def expected(self, place: Place) -> Array | None:
        return None if self.may_raise_reason else self._plain.calls[place.call][place.position]

    def type_at(self, place: Place) -> None:
        """A text has no shape or dtype to check."""

    def unchanged(self, place: Place) -> None:
        """An input is compared as any other value is."""

    def bounds(self, place: Place) -> Iterator[Interval]:
        return iter(())

    def bands(self, place: Place) -> Iterator[Interval]:
        return iter(())

    def as_written(self, place: Place) -> None:
        """Nothing rounds, so nothing drifts."""

    def sharpness(self, place: Place, actual: Array | None) -> Sharpness:
        return Sharpness(0)

    def serves(self, baseline: Mode) -> bool:
        return baseline is self._baseline

    def under(self, allowances: Sequence[Allowance]) -> "ObjectReference":
        return self


def _may_be_rounded(text: str) -> bool:
    tensors = re.findall(r"(?:tensor|array)\((.*?), [a-z]", text)
    numbers = (
        float(number) for values in tensors for number in re.findall(r"[^][, ]+", values) if number[0] not in "TF"
    )
    return not all(abs(number) < _LARGEST and number % _STEP == 0 for number in numbers)
