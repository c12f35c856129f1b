"""Keeps a user's own weights and inputs out of a corpus, where a finding needs them to fail."""

import re
from dataclasses import replace

from corpus.store.finding import DRAWN, USERS, WITHHELD, Finding, inputs_of
from fuzzer.errors import InputError
from fuzzer.graph.text.printer import to_text
from mutators.generate.drawn_values import has_telling_values, without_telling_values

# An error's signature has N for these too, so it stays the same. The line numbers of a traceback are kept.
_NUMBER = re.compile(r'(", line \d+)|0x[0-9a-f]+|-?\b\d[\d.e+-]*')
_LISTED = re.compile(r"values=(\[[^\]]*\]|[^)]*)")


def with_stand_ins(finding: Finding) -> Finding:
    """Gives a finding that needs its user's values with drawn ones in their place, and without all that quotes them."""
    graph = without_telling_values(finding.parsed)
    symptom, colon, error = finding.title.partition(": ")
    return replace(
        finding,
        origin=WITHHELD,
        title=symptom + colon + _without_numbers(error),
        graph=to_text(graph),
        inputs=inputs_of(graph) if graph.stored else [],
        expected=[],
        actual=[],
        detail=_without_numbers(finding.detail),
        log=_without_numbers(finding.log),
        blame=replace(finding.blame, nodes=[], nearest_passing="", kernel=""),
    )


def _without_numbers(text: str) -> str:
    return _NUMBER.sub(lambda match: match[1] or "N", text)


def telling_numbers(graph_text: str) -> set[str]:
    """The listed values of a graph that have three digits or more. Two graphs seldom share one by chance."""
    numbers = (number for listed in _LISTED.findall(graph_text) for number in re.findall(r"\d[\d.e+-]*", listed))
    return {number for number in numbers if len(number.partition("e")[0].replace(".", "").strip("0")) >= 3}


def with_likely_origin(finding: Finding, users_numbers: set[str]) -> Finding:
    """Gives a finding of format 1 or 2 the `origin` that those did not record. In doubt, its values are the user's.

    A model's values came in through `minimize`, or through the pieces of `run --from`, which have `users_numbers`.
    """
    is_of_piece = bool(users_numbers) and not users_numbers.isdisjoint(telling_numbers(finding.original_graph))
    if not (is_of_piece or finding.campaign == "minimize"):
        return replace(finding, origin=DRAWN)
    try:
        graph = finding.parsed
    except InputError:
        return replace(finding, origin=DRAWN)  # nothing can be exported from a graph that does not parse
    if graph.is_portable and not (is_of_piece or graph.stored):
        return replace(finding, origin=DRAWN)
    # The graph before shrinking has the user's values even if the shrunk one has none.
    original = _LISTED.sub("values=0", finding.original_graph)
    return replace(finding, origin=USERS if has_telling_values(graph) else DRAWN, original_graph=original)
