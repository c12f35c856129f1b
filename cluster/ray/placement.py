"""How many workers each node gets, and on which device."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from cluster.settings.model import Settings


@dataclass(frozen=True)
class Machine:
    """A node of the Ray cluster."""

    id: str
    name: str
    cpus: int
    gpus: int
    memory: float  # bytes


@dataclass(frozen=True)
class Slot:
    """The place of one worker, which its replacements take too."""

    node: Machine
    number: int
    gpu_share: float = 0


def slots_on(node: Machine, settings: Settings) -> list[Slot]:
    """A node with GPUs gives all its workers a share of one. Compiling is CPU work, so each also needs a core."""
    needed = 2**30 * sum(target.framework.gibibytes for target in [*settings.wanted, *settings.compared])
    most = min(node.cpus, settings.workers or max(1, int(node.memory / needed)))
    if settings.device == "cpu" or not node.gpus:
        return [] if settings.device == "cuda" else [Slot(node, number) for number in range(most)]
    count = min(most, node.gpus * settings.workers_per_gpu)
    # Ray fills one GPU before the next, so the share is the largest that fits. That leaves none of them idle.
    share = int(1000 / -(-count // node.gpus)) / 1000 if count else 0
    return [Slot(node, number, share) for number in range(count)]


def slots_for(nodes: Sequence[Machine], settings: Settings, occupied: Sequence[Slot]) -> list[Slot]:
    """The slots to fill now. Under --workers they are spread over the nodes, and no running worker is moved."""
    taken = set(occupied)
    rounds = zip_longest(*(slots_on(node, settings) for node in nodes))
    free = [slot for slots in rounds for slot in slots if slot and slot not in taken]
    return free[: max(settings.workers - len(taken), 0)] if settings.workers else free
