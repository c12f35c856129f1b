"""Presents a model and its reference as one model, so that `OriginalCheck` holds the first to the second.

The plain run and the shadows are the reference's. The runs in modes are the held model's, under the reference's names.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fuzzer.graph.types import Array, float_format, holds_floats
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.running import Key, Original, Seen
from fuzzer.targets.native.runtime.noise import NOISE_IN_EPS
from fuzzer.targets.native.shadows import ShadowKind
from fuzzer.targets.run.outcome import Outcome
from oracles.original import OriginalCheck

# Values of this size or more are taken for masks, which say nothing of the size of the others.
_LEAST_MASK = 1e4


class HeldToReference(Original):
    def __init__(self, held: Original, reference: Original) -> None:
        assert held.model.reference is not None
        super().__init__(reference.session, reference.model, replace(reference.plan, draws=False))
        self._held, self._reference = held, reference
        self._is_same_library = held.model.file.library == reference.model.file.library
        self._our_names = held.model.reference.counterparts
        self._their_names = {(kind, ours): theirs for (kind, theirs), ours in self._our_names.items()}
        # A copy, since the held model may have the same baseline, and there that is a mode like any other.
        self.baseline = replace(reference.session.framework.baseline)

    def with_settings(self, **settings: Any) -> Original:
        """Such runs are those in float32 that a half or 8-bit result is measured against, and so the reference's."""
        return self._reference.with_settings(**settings)

    def _ours(self, key: Key) -> Key:
        return replace(key, name=self._our_names[key.kind, key.name])

    def _is_shared(self, key: Key) -> bool:
        return (key.kind, key.name) in self._our_names

    def plain(self, baseline: Mode) -> Seen:
        return self._plain

    @cached_property
    def _plain(self) -> Seen:
        return self._shared_part(self._reference.plain(self.session.framework.baseline))

    def _shared_part(self, seen: Seen) -> Seen:
        """Of a run of the reference, what the held model has too. The rest is named as not checked."""
        why = f"{self._held.model.file} has nothing that matches it"
        lacking = [key for key in (*seen.tensors, *seen.facts) if not self._is_shared(key) and self._matters(key, seen)]
        return replace(
            seen,
            tensors={key: array for key, array in seen.tensors.items() if self._is_shared(key)},
            facts=self._comparable({key: fact for key, fact in seen.facts.items() if self._is_shared(key)}),
            changed=list(filter(self._is_shared, seen.changed)),
            unchecked={**seen.unchecked, **dict.fromkeys(lacking, why)},
            modules=(),  # the held model need not have the same ones, so they cannot be checked one by one
        )

    def _matters(self, key: Key, seen: Seen) -> bool:
        """What a module keeps in its attributes is its own affair, and a Python value is no output of an export."""
        is_tensor = seen.facts.get(key, "a tensor").startswith("a tensor")
        return key.kind not in ("attribute", "variable") and (is_tensor or self._is_same_library)

    def _comparable(self, facts: Mapping[Key, str]) -> dict[Key, str]:
        if self._is_same_library:
            return dict(facts)
        return {key: "a tensor" if fact.startswith("a tensor") else fact for key, fact in facts.items()}

    def in_mode(self, mode: Mode, wanted: Sequence[Key], backend: str = "") -> Seen:
        if mode is self.baseline:
            return self._shared_part(self._reference.in_mode(self.session.framework.baseline, wanted))
        seen = self._held.in_mode(mode, list(map(self._ours, wanted)), backend)
        theirs = self._their_keys([*seen.tensors, *seen.facts, *seen.changed, *seen.unchecked])
        extra = [key for key in seen.facts if key not in theirs and self._matters(key, seen)]
        unchecked = {theirs.get(key, key): why for key, why in seen.unchecked.items()}
        return replace(
            seen,
            tensors={theirs[key]: self._widened(array, theirs[key]) for key, array in seen.tensors.items()},
            facts=self._comparable({theirs[key]: fact for key, fact in seen.facts.items() if key in theirs}),
            changed=[theirs[key] for key in seen.changed if key in theirs],
            unchecked={**unchecked, **dict.fromkeys(extra, "the reference has nothing that matches it")},
            starts=frozenset(),
        )

    def _their_keys(self, ours: Iterable[Key]) -> dict[Key, Key]:
        names = self._their_names
        return {key: replace(key, name=names[key.kind, key.name]) for key in ours if (key.kind, key.name) in names}

    def _widened(self, array: Array, key: Key) -> Array:
        """Frameworks have different widths for an index, so between two of them only its value counts."""
        expected = self._plain.tensors.get(key, array)
        if self._is_same_library or not array.dtype.kind == expected.dtype.kind == "i":
            return array
        converted = array.astype(expected.dtype)
        return converted if np.array_equal(converted, array) else array

    def shadows(self, baseline: Mode, wanted: Sequence[Key], kind: ShadowKind, seeds: range) -> Outcome:
        """The trial that allows for an op's inner steps also allows for the steps that the held model takes.

        An exporter may write gelu as `x * (1 + erf(x / sqrt(2))) / 2`, whose error does not shrink with its result.
        """
        outcome = self._reference.shadows(self.session.framework.baseline, wanted, kind, seeds)
        if kind != "decomposed" or not outcome.calls or not self._own_plain.tensors:
            return outcome
        own = self._held.shadows(self._held.session.framework.baseline, list(map(self._ours, wanted)), kind, seeds)
        if not own.calls:
            return outcome
        runs: list[list[Array]] = [[], []]
        for at, key in enumerate(wanted):
            least, greatest = outcome.calls[0][at], outcome.calls[-1][at]
            own_plain = self._own_plain.tensors.get(self._ours(key))
            if own_plain is not None:
                reach = _own_rounding(self._plain.tensors[key], own_plain, [run[at] for run in own.calls])
                if reach is not None and least.shape == reach.shape:
                    least, greatest = (least - reach).astype(least.dtype), (greatest + reach).astype(least.dtype)
            runs[0].append(least)
            runs[1].append(greatest)
        return replace(outcome, calls=runs)

    @cached_property
    def _own_plain(self) -> Seen:
        return self._held.plain(self._held.session.framework.baseline)


class HeldCheck(OriginalCheck):
    def __init__(self, held: Original, reference: Original) -> None:
        pair = HeldToReference(held, reference)
        super().__init__(pair, pair.baseline)
        self._name = "the reference"
        assert held.model.reference is not None
        self._changes = held.model.reference.changes or self._changes


def _own_rounding(expected: Array, own_plain: Array, own_shadows: Sequence[Array]) -> Array | None:
    """How far rounding moves each element in the held model. None if that cannot be added to the reference's.

    It is capped at a few eps of the tensor's largest value, so that unstable or narrower arithmetic does not excuse
    itself.
    """
    if not holds_floats(expected) or any(array.shape != expected.shape for array in (own_plain, *own_shadows)):
        return None
    with np.errstate(all="ignore"):
        gaps = [np.abs(shadow.astype(np.float64) - own_plain.astype(np.float64)) for shadow in own_shadows]
        sizes = np.abs(expected.astype(np.float64))
    largest = float(sizes[sizes < _LEAST_MASK].max(initial=1))
    cap = NOISE_IN_EPS * float_format(expected.dtype.name).eps * largest
    return np.asarray(np.minimum(np.nan_to_num(np.max(gaps, axis=0), nan=0, posinf=0), cap))
