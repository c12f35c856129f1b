"""A plan is a list of steps, with the most promising first. Every worker makes the same one from the same catalogue.

A framework's `NativeSupport.sweeps` says which plan each of its modes follows.
"""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mutators.generate.samples import Samples
from mutators.sweep import kinds
from mutators.sweep.kinds import Kind

# An entry that runs more ops than this is made of others, which have entries of their own.
_MOST_OPS_OF_PRIMITIVE = 3
_MOST_SAMPLES = 4


class Step(NamedTuple):
    """One graph of a plan. It holds one part of a sample's variants of one kind."""

    entry: str
    text: str
    kind: Kind
    part: int
    parts: int


@dataclass(frozen=True)
class Outline:
    """What the coordinator must know of a plan to hand out its steps."""

    plan: str
    digest: str
    steps: int
    share: float  # of a job's graphs


class _Pace(NamedTuple):
    """When a kind's steps come. The steps of all entries that are due at one time come before those of the next."""

    kind: Kind
    start: float
    per_part: float = 1
    per_sample: float = 3
    most_samples: int = 1


_Timed = tuple[float, Step]


def _timed(entry: str, texts: Sequence[str], paces: Sequence[_Pace], slowness: float = 1) -> Iterator[_Timed]:
    for kind, start, per_part, per_sample, most_samples in paces:
        fitting = [text for text in texts if kind.count(text)]
        for rank, text in enumerate(fitting[:most_samples]):
            parts = kinds.part_count(kind, text)
            for part in range(parts):
                chosen = fitting[(rank + part) % len(fitting)] if kind.is_for_any_sample else text
                chance = zlib.crc32(f"{entry} {kind.name} {rank} {part}".encode()) / 2**32
                due = (start + per_part * part + per_sample * rank + chance) * slowness + slowness - 1
                yield due, Step(entry, chosen, kind, part, parts)


def _richest(texts: Sequence[str]) -> list[str]:
    """Gives samples that differ in more than their numbers. Those with the most operands and arguments go first."""

    def richness(text: str) -> tuple[bool, int, int]:
        is_degenerate = re.search(r"input\(\((\)|1,\)|[^)]*\b0\b)", text) is not None
        call = text.rpartition("\n")[2]
        return is_degenerate, -(call.count(",") + text.count(" = input(") - call.count("None")), len(text)

    forms: dict[str, str] = {}
    for text in sorted(texts, key=richness):
        forms.setdefault(re.sub(r"\b\d[\d.]*", "N", text.rpartition("\n")[2]), text)
    return list(dict.fromkeys([*forms.values(), *sorted(texts, key=richness)]))[:_MOST_SAMPLES]


def _entries(samples: Samples, paces: Sequence[_Pace], slowness: Callable[[set[str]], float]) -> Iterator[_Timed]:
    """`slowness` puts an entry off by the ops that it runs. It gives 0 to leave the entry out."""
    for entry, texts in samples.entries.items():
        ops = {op for text in texts if text.startswith("#") for op in text.partition("\n")[0].split()[1:]}
        if factor := slowness(ops):
            yield from _timed(entry, _richest(texts), paces, factor * (1 if len(ops) <= _MOST_OPS_OF_PRIMITIVE else 2))


def _decompositions(samples: Samples) -> Iterator[_Timed]:
    paces = (
        _Pace(kinds.EDGES, 0, most_samples=3, per_sample=1.5),
        _Pace(kinds.DTYPE_PAIRS, 0),
        _Pace(kinds.SCALARS, 0),
        _Pace(kinds.SPECIAL_VALUES, 0, most_samples=3),
        _Pace(kinds.DTYPES, 1, per_part=3),
        _Pace(kinds.GRADIENTS, 1, most_samples=4),
        _Pace(kinds.SHAPES, 1, per_part=2),
        _Pace(kinds.REFUSALS, 1.5, per_part=0.5),
        _Pace(kinds.GRADIENTS_AT_EDGES, 2),
        _Pace(kinds.DTYPE_KEYWORDS, 2, per_part=4),
        _Pace(kinds.LAYOUTS, 3),
        _Pace(kinds.NUMBERS_AS_TENSORS, 4),
    )
    return _entries(samples, paces, lambda ops: bool(ops & samples.compiler.decomposed))


def _lowerings(samples: Samples) -> Iterator[_Timed]:
    """An op that is decomposed has had its turn in the cheaper plan. One that is neither only runs eager's kernel."""
    paces = (
        _Pace(kinds.EDGES, 0, most_samples=3),
        _Pace(kinds.DTYPES, 0.5, per_part=3),
        _Pace(kinds.DTYPE_PAIRS, 0),
        _Pace(kinds.SPECIAL_VALUES, 0.5),
        _Pace(kinds.SCALARS, 0),
        _Pace(kinds.LAYOUTS, 1),
        _Pace(kinds.GRADIENTS, 1, most_samples=4),
        _Pace(kinds.SHAPES, 1.5),
        _Pace(kinds.DTYPE_KEYWORDS, 2, per_part=4),
        _Pace(kinds.REFUSALS, 2),
        _Pace(kinds.WRITES, 3),
    )
    decomposed, lowered = samples.compiler.decomposed, samples.compiler.lowered - samples.compiler.decomposed

    def slowness(ops: set[str]) -> float:
        if ops & lowered:
            return 1
        return 2 if ops & decomposed else 5

    yield from _entries(samples, paces, slowness)
    yield from _list_forms(samples, _Pace(kinds.LISTS, 0.5))
    # Most of these raise while they are traced, which costs a tenth of a compile.
    for entry, texts in samples.refused.items():
        yield from _timed(entry, texts, [_Pace(kinds.AS_IT_IS, 0, per_sample=0.3, most_samples=len(texts))])


def _list_forms(samples: Samples, pace: _Pace) -> Iterator[_Timed]:
    for entry, texts in samples.entries.items():
        if samples.eager.dialect.has_list_form(entry.partition(".")[0]):
            yield from _timed(entry, _richest(texts), [pace])


def _patterns(samples: Samples) -> Iterator[_Timed]:
    """A pattern's variants are not bundled, since its cost is in its ops and not in the start of a compile."""
    finite_edges = replace(kinds.EDGES, further_calls=kinds.AS_IT_IS.further_calls)
    paces = [
        _Pace(kinds.SPECIAL_VALUES, 1, most_samples=2),
        _Pace(replace(finite_edges, bundle=3), 1, per_part=0.5, most_samples=3),
        _Pace(replace(kinds.DTYPE_OF_EACH_INPUT, bundle=1), 1, per_part=1),
        _Pace(replace(kinds.NUMBERS_AS_TENSORS, bundle=1), 1),
        _Pace(replace(kinds.SHAPES, bundle=2), 1),
        _Pace(kinds.GRADIENTS, 2),
        _Pace(replace(kinds.SECOND_USES, bundle=1), 2),
        _Pace(replace(kinds.DTYPES, bundle=1), 2),
        _Pace(replace(kinds.LAYOUTS, bundle=1), 3),
    ]
    seen: set[str] = set()
    for entry, all_texts in samples.compiler.patterns.items():
        texts = [text for text in all_texts if text not in seen]
        seen.update(texts)
        as_it_is = _Pace(kinds.AS_IT_IS, 0, per_sample=0.5, most_samples=len(texts))
        yield from _timed(entry, texts, [as_it_is, *paces])
    # Tracing turns a write into a functional op, so these need no generated code either.
    yield from _entries(
        samples, [_Pace(kinds.WRITES, 1.5, per_part=4)], lambda ops: 1 if ops & samples.compiler.ops else 2
    )


def _symbolic_sizes(samples: Samples) -> Iterator[_Timed]:
    paces = (_Pace(kinds.AS_IT_IS, 0, most_samples=4), _Pace(kinds.GRADIENTS, 2), _Pace(kinds.EDGES, 3))
    # An entry without attributes has no arithmetic on sizes.
    for due, step in _entries(samples, paces, lambda ops: 1 if ops & samples.compiler.ops else 3):
        yield due + (0 if kinds.EDGES.count(step.text) else 3), step


# By name: the steps with the times at which they are due, and the share of a job's graphs that they take.
PLANS: Mapping[str, tuple[Callable[[Samples], Iterator[_Timed]], float]] = {
    "decompositions": (_decompositions, 1),
    "lowerings": (_lowerings, 0.4),
    "patterns": (_patterns, 0.6),
    "symbolic sizes": (_symbolic_sizes, 0.3),
}


class Plan:
    def __init__(self, name: str, samples: Samples) -> None:
        timed, share = PLANS[name]
        self.steps = [step for _, step in sorted(timed(samples), key=lambda pair: pair[0])]
        digest = hashlib.sha256()
        for step in self.steps:
            digest.update(f"{step.text} {step.kind.name} {step.part} {step.parts}".encode())
        self.outline = Outline(name, digest.hexdigest()[:16], len(self.steps), share)
