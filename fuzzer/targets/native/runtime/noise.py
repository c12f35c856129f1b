"""The noise of a shadow run, for every framework. A framework's shadows.py only intercepts ops and names their kinds.

The kinds of op are:
- "exact": it moves, selects or compares values, and so gets no noise.
- "adds": it adds or multiplies two numbers, which is exact for small whole numbers.
- "softmax": it is a softmax or has one inside, so that masks go into it.
- "rounds": any other.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

MOST_WHOLE = 256
NOISE_IN_EPS = 4
STAND_INS = (1e4, -1e4, 0.5)


class Refused(Exception):
    """The framework itself raised on this call, with nothing watching it."""


class Disturbance:
    """What one shadow run does to the operands and results of each op. This one does nothing.

    `tensors` has the few functions that differ between frameworks: `eps(x)`, which is 0 unless x is a float tensor,
    `where`, `like(array, x)`, which makes a tensor on x's device, and `cast(y, x)`, which gives y the dtype of x.
    """

    def __init__(self, tensors: Any) -> None:
        self.tensors = tensors

    def applies(self, kind: str, operands: Iterable[Any]) -> bool:
        return False

    def operand(self, tensor: Any, kind: str) -> Any:
        return tensor

    def result(self, tensor: Any, kind: str, terms: float) -> Any:
        return tensor


class Replacement(Disturbance):
    """Puts a finite number in place of each NaN, or of each infinity, to show which results depend on those."""

    def __init__(self, tensors: Any, of_nans: bool, seed: int) -> None:
        super().__init__(tensors)
        self.of_nans, self.stand_in = of_nans, STAND_INS[seed % len(STAND_INS)]

    def applies(self, kind: str, operands: Iterable[Any]) -> bool:
        return True

    def operand(self, tensor: Any, kind: str) -> Any:
        if not self.tensors.eps(tensor):
            return tensor
        pairs = [(tensor != tensor, self.stand_in)]
        if not self.of_nans:
            pairs = [(tensor == math.inf, 1.0), (tensor == -math.inf, -1.0)]
        for is_replaced, number in pairs:
            if is_replaced.any():
                tensor = self.tensors.cast(self.tensors.where(is_replaced, number, tensor), tensor)
        return tensor


class Noise(Disturbance):
    """Moves each element by a few of its own eps, as the rounding of a correct kernel might.

    Noise on an op's operands shows the cancellation inside that op, such as in a long sum.
    """

    def __init__(self, tensors: Any, seed: int, moves_results: bool = True, half_type_eps: float = 1) -> None:
        super().__init__(tensors)
        self.half_type_eps = half_type_eps  # how many eps of noise a half type gets
        self.generator, self.moves_results = np.random.default_rng(seed), moves_results

    def applies(self, kind: str, operands: Iterable[Any]) -> bool:
        """Whole numbers are added and multiplied exactly, and a mask such as `(1 - m) * -1e38` counts on that."""
        return kind != "exact" and not (kind == "adds" and all(map(self.is_whole, operands)))

    def is_whole(self, value: Any) -> bool:
        """Whether the value is no float, or holds only whole numbers that every float type has."""
        if isinstance(value, float):
            return value.is_integer() and abs(value) <= MOST_WHOLE
        if not self.tensors.eps(value):
            return True
        parts = (value.flatten()[:8], value)
        return all(bool((part == part.round().clip(-MOST_WHOLE, MOST_WHOLE)).all()) for part in parts)

    def operand(self, tensor: Any, kind: str) -> Any:
        return self.moved(tensor, kind, 1)

    def result(self, tensor: Any, kind: str, terms: float) -> Any:
        return self.moved(tensor, kind, terms) if self.moves_results else tensor

    def uniform(self, like: Any) -> Any:
        """Numbers from -1 to 1, in float32 unless the tensor is wider."""
        dtype = np.float64 if self.tensors.eps(like) < 1e-10 else np.float32
        return self.tensors.like(np.asarray(2 * self.generator.random(tuple(like.shape), dtype) - 1, dtype), like)

    def size(self, tensor: Any, terms: float) -> float:
        """Up to 4 eps, or what adding that many terms one by one leaves. Half types add in float32, and get less."""
        eps: float = self.tensors.eps(tensor)
        return eps * (self.half_type_eps if eps > 1e-4 else max(NOISE_IN_EPS, math.sqrt(terms) / 2))

    def moved(self, tensor: Any, kind: str, terms: float) -> Any:
        if not self.tensors.eps(tensor):
            return tensor
        size, draws = self.size(tensor, terms), self.uniform(tensor)
        if kind not in ("adds", "softmax") or not (is_masked := self.is_masked(tensor)).any():
            return self.tensors.cast(tensor * (1 + size * draws), tensor)
        # Masked elements are equal, since the mask absorbs what is added to it. Rounding keeps them equal.
        draws = self.tensors.where(is_masked, self.generator.uniform(-1, 1), draws)
        moved = self.tensors.cast(tensor * (1 + size * draws), tensor)
        # The lowest float is a common mask, and no rounding turns it into an infinity.
        return self.tensors.where(moved == -math.inf, tensor, moved)

    def is_masked(self, tensor: Any) -> Any:
        return tensor <= (-1e4 if self.tensors.eps(tensor) > 1e-4 else -1e8)

    def shifted(self, tensor: Any, size: Any) -> Any:
        """Moves by up to `size`, for an op whose error does not shrink with its result."""
        return self.tensors.cast(tensor + size * self.uniform(tensor), tensor)

    def source(self, tensor: Any, tiny: float) -> Any:
        """Moves an input that is differentiated. At a kink the derivative from either side is right, so zeros move."""
        near_zero = self.tensors.where(self.uniform(tensor) < 0, -1.0, 1.0) * (math.sqrt(tiny) / 64)
        return self.tensors.where(tensor == 0, self.tensors.cast(near_zero, tensor), tensor)


def disturbances(tensors: Any, kind: str, seed: int) -> list[Any]:
    """What to try for one shadow, in order.

    Noise on a result may break a later op's precondition, such as that a probability is at most one.
    """
    if kind in ("without_nans", "without_infinities"):
        return [Replacement(tensors, kind == "without_nans", seed)]
    half_type_eps = 0.5 if kind == "gentle" else 1
    return [Noise(tensors, seed, moves_results, half_type_eps) for moves_results in (True, False)]


def have_equal_bits(ours: list[Any], theirs: list[Any]) -> bool:
    return len(ours) == len(theirs) and all(a.tobytes() == b.tobytes() for (_, a), (_, b) in zip(ours, theirs))


def runs_that_end(run: Callable[[Any], Any], attempts: list[list[Any]]) -> list[Any]:
    """Gives one run for each list of attempts, from the first attempt that does not raise. Raises if there is none."""
    runs, errors = [], []
    for alternatives in attempts:
        for attempt in alternatives:
            try:
                runs.append(run(attempt))
                break
            except Exception as error:
                errors.append(error)
    if errors and not runs:
        raise errors[-1]
    return runs
