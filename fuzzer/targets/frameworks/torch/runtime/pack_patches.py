"""Makes Inductor compile a pack faster. The kernels' text and the compiler's flags stay as they are.

The patches act on packs only. Every finding is confirmed without them, and no reproducer contains them.
"""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._inductor.async_compile import AsyncCompile

ENTRY = re.compile(r'extern "C"\s+void\s+kernel\(')
stock_binding = vars(AsyncCompile).get("cpp_pybinding")
stock_wait, stock_simplify = AsyncCompile.wait, sympy.simplify
cached_simplify = functools.lru_cache(50_000)(stock_simplify)


# Inductor ends a kernel at every matmul or other library call, and starts the C++ compiler for each. That start costs
# more than a graph's own code, so these two functions send all of a pack's kernels to the compiler at once.
def binding(self: Any, argtypes: list[str], source: str) -> Callable[..., None]:
    fits_int64 = all(argtype.endswith(("*", "int64_t")) for argtype in argtypes)
    if not (os.environ.get("MISFUSE_IS_PACK") and fits_int64 and len(ENTRY.findall(source)) == 1):
        return stock_binding(self, argtypes, source)
    kernels = vars(self).setdefault("waiting", [])
    number = len(kernels)
    kernels.append((argtypes, source))

    def kernel(*arguments: Any) -> None:
        words = [value.data_ptr() if isinstance(value, torch.Tensor) else value for value in arguments]
        self.joint(number, torch.tensor(words, dtype=torch.int64, device="cpu"))

    return kernel


def wait(self: Any, scope: dict[str, Any]) -> Any:
    bodies, cases = [], []
    for number, (argtypes, source) in enumerate(vars(self).pop("waiting", [])):
        bodies.append(ENTRY.sub(f"__attribute__((noinline)) void kernel_{number}(", source))
        arguments = ", ".join(f"({argtype})words[{at}]" for at, argtype in enumerate(argtypes))
        cases.append(f"if (number == {number}) kernel_{number}({arguments});")
    if bodies:
        entry = 'extern "C" void kernel(int64_t number, const int64_t* words) {'
        self.joint = stock_binding(self, ["int64_t", "const int64_t*"], "\n".join([*bodies, entry, *cases, "}"]))
    return stock_wait(self, scope)


def is_linear(index: sympy.Expr) -> bool:
    return all(factor.is_Integer and term.is_Atom for term, factor in index.as_coefficients_dict().items())


# To find strides, Inductor has SymPy simplify every index, which is a fifth of a pack's time. Nearly all are sums of
# whole multiples of loop variables, and so as simple as they get.
def simplify(index: Any, *rest: Any, **options: Any) -> Any:
    if rest or options or not (os.environ.get("MISFUSE_IS_PACK") and isinstance(index, sympy.Expr)):
        return stock_simplify(index, *rest, **options)
    return index if is_linear(index) else cached_simplify(index)


if stock_binding:  # another version of torch may be built otherwise
    AsyncCompile.cpp_pybinding, AsyncCompile.wait = binding, wait
sympy.simplify = simplify
