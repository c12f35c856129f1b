"""Which graphs run next, and in which modes."""

from collections.abc import Sequence
from dataclasses import dataclass

from cluster.messages import Block, Ready, TargetModes
from cluster.settings.model import Settings
from corpus.store.finding import Finding
from fuzzer.targets.target import Target
from mutators.generate.generator import GRADIENTS_EVERY

# Enough graphs for a full pack, and few enough that the end of the time is soon heard of.
BLOCK = 32
# One block in this many is the sample that also runs under other names. It shares no factor with GRADIENTS_EVERY.
RENAME_EVERY = 7
# Each run of a campaign numbers its graphs from a multiple of this, so none is repeated wherever the last one died.
GRAPHS_IN_RUN = 2**40
# A new bucket earns its mode this many more seconds, up to three times its plain share.
_SECONDS_FOR_BUCKET, _MOST_SHARES = 20, 3
_SHARED_IN_BLOCK = 8
_FIRST_BLOCK_SECONDS = 5.0  # a guess, until a block of that mode has come back


def _is_sampled(block: int) -> bool:
    return block % RENAME_EVERY == RENAME_EVERY - 1


class EveryMode:
    """For a number of graphs: each runs in every mode of every target, so the outcome does not depend on timing."""

    def __init__(self, settings: Settings, wanted: int, run: int) -> None:
        # Graphs with gradients are packed apart, and should fill a pack too.
        self._size = max(BLOCK, settings.pack or 0) * GRADIENTS_EVERY
        self._wanted, self._next = wanted, run * GRAPHS_IN_RUN
        self._out = self._taken = 0

    def take(self, worker: Ready, done: int, workers: int) -> Block | None:
        """None while the blocks that are out could still make up the number."""
        count = min(self._size, -(-self._wanted // workers), self._wanted - done - self._out)
        if count <= 0:
            return None
        self._next, self._out, self._taken = self._next + count, self._out + count, self._taken + 1
        return Block(range(self._next - count, self._next), worker.targets, _is_sampled(self._taken - 1))

    def give_back(self, block: Block, _seconds: float) -> None:
        self._out -= len(block.indices)

    def reward(self, _block: Block | None, _finding: Finding) -> None:
        """What runs must not depend on what was found when."""


@dataclass
class _Account:
    taken: int = 0
    returned: int = 0
    seconds: float = 0
    buckets: int = 0
    shared: int = 0  # how many of the shared graphs it has been offered

    @property
    def usage(self) -> float:
        """Blocks that are still out count as this mode's usual time."""
        spent = self.taken * (self.seconds / self.returned if self.returned else _FIRST_BLOCK_SECONDS)
        return max(spent - _SECONDS_FOR_BUCKET * self.buckets, spent / _MOST_SHARES)


class TimeShares:
    """For a length of time: each mode gets its share of it, so a cheap mode sees many more graphs.

    The modes of one framework get different graphs. Every framework starts from the same ones.
    """

    def __init__(self, settings: Settings, targets: Sequence[Target], run: int) -> None:
        self._targets, self._first = targets, run * GRAPHS_IN_RUN
        self._size = max(BLOCK, settings.pack or 0)
        self._stride = max(len(target.framework.modes) for target in targets) * GRADIENTS_EVERY
        self._accounts: dict[TargetModes, _Account] = {}
        self._places: dict[TargetModes, int] = {}
        self._weights: dict[Ready, dict[TargetModes, float]] = {}
        self._shared: list[tuple[str, str]] = []  # a target's label, and a graph that showed a bug there

    def take(self, worker: Ready, _done: int, _workers: int) -> Block | None:
        weights = self._weights.get(worker) or self._weigh(worker)
        slot = min(weights, key=lambda candidate: self._accounts[candidate].usage / weights[candidate])
        account = self._accounts[slot]
        number, account.taken = account.taken, account.taken + 1
        # Modes interleave their numbers, so that what one mode runs does not depend on another's speed.
        # A block takes one remainder, so either all its graphs have gradients or none, and they fill one pack.
        turn, remainder = divmod(number, GRADIENTS_EVERY)
        extent = self._size * self._stride
        start = self._first + turn * extent + self._places[slot] * GRADIENTS_EVERY + remainder
        return Block(range(start, start + extent, self._stride), (slot,), _is_sampled(number), self._unseen(slot))

    def give_back(self, block: Block, seconds: float) -> None:
        account = self._accounts[block.targets[0]]
        account.returned, account.seconds = account.returned + 1, account.seconds + seconds

    def reward(self, block: Block | None, finding: Finding) -> None:
        """For the first finding of a bucket. What one compiler gets wrong is worth showing to the others."""
        if block:
            self._accounts[block.targets[0]].buckets += 1
        if finding.minimal:
            self._shared.append((finding.target, finding.graph))

    def _unseen(self, slot: TargetModes) -> tuple[str, ...]:
        account, label = self._accounts[slot], self._targets[slot.target].label
        offered = self._shared[account.shared : account.shared + _SHARED_IN_BLOCK]
        account.shared += len(offered)
        return tuple(graph for target, graph in offered if target != label)

    def _weigh(self, worker: Ready) -> dict[TargetModes, float]:
        """Targets share the time equally, and their modes by weight."""
        weights = self._weights[worker] = {}
        for offered in worker.targets:
            framework = self._targets[offered.target].framework
            modes = [mode for mode in framework.modes if mode.name in offered.modes]
            modes = [mode for mode in modes if mode is not framework.baseline_of(mode)] or modes
            for mode in modes:
                slot = TargetModes(offered.target, (mode.name,))
                self._accounts.setdefault(slot, _Account())
                self._places[slot] = max(framework.modes.index(mode) - 1, 0)
                weights[slot] = mode.weight / sum(mode.weight for mode in modes)
        return weights
