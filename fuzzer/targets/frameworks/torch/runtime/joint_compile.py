"""A short cut for screening: all of a program's kernels go to the C++ compiler at once.

Inductor ends a kernel at every matmul or other library call, and starts the compiler for each. That start costs more
than a graph's own code.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.async_compile import AsyncCompile

ENTRY = re.compile(r'extern "C"\s+void\s+kernel\(')
stock_binding, stock_wait = AsyncCompile.cpp_pybinding, AsyncCompile.wait


def binding(self: Any, argtypes: list[str], source: str) -> Callable[..., None]:
    fits_int64 = all(argtype.endswith(("*", "int64_t")) for argtype in argtypes)
    if not (fits_int64 and len(ENTRY.findall(source)) == 1):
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


AsyncCompile.cpp_pybinding, AsyncCompile.wait = binding, wait
