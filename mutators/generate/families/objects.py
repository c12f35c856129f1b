"""Programs whose Python objects change: a few reads and writes, and one change by the caller between each two calls."""

from dataclasses import dataclass
from functools import cache
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import CallerStep, Graph
from fuzzer.graph.objects.dialect import Use, is_tensor, new_object, use_of
from fuzzer.graph.objects.kinds import KINDS
from fuzzer.graph.objects.record import BLOCKS, STEERINGS, Kind
from fuzzer.graph.types import GraphError
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.objects.limits import broken_limit
from mutators.generate import picks
from mutators.generate.draft import Options

_HOLDERS = {"argument": 6, "global": 4, "self": 4, "closure": 2, "attribute": 2, "item": 1, "result": 1.5}
_STEERINGS = {"term": 5, "factor": 2, "argument": 1, "branch": 1.5, "loop": 2, "result": 1.5}
_COMMON_WEIGHT = 2  # of an action that is common in model code, beside 1 for a rare one
_BLOCK_CHANCE, _BREAK_CHANCE = 0.15, 0.05
# In the other programs the function only reads. A write makes it compile again in each call, which hides a lost guard.
_WRITING_CHANCE = 0.5


@dataclass(frozen=True)
class _Choices:
    """For one kind in one holder: the uses that a framework promises to get right, with their weights."""

    reads: dict[Use, float]
    writes: dict[Use, float]
    changes: dict[Use, float]


@cache
def _choices(framework: str, kind: Kind, held: str) -> _Choices:
    found = _Choices({}, {}, {})
    for action in kind.actions.values():
        weight = _COMMON_WEIGHT if action.is_common else 1
        ways = STEERINGS.get(action.gives, ())
        total = sum(_STEERINGS[way] for way in ways)
        options = [(found.reads, Use(kind, held, action, way), weight * _STEERINGS[way] / total) for way in ways]
        if not action.gives:
            options += [(found.writes, Use(kind, held, action), weight)]
            options += [(found.changes, Use(kind, held, action, is_callers=True), weight)]
        for uses, use, share in options:
            if not broken_limit(framework, use):
                uses[use] = share
    return found


@cache
def _places(framework: str) -> dict[tuple[Kind, str], float]:
    """Each kind in each holder where the framework can read it. A kind has its own weight over all its holders."""
    support = find_framework(framework).objects if framework else None
    places: dict[tuple[Kind, str], float] = {}
    for kind in (*KINDS, *(support.own_kinds if support else ())):
        holders = [held for held in kind.holders if _choices(framework, kind, held).reads]
        total = sum(_HOLDERS[held] for held in holders)
        places |= {(kind, held): kind.weight * _HOLDERS[held] / total for held in holders}
    return places


def objects_graph(rng: Random, options: Options) -> Graph:
    if "float32" not in options.dtypes:
        raise GraphError("these programs work on float32")
    builder = Builder()
    x = builder.input(Data.of([1, 2, 4], "float32"))
    objects = {}
    for _ in range(rng.choice((1, 2, 2, 3))):
        kind, held = picks.weighted(rng, _places(options.framework))
        objects[builder.add(new_object(kind.name, held=held), []).name] = _choices(options.framework, kind, held)
    statements = [statement for name, choices in objects.items() for statement in _statements(rng, name, choices)]
    rng.shuffle(statements)
    y, results = x, []
    for name, use in statements:
        keywords = {"steers": use.steers} if use.steers else {}
        keywords |= {"inside": rng.choice(BLOCKS[1:])} if picks.chance(rng, _BLOCK_CHANCE) else {}
        made = builder.by_name[_add(rng, builder, use, name, y, 0, **keywords)]
        if is_tensor(made):
            y = made.name
        elif not made.is_write:
            results.append(made.name)
        if picks.chance(rng, _BREAK_CHANCE):
            y = builder.call("graph_break", y)
    steps = []
    for number in range(1, rng.choice((3, 4, 5, 6))):
        name = rng.choice(list(objects))
        if not picks.chance(rng, 0.08):
            _add(rng, builder, picks.weighted(rng, objects[name].changes), name, x, number)
        other_values = {x: Data.of(rng.sample(range(6), 3), "float32")} if picks.chance(rng, 0.15) else {}
        steps.append(CallerStep("again", other_values))
    return builder.finish([y, *results], steps)


def _statements(rng: Random, name: str, choices: _Choices) -> list[tuple[str, Use]]:
    """An object gets few reads, since the guard for one read may also cover what another has left out."""
    uses = [picks.weighted(rng, choices.reads) for _ in range(rng.choice((1, 1, 2)))]
    if choices.writes and picks.chance(rng, _WRITING_CHANCE):
        uses += [picks.weighted(rng, choices.writes) for _ in range(rng.choice((1, 1, 2)))]
    return [(name, use) for use in uses]


def _add(rng: Random, builder: Builder, use: Use, name: str, x: str, after_call: int, **keywords: str) -> str:
    numbers = [rng.randint(4, 9)] if use.action.takes_number else []
    operation = use_of(use.kind.name, use.action.name, numbers, after_call, **keywords)
    return builder.add(operation, [name, x] if use.action.takes_tensor else [name]).name
