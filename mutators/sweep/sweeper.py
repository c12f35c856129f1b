"""A worker's side of a planned sweep: makes the graph of each step that it is given."""

import re
from collections import Counter
from collections.abc import Callable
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
from mutators.sweep.plan import Plan, Step

# After this many findings, an entry's further steps are left out. So are the steps of that kind for the entry's
# siblings, such as conv2d beside conv1d. They would mostly show the same cause, and each would have to be confirmed.
_MOST_FINDINGS = 2


class Planned(NamedTuple):
    graph: Graph  # with all its calls
    entry: str  # of the catalogue, or empty for a pattern
    note_finding: Callable[[], None]


class Sweeper:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._plans: dict[str, Plan] = {}
        self._findings: Counter[tuple[str, str]] = Counter()

    def plan(self, name: str) -> Plan:
        if name not in self._plans:
            self._plans[name] = Plan(name, self._samples)
        return self._plans[name]

    def graphs(self, plan: str, steps: range) -> list[Planned]:
        planned = []
        for step in self.plan(plan).steps[steps.start : steps.stop]:
            if graph := self.graph_of(step):
                entry = step.entry if step.entry in self._samples.entries else ""
                planned.append(Planned(graph, entry, partial(self._findings.update, _likely_causes(step))))
        return planned

    def graph_of(self, step: Step) -> Graph | None:
        """Gives None if the framework takes none of the step's variants, or if the step is left out."""
        if any(self._findings[cause] >= _MOST_FINDINGS for cause in _likely_causes(step)):
            return None
        try:
            variants = step.kind.variants(self._samples.parsed(step.text))
        except (GraphError, NoAnswer):
            return None
        rng, graphs = Random(f"{step.entry} {step.part}"), []
        start, stop = (-(-len(variants) * part // step.parts) for part in (step.part, step.part + 1))
        for make in variants[start:stop]:
            # An edge may well be invalid, so not even a crash of the baseline is a finding here.
            with suppress(GraphError, NoAnswer):
                graphs.append(step.kind.with_calls(rng, make()))
        graphs = list({graph.digest: graph for graph in graphs}.values())
        return with_plain_names(pack(graphs)) if graphs else None


def _likely_causes(step: Step) -> list[tuple[str, str]]:
    return [(step.entry, ""), (re.sub(r"\d+", "", step.entry), step.kind.name)]
