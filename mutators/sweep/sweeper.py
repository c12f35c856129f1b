"""A worker's side of a planned sweep: makes the graph of each step that it is given."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import NoAnswer
from fuzzer.graph.pack import pack
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.graph.types import GraphError
from mutators.generate.samples import Samples
from mutators.sweep.kinds import AS_IT_IS, WRITES
from mutators.sweep.plan import Plan, Step

# One bug shows in many steps, and each failure costs several compiles. So the same change is no longer made to an entry
# or its siblings, such as conv2d beside conv1d, once it has failed this often.
_MOST_FAILURES_OF_CHANGE = 2
# Nor is any other change made to an entry that has failed this often, or that fails as it is.
_MOST_FAILURES_OF_ENTRY = 3

_Change = tuple[str, str, str]  # the entry's name without digits, the kind of change, and the op that it is made to


class Planned(NamedTuple):
    graph: Graph  # with all its calls
    entry: str  # of the catalogue, or empty for a pattern
    note_failure: Callable[[], None]


class Sweeper:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._plans: dict[str, Plan] = {}
        self._entry_failures: Counter[str] = Counter()
        self._change_failures: Counter[_Change] = Counter()

    def plan(self, name: str) -> Plan:
        if name not in self._plans:
            self._plans[name] = Plan(name, self._samples)
        return self._plans[name]

    def graphs(self, plan: str, steps: range) -> list[Planned]:
        return list(filter(None, map(self.graph_of, self.plan(plan).steps[steps.start : steps.stop])))

    def graph_of(self, step: Step) -> Planned | None:
        """Gives None if the framework takes none of the step's variants, or if they would only fail as others did."""
        if self._entry_failures[step.entry] >= _MOST_FAILURES_OF_ENTRY:
            return None
        try:
            sample = self._samples.parsed(step.text)
        except (GraphError, NoAnswer):
            return None
        graphs, changes = {}, set()
        for graph in _variants(step, sample):
            change = _change_of(step, sample, graph)
            if step.kind is AS_IT_IS or self._change_failures[change] < _MOST_FAILURES_OF_CHANGE:
                graphs[graph.digest] = graph
                changes.add(change)
        if not graphs:
            return None
        entry = step.entry if step.entry in self._samples.entries else ""
        note_failure = partial(self._note_failure, step, changes, step.kind is AS_IT_IS and not sample.refused_call)
        return Planned(with_plain_names(pack(list(graphs.values()))), entry, note_failure)

    def _note_failure(self, step: Step, changes: set[_Change], is_unchanged: bool) -> None:
        self._change_failures.update(changes)
        self._entry_failures[step.entry] += _MOST_FAILURES_OF_ENTRY if is_unchanged else 1


def _variants(step: Step, sample: Graph) -> Iterator[Graph]:
    """Gives those of the step's variants that the framework takes."""
    rng, variants = Random(f"{step.entry} {step.part}"), step.kind.variants(sample)
    start, stop = (-(-len(variants) * part // step.parts) for part in (step.part, step.part + 1))
    for make in variants[start:stop]:
        # An edge may well be invalid, so not even a crash of the baseline is a finding here.
        with suppress(GraphError, NoAnswer):
            yield step.kind.with_calls(rng, make())


def _change_of(step: Step, sample: Graph, variant: Graph) -> _Change:
    if step.kind is WRITES and sample.nodes[-1].type.rank == 0:
        return "", step.kind.name, ""  # compilers treat an argument of rank 0 in their own way, whichever op writes it
    return re.sub(r"\d+", "", step.entry), step.kind.name, _changed_op(sample, variant)


def _changed_op(sample: Graph, variant: Graph) -> str:
    """Names the first call that has other arguments in the variant. The name is empty if only inputs differ."""
    for old, new in zip(sample.native_calls, variant.native_calls, strict=False):
        if (old.operation.args, old.attrs) != (new.operation.args, new.attrs):
            return old.dialect.bug_group(old)
    return ""
