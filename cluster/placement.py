"""How many workers each node gets, and on which device."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from cluster.settings.model import Settings
from fuzzer.targets.target import Target, find_mode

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
    """Gives a node's slots, those with a share of a GPU first. Compiling is CPU work, so each needs a core."""
    uses_gpus = settings.device != "cpu" and node.gpus > 0
    most = min(node.cpus, settings.workers or max(1, int(node.memory / _bytes_per_worker(settings, uses_gpus))))
    if not uses_gpus:
        return [] if settings.device == "cuda" else [Slot(node, number) for number in range(most)]
    # Ray fills one GPU before the next. So all get the same number of workers, whose shares fill it, and none is idle.
    per_gpu = max(1, min(most // node.gpus, settings.workers_per_gpu))
    on_gpus = [Slot(node, number, gpu_share(per_gpu)) for number in range(min(most, per_gpu * node.gpus))]
    if not _uses_spare_cores(settings):
        return on_gpus
    return on_gpus + [Slot(node, number) for number in range(len(on_gpus), most)]


def _uses_spare_cores(settings: Settings) -> bool:
    """Whether the cores that a node's GPU workers leave over fuzz the CPU back ends.

    They do not with a fixed number of graphs, since timing would then decide which graph runs on which device.
    """
    if settings.device != "auto" or settings.graphs:
        return False
    return all(map(_has_mode_for_cpu, settings.wanted))


def _has_mode_for_cpu(target: Target) -> bool:
    named = [find_mode(target.framework, name) for name in target.mode_names]
    optimised = [mode for mode in named if mode is not target.framework.baseline_of(mode)]
    return not optimised or any("cpu" in mode.devices for mode in optimised)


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
    if settings.device == "auto":
        free.sort(key=lambda slot: bool(slot.node.gpus) and not slot.gpu_share)  # spare cores come after every GPU
    return free[: max(settings.workers - len(taken), 0)] if settings.workers else free
