"""Which graphs run next, and in which modes."""

from collections.abc import Sequence

from cluster.messages import Block, Lane
from cluster.settings import Settings
from fuzzer.targets.target import Installed
from mutators.generate import GRADIENTS_EVERY

# Enough graphs for a full pack, and few enough that new buckets and the end of the time are soon heard of.
BLOCK = 32
# One block in this many is the sample that also runs under other names. It shares no factor with GRADIENTS_EVERY.
RENAME_EVERY = 7


def _is_sampled(block: int) -> bool:
    return block % RENAME_EVERY == RENAME_EVERY - 1


class EveryMode:
    """For a number of graphs: each runs in every mode of every target, so the outcome does not depend on timing."""

    def __init__(self, settings: Settings, targets: Sequence[Installed], workers: int) -> None:
        self._lanes = tuple(Lane(at, tuple(mode.name for mode in one.modes)) for at, one in enumerate(targets))
        self._wanted = settings.graphs or 0
        # Graphs with gradients are packed apart, and should fill a pack too.
        self._size = min(max(BLOCK, settings.pack or 0) * GRADIENTS_EVERY, -(-self._wanted // workers))
        self._next = 0
        self._out = 0

    def take(self, done: int) -> Block | None:
        """None while the blocks that are out could still make up the number."""
        count = min(self._size, self._wanted - done - self._out)
        if count <= 0:
            return None
        self._next, self._out = self._next + count, self._out + count
        start = self._next - count
        return Block(range(start, self._next), self._lanes, _is_sampled(start // self._size))

    def give_back(self, block: Block, _seconds: float) -> None:
        self._out -= len(block.indices)


class TimeShares:
    """For a length of time: each mode gets its share of it, so a cheap mode sees many more graphs.

    The modes of one framework get different graphs. Every framework starts from the same ones.
    """

    def __init__(self, settings: Settings, targets: Sequence[Installed]) -> None:
        self._weights: dict[Lane, float] = {}
        self._places: dict[Lane, int] = {}
        for at, target in enumerate(targets):
            modes = target.optimised_modes or target.modes
            for place, mode in enumerate(modes):
                lane = Lane(at, (mode.name,))
                self._weights[lane], self._places[lane] = mode.weight / sum(one.weight for one in modes), place
        self._size = max(BLOCK, settings.pack or 0)
        self._taken = dict.fromkeys(self._weights, 0)
        self._returned = dict.fromkeys(self._weights, 0)
        self._seconds = dict.fromkeys(self._weights, 0.0)

    def take(self, _done: int) -> Block | None:
        lane = min(self._weights, key=self._usage)
        # Lanes interleave their numbers, so that what one lane runs does not depend on another's speed.
        # A block takes one remainder, so either all its graphs have gradients or none, and they fill one pack.
        number, stride = self._taken[lane], (max(self._places.values()) + 1) * GRADIENTS_EVERY
        turn, remainder = divmod(number, GRADIENTS_EVERY)
        start = turn * self._size * stride + self._places[lane] * GRADIENTS_EVERY + remainder
        self._taken[lane] += 1
        return Block(range(start, start + self._size * stride, stride), (lane,), _is_sampled(number))

    def give_back(self, block: Block, seconds: float) -> None:
        self._returned[block.lanes[0]] += 1
        self._seconds[block.lanes[0]] += seconds

    def _usage(self, lane: Lane) -> float:
        """Blocks that are still out count as the lane's usual time."""
        usual = self._seconds[lane] / self._returned[lane] if self._returned[lane] else 5.0
        return usual * self._taken[lane] / self._weights[lane]
