"""How a framework's own users write a short test, and what they count as equal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fuzzer.graph.types import dtype_of

Texts = Sequence[str]


class Tolerance(NamedTuple):
    rtol: float
    atol: float


@dataclass(frozen=True, kw_only=True)
class Idiom:
    tensor: str  # a format string of {values} and {dtype}
    filled: str  # and one of {shape}, {value} and {dtype}
    on_gpu: str = ""  # what follows either, to move the tensor there
    wide_types: str = ""  # a statement without which it has no 64-bit types
    environment: Mapping[str, str] = field(default_factory=dict)  # those of its runners' variables that change results
    tolerances: Mapping[str, Tolerance]  # by dtype, the defaults of its own tests
    # From the names of the actual and the expected tensor, their dtype, and a tolerance unless it is the default.
    assertion: Callable[[str, str, str, Tolerance | None], str]
    wrappers: Mapping[str, str] = field(default_factory=dict)  # what a plain snippet has in place of a mode's wrapper
    # From the texts that `Autodiff.take` gets (ys, xs, dys and arguments): an expression that needs no helper, if any.
    gradients: Callable[[Texts, Texts, Texts, Texts], str | None]
    algebraic_switches: tuple[str, ...] = ()  # the ids of the passes that assume finite values on purpose
    disclaimed_gradients: tuple[str, ...] = ()  # ops that give gradients, though their documentation promises none


def numpy_assertion(tolerances: Mapping[str, Tolerance]) -> Callable[[str, str, str, Tolerance | None], str]:
    def assertion(actual: str, expected: str, dtype: str, tolerance: Tolerance | None) -> str:
        if not dtype_of(dtype).is_float:
            return f"np.testing.assert_array_equal({actual}, {expected})"
        # NumPy cannot compare bfloat16.
        pair = f"np.float32({actual}), np.float32({expected})" if dtype == "bfloat16" else f"{actual}, {expected}"
        rtol, atol = tolerance or tolerances[dtype]
        return f"np.testing.assert_allclose({pair}, rtol={rtol:g}, atol={atol:g})"

    return assertion
