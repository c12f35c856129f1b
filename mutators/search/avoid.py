"""Learns which graphs a mode will only refuse, fail on for a known cause or leave unjudged, so that few are made."""

from collections import Counter
from collections.abc import Collection

from fuzzer.graph.graph import Graph
from fuzzer.graph.patterns import Pattern, ends_of
from fuzzer.targets.emit.program import label_of

# An op or pattern that wastes fewer of its runs than this is probably innocent, and avoiding it would hide other bugs.
_MIN_WASTED_SHARE = 0.2
# A failure costs several runs, to recognise it and to split its pack. So it is skipped more often than it occurs.
_COST_OF_FAILURE = 1.5
# Some graphs still run, so that known buckets are counted, bugs near them are found, and a mistaken rate is corrected.
_MAX_SKIP_PROBABILITY = 0.92

_Cause = str | Pattern  # an "op:dtype" that the mode refuses or that blinds the oracle, or the pattern of a known bug


class AvoidList:
    def __init__(self) -> None:
        self._runs: Counter[_Cause] = Counter()
        self._wasted: Counter[_Cause] = Counter()

    def note_refusal(self, label: str) -> None:
        self._runs[label] += 1
        self._wasted[label] += 1

    def note_inconclusive(self, graph: Graph) -> None:
        self._runs.update(_labels(graph))
        self._wasted.update(_labels(graph))

    def note_run(self, graph: Graph, known_patterns: Collection[Pattern], *, failed: bool) -> None:
        matched = [pattern for pattern in known_patterns if ends_of(pattern, graph)]
        self._runs.update([*_labels(graph), *matched])
        if failed:
            self._wasted.update(matched)

    def skip_probability(self, graph: Graph) -> float:
        labels, worst = _labels(graph), 0.0
        for cause, wasted in self._wasted.items():
            share = wasted / (self._runs[cause] + 1)
            if share <= max(worst, _MIN_WASTED_SHARE):
                continue
            if cause in labels if isinstance(cause, str) else ends_of(cause, graph):
                worst = share
        return min(_COST_OF_FAILURE * worst, _MAX_SKIP_PROBABILITY)


def _labels(graph: Graph) -> set[str]:
    """A framework that has no gradients at all refuses them as "grad", without a dtype."""
    return {label_of(node) for node in graph.nodes} | {node.op for node in graph.gradients}
