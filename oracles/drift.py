"""Drift: a gap between two modes that rounding can explain, but that a user would notice."""

from dataclasses import dataclass, replace

import numpy as np

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from oracles.envelope.interval import TIED, UNDEFINED, Interval

# Looser rules than these two flag 4% to 26% of ordinary graphs.
SHARE_OF_ELEMENT = 0.01
SHARE_OF_TENSOR = 0.05


@dataclass(frozen=True)
class DriftRule:
    rtol: float | None = None  # a plain relative threshold, besides the two rules
    in_halves: bool = True  # whether graphs with float16 or bfloat16 in them can drift
    is_off: bool = False

    def for_graph(self, graph: Graph) -> "DriftRule":
        if not self.in_halves and any(node.type.dtype.is_half for node in graph.nodes):
            return replace(self, is_off=True)
        return self


def may_drift(actual: Array, baseline: Array, rule: DriftRule) -> bool:
    """Whether any gap is large enough for one of the rules. If none is, `drifting` need not be given an envelope."""
    ours, theirs = actual.astype(np.float64), baseline.astype(np.float64)
    gap = np.abs(ours - theirs)
    if rule.rtol is not None and (gap > rule.rtol * np.abs(theirs)).any():
        return True
    return bool((gap > SHARE_OF_ELEMENT * np.abs(ours)).any())


def drifting(actual: Array, baseline: Array, written: Interval, rule: DriftRule) -> Array:
    """For each element, how far it drifts from the baseline, or 0. `actual` is inside the rewrite envelope."""
    ours, theirs = actual.astype(np.float64), baseline.astype(np.float64)
    comparable = np.isfinite(ours) & np.isfinite(theirs) & ((written.flags & (UNDEFINED | TIED)) == 0)
    gap = np.where(comparable, np.abs(ours - theirs), 0)
    size = np.where(comparable, np.maximum(np.abs(ours), np.abs(theirs)), 0)
    rewritten = ~written.admits(actual) & (gap > SHARE_OF_ELEMENT * np.abs(ours))
    amplified = (gap > SHARE_OF_TENSOR * size.max(initial=0)) & np.isfinite(written.magnitude) & ~written.holds(0)
    asked_for = gap > rule.rtol * np.abs(theirs) if rule.rtol is not None else False
    return np.where(rewritten | amplified | asked_for, gap, 0)
