"""Steers a campaign's jobs toward the lines of a patch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from cluster.aim.atlas import graphs_near
from cluster.jobs import FuzzJob
from corpus.store.seeds import Seed
from fuzzer.targets.child.blocks import is_within
from fuzzer.targets.patches.changes import ChangedLine, spans_of
from mutators.search.aim import AimedPool, nearness
from mutators.search.chooser import Guidance
from mutators.search.signal import SearchReport

_MOST_STARTS = 48
# One graph in this many is left to the usual search, which may find another way to the changed lines.
_UNAIMED_EVERY = 3


class Aim:
    """It starts from the graphs that are known to reach the changed functions: the corpus's, and the atlas's."""

    def __init__(self, framework: str, changes: Sequence[ChangedLine], stored: Sequence[Seed], rng: Random) -> None:
        spans = spans_of(changes)
        ours = [(seed.graph, seed.blocks) for seed in stored if seed.framework == framework]
        known = [
            (graph, frozenset(block for block in blocks if is_within(block, spans)))
            for graph, blocks in [*ours, *graphs_near(framework, changes)]
        ]
        known = sorted((one for one in known if one[1]), key=lambda one: -nearness(changes, one[1]))[:_MOST_STARTS]
        self._starts = list(dict.fromkeys(graph for graph, _ in known))
        self._starts_run: Counter[str] = Counter()  # by mode
        self._pool = AimedPool(changes, rng)
        for graph, blocks in known:
            self._pool.add(graph, blocks)

    def learn(self, report: SearchReport) -> None:
        for graph, blocks in report.near:
            self._pool.add(graph, blocks)

    def guidance_for(self, job: FuzzJob) -> Guidance:
        """Each mode first runs the starting graphs as they are, in up to half of a job."""
        mode = job.targets[0].modes[0]
        starts = dict(zip(job.indices[::2], self._starts[self._starts_run[mode] :], strict=False))
        self._starts_run[mode] += len(starts)
        aimed = [index for place, index in enumerate(job.indices) if (place + 2) % _UNAIMED_EVERY]
        parents = {index: parent for index in aimed if index not in starts and (parent := self._pool.pick_parent())}
        guidance = job.guidance
        return replace(guidance, parents={**guidance.parents, **parents, **starts}, unmutated=frozenset(starts))
