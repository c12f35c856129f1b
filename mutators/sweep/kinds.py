"""The kinds of change that a sweep makes to a sample."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from mutators.generate import values
from mutators.generate.draft import Options
from mutators.generate.generator import can_take_gradients
from mutators.mutate import forms
from mutators.mutate.arguments import with_gradients
from mutators.mutate.calls import in_place
from mutators.sweep import attributes, operands, refusals
from mutators.sweep.calls import with_special_values, with_values
from mutators.sweep.operands import Variant

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.e+-]*")
_LIST = re.compile(r"[(\[][-\d, ]+, [)\]]")


@dataclass(frozen=True)
class Kind:
    name: str
    variants: Callable[[Graph], list[Variant]]
    # From a sample's text, about how many variants it has. A plan is made without asking the framework.
    count: Callable[[str], int]
    bundle: int = 4  # this many variants of a sample make one graph, and so share a compile
    further_calls: tuple[values.Values, ...] = (values.small_integers,)
    # Whether its variants are the same for every sample. Then each step takes the next sample, to cover more of them.
    is_for_any_sample: bool = True

    def with_calls(self, rng: Random, graph: Graph) -> Graph:
        return graph if graph.steps or graph.fatal_call else with_values(rng, graph, self.further_calls)


def _calls_in(text: str) -> list[str]:
    return [line for line in text.splitlines() if not line.startswith("#") and " = input(" not in line]


def _inputs_in(text: str) -> int:
    return text.count(" = input(")


def _edge_count(text: str) -> int:
    calls, lists = _LIST.subn("", " ".join(_calls_in(text)))
    flags = calls.count("True") + calls.count("False")
    return 8 * lists + sum(4 if "." in number else 6 for number in _NUMBER.findall(calls)) + flags


def _float_count(text: str) -> int:
    return sum("." in number for number in _NUMBER.findall(" ".join(_calls_in(text))))


def _if_inputs(least: int, count: int) -> Callable[[str], int]:
    return lambda text: count if _inputs_in(text) >= least else 0


def _differentiated(graph: Graph) -> Graph:
    if not can_take_gradients(graph):
        raise GraphError("it has no gradients")
    return with_gradients(Random(graph.structure_digest), graph)


def _gradients_at_edges(graph: Graph) -> list[Variant]:
    def differentiated(make: Variant) -> Graph:
        return _differentiated(make())

    return [partial(differentiated, make) for make in attributes.edges(graph)]


def _writes(graph: Graph) -> list[Variant]:
    into = [partial(forms.with_out, graph, graph.ops[-1], destination) for destination in forms.DESTINATIONS]
    return [partial(in_place, Random(0), graph, Options()), *into]


def _lists(graph: Graph) -> list[Variant]:
    return [partial(form, graph, graph.ops[-1]) for form in forms.LIST_FORMS]


AS_IT_IS = Kind("as it is", lambda graph: [lambda: graph], lambda _: 1, is_for_any_sample=False)
SPECIAL_VALUES = Kind("special values", lambda graph: [partial(with_special_values, graph)], _if_inputs(1, 1))
GRADIENTS = Kind("gradients", lambda graph: [partial(_differentiated, graph)], _if_inputs(1, 1))
EDGES = Kind(
    "edges",
    attributes.edges,
    _edge_count,
    bundle=6,
    further_calls=(values.small_integers, values.edge_cases),
    is_for_any_sample=False,
)
GRADIENTS_AT_EDGES = Kind("gradients at edges", _gradients_at_edges, _edge_count, is_for_any_sample=False)
NUMBERS_AS_TENSORS = Kind(
    "numbers as tensors", attributes.numbers_as_tensors, lambda text: 3 * _float_count(text), is_for_any_sample=False
)
DTYPES = Kind("dtypes", operands.dtypes, _if_inputs(1, len(operands.OTHER_DTYPES)), bundle=5)
DTYPE_PAIRS = Kind("pairs of dtypes", operands.dtype_pairs, _if_inputs(2, len(operands.PAIRS)))
DTYPE_OF_EACH_INPUT = Kind("dtype of each input", operands.dtype_of_each_input, lambda text: 4 * _inputs_in(text))
DTYPE_KEYWORDS = Kind("dtype keywords", operands.dtype_keywords, lambda _: len(operands.PAIRS))
SCALARS = Kind("scalars", operands.scalars, _if_inputs(2, 12))
LAYOUTS = Kind("layouts", operands.layouts, lambda text: 3 * _inputs_in(text))
SHAPES = Kind("shapes", operands.shapes, lambda text: 4 + 5 * _inputs_in(text) if _inputs_in(text) else 0, bundle=6)
SECOND_USES = Kind("second uses", operands.second_uses, lambda text: max(len(_calls_in(text)) - 2, 0))
REFUSALS = Kind("refusals", refusals.refusals, lambda _: len(refusals.SOURCES), bundle=1)
WRITES = Kind("writes", _writes, _if_inputs(1, 1 + len(forms.DESTINATIONS)))
LISTS = Kind("lists", _lists, _if_inputs(1, len(forms.LIST_FORMS)))


def part_count(kind: Kind, text: str) -> int:
    return math.ceil(kind.count(text) / kind.bundle)
