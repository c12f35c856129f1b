"""A short cut for screening: the kernels of many programs go to the C++ compiler at once.

Its start costs more than a graph's own code. Each program is still traced alone, so one that raises spoils no other.
"""

import contextlib
import re
from typing import Any

import torch
from torch._inductor import config, exc
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.codecache import CppPythonBindingsCodeCache

ENTRY = re.compile(r'extern "C"\s+void\s+kernel\(')
stock_binding = AsyncCompile.cpp_pybinding
CPP_SETTINGS = [name for name in config.get_config_copy() if name.startswith("cpp.")]
# By the settings that they were generated under, which choose the vector width and the C++ compiler's flags.
waiting: dict[tuple[object, ...], list["Kernel"]] = {}
# A program that restarts Dynamo asks for the same kernels in each of its runs, and must not wait for them again.
known: dict[tuple[object, ...], "Kernel"] = {}


class Deferred(RuntimeError):
    """A kernel was called before it was compiled; see child/program.py."""


class Kernel:
    def __init__(self, argtypes: list[str], source: str) -> None:
        self.argtypes, self.source = argtypes, source
        self.compiled: Any = None
        self.error: Any = None

    def __call__(self, *arguments: Any) -> None:
        if self.compiled is None:
            raise self.error or Deferred
        self.compiled(*arguments)


def binding(self: Any, argtypes: list[str], source: str) -> Any:
    fits_int64 = all(argtype.endswith(("*", "int64_t")) for argtype in argtypes)
    if not (fits_int64 and len(ENTRY.findall(source)) == 1):
        return stock_binding(self, argtypes, source)
    values = (getattr(config, name) for name in CPP_SETTINGS)
    settings = tuple(tuple(value) if isinstance(value, list) else value for value in values)  # a key must be hashable
    key = (settings, tuple(argtypes), source)
    if key not in known:
        known[key] = Kernel(argtypes, source)
        waiting.setdefault(settings, []).append(known[key])
    return known[key]


def catch_up() -> None:
    while waiting:
        settings, kernels = waiting.popitem()
        with config.patch(dict(zip(CPP_SETTINGS, settings))):
            compile_all(kernels)


def compile_all(kernels: list[Kernel]) -> None:
    """Those that the compiler complains of are compiled alone, so that each gets its own error."""
    while len(kernels) > 1:
        try:
            compile_together(kernels)
            return
        except Exception as error:
            named = {int(number) for number in re.findall(r"/misfuse/kernel/(\d+):\d+:\d+: (?!warning)", str(error))}
        for number in sorted(named or range(len(kernels)), reverse=True):
            compile_alone(kernels.pop(number))
    for kernel in kernels:
        compile_alone(kernel)


def compile_alone(kernel: Kernel) -> None:
    try:
        kernel.compiled = CppPythonBindingsCodeCache.load_pybinding(kernel.argtypes, kernel.source)
    except Exception as error:
        kernel.error = error
        with contextlib.suppress(AttributeError):  # as a stock compile would raise it, in the versions that wrap it
            kernel.error = exc.InductorError(error, None)


def compile_together(kernels: list[Kernel]) -> None:
    bodies, cases = [], []
    for number, kernel in enumerate(kernels):
        body = ENTRY.sub(f"void kernel_{number}(", kernel.source)
        bodies.append(f'#line 1 "/misfuse/kernel/{number}"\n{body}')
        arguments = ", ".join(f"({argtype})words[{at}]" for at, argtype in enumerate(kernel.argtypes))
        cases.append(f"if (number == {number}) kernel_{number}({arguments});")
    entry = '#line 1 "entry"\nextern "C" void kernel(int64_t number, const int64_t* words) {'
    source = "\n".join([*bodies, entry, *cases, "}"])
    joint = CppPythonBindingsCodeCache.load_pybinding(["int64_t", "const int64_t*"], source)
    for number, kernel in enumerate(kernels):
        kernel.compiled = lambda *arguments, number=number: joint(number, as_words(arguments))


def as_words(arguments: Any) -> torch.Tensor:
    words = [value.data_ptr() if isinstance(value, torch.Tensor) else value for value in arguments]
    return torch.tensor(words, dtype=torch.int64, device="cpu")


AsyncCompile.cpp_pybinding = binding
