"""Learns which graphs a mode will only refuse, or fail on for a known cause, so that few of them are made."""

from collections import Counter
from collections.abc import Sequence

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit import label_of
from oracles.examiner import Result
from oracles.known import Known
from oracles.patterns import Pattern, ends_of

# Below this, a mark is more often an innocent op than the cause, and to avoid it would hide its other bugs.
_LEAST_RATE = 0.2
# Some still run, so that known buckets are counted, their neighbours found, and a mistaken rate corrected.
_MOST_CHANCE = 0.92

_Mark = str | Pattern  # an "op:dtype", or a known bug's pattern


class Waste:
    """Of one mode."""

    def __init__(self, framework: str, mode: str) -> None:
        self._framework, self._mode = framework, mode
        self._runs: Counter[_Mark] = Counter()
        self._wasted: Counter[_Mark] = Counter()

    def note(self, results: Sequence[Result], known: Sequence[Known]) -> None:
        ours = (one for one in known if one.framework == self._framework and self._mode in one.modes)
        patterns = {one.pattern for one in ours if one.pattern}
        for result in results:
            graph, judgement = result.subject.graph, result.judgement
            if judgement.verdict == "unsupported":
                self._runs[judgement.signature] += 1
                self._wasted[judgement.signature] += 1
                continue
            matched = [pattern for pattern in patterns if ends_of(pattern, graph)]
            self._runs.update([*_labels(graph), *matched])
            self._wasted.update(matched if judgement.is_reported else ())

    def chance(self, graph: Graph) -> float:
        labels, worst = _labels(graph), 0.0
        for mark, wasted in self._wasted.items():
            rate = wasted / (self._runs[mark] + 1)
            if rate > max(worst, _LEAST_RATE) and (mark in labels if isinstance(mark, str) else ends_of(mark, graph)):
                worst = rate
        # A failure costs several runs, to recognise it and to split its pack.
        return min(1.5 * worst, _MOST_CHANCE)


def _labels(graph: Graph) -> set[str]:
    """Where gradients are refused as a whole, the refusal names no dtype."""
    return {label_of(graph, node) for node in graph.nodes} | {node.op for node in graph.gradients}
