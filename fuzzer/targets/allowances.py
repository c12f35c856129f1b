"""What one framework may do beyond the general envelope. Each allowance is only as wide as its reason."""

import math
from dataclasses import dataclass

from fuzzer.graph.types import FLOATS, HALVES


@dataclass(frozen=True)
class Allowance:
    """More error for one function, or leave to use another formula for it.

    These functions have such a formula: "sum" and "matmul" may accumulate in a half type, "elu" may be exp(x) - 1, and
    "sign" may give 0 for NaN.
    """

    function: str
    reason: str
    dtypes: tuple[str, ...] = FLOATS
    # Only as a part of these ops, or of their gradients; empty for everywhere. "constant" is all that needs no input.
    inside: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()  # empty for all
    devices: tuple[str, ...] = ("cpu", "cuda")
    ranges: tuple[tuple[float, float], ...] = ((-math.inf, math.inf),)  # of the operand
    # The errors count the eps of the working precision: float64 in float64, and float32 in all other dtypes.
    relative: float = 0
    absolute: float = 0
    growth: float = 0  # more relative error for each unit of the operand
    # These count the eps of the dtype itself.
    own_relative: float = 0
    own_absolute: float = 0

    def holds_for(self, mode: str, device: str) -> bool:
        return device in self.devices and (not self.modes or mode in self.modes)


def either_sign(least: float, most: float = math.inf) -> tuple[tuple[float, float], ...]:
    return (-most, -least), (least, most)


NEGATIVE = ((-math.inf, 0),)
EVERYWHERE = (
    Allowance(
        "erf", "Fused kernels take a short approximation, since the result is added to 1.", inside=("gelu",), absolute=6
    ),
    Allowance("divide", "CUDA's fast division is documented to 2 ulp.", ("float32",), devices=("cuda",), relative=2),
)
# For a plug-in, or a system that misfuse cannot run: what several frameworks are known to do.
USUAL = (
    Allowance("sum", "Many libraries add up a half type in that type.", HALVES),
    Allowance("elu", "It is usually documented as exp(x) - 1."),
    Allowance("erf", "The usual short approximation has an absolute error.", ranges=((-1, 1),), absolute=6),
    Allowance("divide", "A reciprocal may come from an estimate and a Newton step.", ("float32",), relative=2),
)
DECOMPOSED_ELU = Allowance("elu", "The framework has no such op, so misfuse writes exp(x) - 1.")
SIGN_OF_NAN = Allowance("sign", "By its convention the sign of NaN is 0.")
_THRESHOLD = "Above its documented threshold of 20, softplus gives x and a slope of 1, which are up to exp(-20) off."
SOFTPLUS_THRESHOLD = tuple(
    Allowance(function, _THRESHOLD, ("float64",), inside, ranges=((20, math.inf),), absolute=math.exp(-20) * 2**52)
    for function, inside in (("softplus", ()), ("sigmoid", ("softplus",)))
)
