"""Why a maintainer may not want a finding, real as it is. Such buckets are listed last."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from corpus.store.finding import Finding, array_named
from fuzzer.errors import InputError
from fuzzer.graph.extremes import has_extreme_value
from fuzzer.graph.graph import Graph
from fuzzer.graph.objects.dialect import is_common
from fuzzer.graph.transforms import is_differentiated
from fuzzer.graph.types import Array
from fuzzer.targets.frameworks import frameworks
from fuzzer.targets.idiom import Idiom

TOLERATED, EXTREME, DELIBERATE, REFUSAL = "tolerated", "extreme", "deliberate", "refusal"
DISCLAIMED, UNCOMMON = "disclaimed", "uncommon"
# For each: a few words for a list, and a sentence.
WORDS = {
    TOLERATED: ("within default tolerances", "The error is within the framework's default tolerances."),
    EXTREME: ("needs an extreme value", "It needs a NaN, an infinity or an extreme value."),
    DELIBERATE: ("may be deliberate", "It looks like a deliberate rewrite, which takes all values to be finite."),
    REFUSAL: (
        "a missing feature",
        "It is a missing feature: the error says that this is not implemented or not supported.",
    ),
    DISCLAIMED: (
        "documented not to support training",
        "It needs the gradient of an op that is documented not to support training.",
    ),
    UNCOMMON: ("uncommon Python", "It needs a kind of object, or a use of one, that is uncommon in model code."),
}
_REFUSAL = re.compile(
    r"not (yet )?(implemented|supported)|NotImplementedError|unimplemented|unsupported|does(n't| not) support"
    r"|only supports?|no registered .* OpKernel|not a (custom op|flex op)|neither a custom op",
    re.IGNORECASE,
)
_OF_NUMBERS = ("wrong-value", "wrong-gradient", "drift")


def caveats_of(finding: Finding) -> list[str]:
    """From stored fields alone, so that an old corpus can get them too."""
    idiom = framework.idiom if (framework := frameworks().get(finding.framework)) else None
    is_rewrite = bool(idiom and finding.blame.switch_id in idiom.algebraic_switches)
    found = {
        TOLERATED: bool(idiom and finding.verdict in _OF_NUMBERS and _is_tolerated(finding, idiom)),
        # The shrinker has made each value as ordinary as it could.
        EXTREME: finding.minimal and has_extreme_value(finding.parsed),
        DELIBERATE: is_rewrite and finding.verdict == "nonfinite",
        REFUSAL: finding.verdict == "error" and bool(_REFUSAL.search(finding.detail.partition("\n\n")[0][:600])),
        DISCLAIMED: bool(idiom and finding.minimal and _differentiates_any(finding.parsed, idiom.disclaimed_gradients)),
        UNCOMMON: finding.minimal and not is_common(finding.parsed),
    }
    return [name for name, holds in found.items() if holds]


def _differentiates_any(graph: Graph, ops: Collection[str]) -> bool:
    return any(node.op in ops and is_differentiated(graph, node) for node in graph.ops)


def _actual_and_right(finding: Finding) -> tuple[Array, Array]:
    """What a test would compare with: eager's values, or where those are wrong too the nearest permitted ones."""
    actual = array_named("mode", finding.actual).astype(np.float64)
    if not finding.in_baseline and any(tensor["name"] == "baseline" for tensor in finding.actual):
        return actual, array_named("baseline", finding.actual).astype(np.float64)
    return actual, np.clip(actual, *(array_named(name, finding.expected) for name in ("lo", "hi")))


def _is_tolerated(finding: Finding, idiom: Idiom) -> bool:
    with suppress(InputError, KeyError, IndexError, ValueError):  # integers have no tolerance, and a row may be damaged
        rtol, atol = idiom.tolerances[finding.actual[0]["dtype"]]
        actual, right = _actual_and_right(finding)
        # A NaN has no nearest permitted value, and would pass as equal to itself.
        is_number = not np.isnan(actual[tuple(finding.index)]).any()
        return is_number and bool(np.allclose(actual, right, rtol=rtol, atol=atol, equal_nan=True))
    return False


def relative_error(finding: Finding) -> float:
    """Of the element that was reported."""
    actual, right = (float(array[tuple(finding.index)]) for array in _actual_and_right(finding))
    return abs(actual - right) / abs(right) if right else np.inf
