"""Finds the first layer of a reference model whose value another model does not compute.

An exporter splits, fuses and folds layers, so values are matched by what they hold and not by their names. This only
says where a failure starts. No verdict rests on it.
"""

import math
from collections.abc import Sequence

import numpy as np

from fuzzer.targets.models.interface import Boundary, InnerValue, Layers

# Two values are the same if they are this many times closer than the outputs of the two models are.
_CLOSER_THAN_OUTPUTS = 100
# Rounding leaves up to about this many eps between two right values.
_ROUNDING_IN_EPS = 64


def first_layer_that_differs(reference: Layers, held: Layers) -> Boundary | None:
    """Gives the first boundary whose value the held model lacks, and from which a difference reaches an output.

    It must have a path to an output on which no value agrees. Other paths may agree, as one through a norm does.
    """
    by_size: dict[int, list[InnerValue]] = {}
    for value in held.values:
        by_size.setdefault(value.size, []).append(value)
    readers = {reader for value in held.values for reader in value.readers}
    modules = {boundary.module for boundary in reference.boundaries}
    named = {module for module in modules if any(_is_within(reader, module) for reader in readers)}
    has_names = named != {""}

    gaps = []
    for boundary in reference.boundaries:
        value = reference.values[boundary.value]
        candidates = by_size.get(value.size, [])
        if boundary.module in named:
            candidates = [other for other in candidates if _crosses(other, boundary)]
        gaps.append(_least_gap(value, candidates))
    final_gap = max((gap for one, gap in zip(reference.boundaries, gaps, strict=True) if not one.module), default=0)

    agreeing, differing = set(), []
    for at, (boundary, gap) in enumerate(zip(reference.boundaries, gaps, strict=True)):
        if gap > min(max(final_gap / _CLOSER_THAN_OUTPUTS, _ROUNDING_IN_EPS * boundary.eps), math.sqrt(boundary.eps)):
            # A module that the held model has no code for was fused into another, or does nothing.
            if boundary.module in named or not has_names:
                differing.append(at)
        elif boundary.is_new or boundary.module in named or not has_names:
            agreeing.add(at)
    suspects = int(reference.returned, 16)
    for at in reversed(range(len(gaps))):
        if suspects >> at & 1 and at not in agreeing:
            suspects |= int(reference.boundaries[at].depends_on, 16)
    return next((reference.boundaries[at] for at in differing if suspects >> at & 1), None)


def _is_within(reader: str | None, module: str) -> bool:
    return reader is not None and (not module or reader == module or reader.startswith(f"{module}."))


def _crosses(value: InnerValue, boundary: Boundary) -> bool:
    """Whether the value could be the module's operand, which is read inside it, or its result, read outside."""
    is_operand = boundary.caller is not None
    return any(_is_within(reader, boundary.module) == is_operand for reader in value.readers)


def _least_gap(value: InnerValue, others: Sequence[InnerValue]) -> float:
    """The distance to the nearest of the others, relative to the value's own size."""
    if not others:
        return math.inf
    distances = np.linalg.norm(np.array([other.sketch for other in others]) - value.sketch, axis=1)
    return float(distances.min() / max(float(np.linalg.norm(value.sketch)), np.finfo(np.float32).tiny))
