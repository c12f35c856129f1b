"""How many workers each node gets, and on which device."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from cluster.settings.model import Settings

# On a GPU, a worker has each framework a second time for the CPU's results, and CUDA's libraries besides.
_CUDA_GIBIBYTES = 1.5


@dataclass(frozen=True)
class Machine:
    """A node of the Ray cluster, or this machine."""

    id: str
    name: str
    cpus: int
    gpus: int
    memory: float  # bytes

    @property
    def suffix(self) -> str:
        """The words that say where a worker or a GPU is, in a message. Without a cluster they are empty."""
        return f" of node {self.name}" if self.name else ""


@dataclass(frozen=True)
class Slot:
    """The place of one worker, which its replacements take too."""

    node: Machine
    number: int
    gpu_share: float = 0


def slots_on(node: Machine, settings: Settings) -> list[Slot]:
    """A node with GPUs gives all its workers a share of one. Compiling is CPU work, so each also needs a core."""
    uses_gpus = settings.device != "cpu" and node.gpus > 0
    most = min(node.cpus, settings.workers or max(1, int(node.memory / _bytes_per_worker(settings, uses_gpus))))
    if not uses_gpus:
        return [] if settings.device == "cuda" else [Slot(node, number) for number in range(most)]
    # Ray fills one GPU before the next. So all get the same number of workers, whose shares fill it, and none is idle.
    per_gpu = max(1, min(most // node.gpus, settings.workers_per_gpu))
    return [Slot(node, number, gpu_share(per_gpu)) for number in range(min(most, per_gpu * node.gpus))]


def gpu_share(workers_per_gpu: int) -> float:
    return int(1000 / workers_per_gpu) / 1000


def _bytes_per_worker(settings: Settings, on_gpu: bool) -> float:
    frameworks = [target.framework for target in [*settings.wanted, *settings.compared]]
    for_cuda = [
        one.process.gibibytes + _CUDA_GIBIBYTES for one in frameworks if on_gpu and "cuda" in one.baseline.devices
    ]
    kept = min(sum(one.process.gibibytes for one in frameworks) + sum(for_cuda), settings.limits.worker_memory_gib)
    # A framework that is in use is never evicted, whatever the budget.
    return 2**30 * max(
        [kept, *(one.process.gibibytes for one in frameworks), *(2 * size - _CUDA_GIBIBYTES for size in for_cuda)]
    )


def slots_for(nodes: Sequence[Machine], settings: Settings, occupied: Sequence[Slot]) -> list[Slot]:
    """The slots to fill now. Under --workers they are spread over the nodes, and no running worker is moved."""
    taken = set(occupied)
    rounds = zip_longest(*(slots_on(node, settings) for node in nodes))
    free = [slot for slots in rounds for slot in slots if slot and slot not in taken]
    return free[: max(settings.workers - len(taken), 0)] if settings.workers else free
