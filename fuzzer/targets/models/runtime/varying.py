"""Makes the inputs of an export's later calls from its reference's examples.

An export may have frozen what its examples happened to have, such as a mask without padding or a sequence's length.
So the second call has other values in each input, and the third has another size in each open axis. A change is kept
only if the reference takes it.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fuzzer.targets.models.runtime.source import SOURCE

Inputs = dict[str, np.ndarray]  # by the reference's names
# Each trial is one eager call of the reference.
MOST_TRIALS = 64
# Probabilities and positive numbers stay valid when they are scaled by this.
SCALE = 0.875


def is_named(name: str, *words: str) -> bool:
    """Whether the reference's or the export's name for this input has one of these words."""
    names = f"{name} {SOURCE['export_names'].get(name, '')}".lower()
    return any(word in names for word in words)


def with_flipped_end(x: np.ndarray) -> np.ndarray:
    """Takes all ones or all zeros. The last quarter of the last row gets the other value, as padding would give it."""
    flipped = x.copy()
    last_row = flipped[-1] if x.ndim > 1 else flipped
    last_row[..., -max(x.shape[-1] // 4, 1) :] = not x.flat[0]
    return flipped


def other_mask(x: np.ndarray) -> np.ndarray:
    """Moves the padding of a mask that has some. It never makes a row that is all padding."""
    if x.ndim == 2 and np.array_equal(x != x[-1, 0], np.tri(*x.shape) == 0):
        return x  # a model may be told by a flag that its mask is causal, and so it must stay causal
    if x.ndim > 1 and (x != x[0]).any():
        return np.roll(x, 1, axis=0)
    shifted = np.concatenate([x[..., 1:], x[..., -1:]], axis=-1)
    return shifted if (shifted != shifted[..., :1]).any(axis=-1).all() else x


def other_values(name: str, x: np.ndarray, *, checks_indices: bool) -> np.ndarray:
    """Gives other values for an input. It gives the same ones if no change is safe."""
    if x.dtype.kind == "f" and not ((x == 0) | (x == 1) | (x < -1e3)).all():
        return np.asarray(x * SCALE, x.dtype)
    if x.size < 2:
        return x
    is_mask = x.dtype.kind in "bf" or is_named(name, "mask")
    if (x == x.flat[0]).all():
        is_safe = is_mask or (x.ndim > 1 and (x.flat[0] == 1 or checks_indices))
        return with_flipped_end(x) if is_safe and x.flat[0] in (0, 1) and x.shape[-1] > 1 else x
    if is_mask:
        return other_mask(x)
    if x.ndim > 1 and (x != x[0]).any():
        return np.roll(x, 1, axis=0)
    # Positions and offsets must stay in order, and a shape is no list of values.
    is_sorted = (x[..., 1:] >= x[..., :-1]).all() and not is_named(name, "ids", "token", "label")
    if is_sorted or is_named(name, "position", "shape", "size") or not checks_indices:
        return x
    return np.roll(x, 1, axis=-1)


def resized(name: str, x: np.ndarray, axis: int, size: int, *, checks_indices: bool) -> np.ndarray:
    """Cuts the axis short, or repeats its last element. Positions count on."""
    if size <= x.shape[axis]:
        return np.take(x, np.arange(size), axis)
    widths = [(0, size - length if at == axis else 0) for at, length in enumerate(x.shape)]
    if not x.size:
        return np.pad(x, widths)
    longer: np.ndarray = np.pad(x, widths, "edge")
    is_sequence = axis == x.ndim - 1 and x.dtype.kind == "i"
    if is_sequence and is_named(name, "position") and checks_indices:
        longer[..., x.shape[axis] :] += np.arange(1, size - x.shape[axis] + 1, dtype=x.dtype)
    return longer


def resizings(axis: str, sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    """Yields new sizes to try for this open axis, with those of other axes that may have to follow it."""
    equal = [other for other in sizes if sizes[other] == sizes[axis]]
    groups = [list(sizes), [axis], equal, *([axis, other] for other in sizes if other != axis)]
    for group, step in itertools.product(dict.fromkeys(map(frozenset, groups)), (1, -1)):
        # An axis of size one broadcasts, and so it may take another path through a sound model.
        if step > 0 or all(sizes[one] > 2 for one in group):
            yield {one: sizes[one] + step for one in group}
    for doubled in dict.fromkeys(map(frozenset, ([axis], equal))):  # for a size that must be a multiple of something
        yield {one: 2 * sizes[one] for one in doubled if sizes[one]}


class Search:
    """Finds later calls that the reference takes.

    `call` runs the reference on some inputs. `checks_indices` says whether it raises for an index that is out of range.
    """

    def __init__(self, call: Callable[[Inputs], Any], *, checks_indices: bool) -> None:
        self.call, self.checks_indices, self.trials = call, checks_indices, 0
        self.axes = SOURCE["open_axes"]  # for each input, the name of each axis. It is None for a fixed one.

    def takes(self, inputs: Inputs) -> bool:
        self.trials += 1
        if self.trials > MOST_TRIALS:
            return False
        try:
            self.call(inputs)
        except Exception:
            return False
        return True

    def with_other_values(self, first: Inputs) -> Inputs:
        changes = {}
        for name, x in first.items():
            other = other_values(name, x, checks_indices=self.checks_indices)
            if other.tobytes() != x.tobytes():
                changes[name] = other
        if self.takes({**first, **changes}):
            return {**first, **changes}
        inputs = first
        for name, other in changes.items():
            if self.takes({**inputs, name: other}):
                inputs = {**inputs, name: other}
        return inputs

    def with_sizes(self, inputs: Inputs, sizes: dict[str, int]) -> Inputs:
        inputs = dict(inputs)
        for name in inputs:
            for at, axis in enumerate(self.axes[name]):
                if axis in sizes:
                    inputs[name] = resized(name, inputs[name], at, sizes[axis], checks_indices=self.checks_indices)
        return inputs

    def other_sizes(self, inputs: Inputs, sizes: dict[str, int]) -> dict[str, int]:
        """Gives a new size for as many open axes as it can."""
        chosen: dict[str, int] = {}
        for axis in sizes:
            if axis in chosen:
                continue
            for change in resizings(axis, sizes):
                # An axis that has a new size already takes one more step, as the sum of two lengths must.
                trial = {**chosen, **{one: chosen.get(one, sizes[one]) + change[one] - sizes[one] for one in change}}
                is_new = axis in trial and all(0 < trial[one] != sizes[one] for one in trial)
                if is_new and self.takes(self.with_sizes(inputs, trial)):
                    chosen = trial
                    break
        return chosen

    def later_calls(self, first: Inputs) -> tuple[dict[str, Any], list[Inputs]]:
        """Gives the fields of a `LaterCalls`, which say what was changed, and the inputs of each later call."""
        second = self.with_other_values(first)
        sizes = {axis: x.shape[at] for name, x in first.items() for at, axis in enumerate(self.axes[name]) if axis}
        chosen = self.other_sizes(second, sizes)
        answer = {
            "unvaried": [name for name in first if second[name] is first[name]],
            "sizes": sizes,
            "other_sizes": chosen,
        }
        if not chosen:
            return answer, [second]
        return answer, [second, self.with_sizes(second, chosen)]


def saved_inputs(path: str) -> list[np.ndarray]:
    """Reads one of a plan's `later_inputs`. It has all of the reference's inputs, in their order."""
    with np.load(path) as archive:
        return list(archive.values())
