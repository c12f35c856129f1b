"""A short cut for screening: the same C++ text, compiled without optimisation and linked against nothing."""

import ctypes
import os
import pathlib
import re
from typing import Any

import torch
from torch._inductor import codecache, cpp_builder

stock_flags, stock_compile = cpp_builder._get_optimization_cflags, cpp_builder.run_compile_cmd


def unoptimised(flags: Any) -> Any:
    """Some versions give one list, and others a list for the compiler and one for the linker."""
    return re.sub(r"^O\d$", "O0", flags) if isinstance(flags, str) else type(flags)(map(unoptimised, flags))


def compile_unlinked(command: str, cwd: str) -> None:
    """The linker takes half a second to read PyTorch's libraries, which this process has loaded already."""
    stock_compile(re.sub(r" -l(torch\w*|c10)\b", "", command), cwd)


def header_with_bindings() -> str:
    """Inductor precompiles only the kernels' header, and parses those of the Python bindings every time."""
    path = pathlib.Path(os.environ["MISFUSE_CACHE"], "inductor-prefix.h")
    if not path.exists():
        names = ("Python.h", "torch/csrc/inductor/cpp_prefix.h", "sstream", "cerrno")
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text("#define PY_SSIZE_T_CLEAN\n" + "".join(f"#include <{name}>\n" for name in names))
        unfinished.replace(path)
    return str(path)


for library in pathlib.Path(torch.__file__).parent.glob("lib/lib*"):
    if library.stem in ("libc10", "libtorch_cpu"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
cpp_builder._get_optimization_cflags = lambda *arguments, **options: unoptimised(stock_flags(*arguments, **options))
cpp_builder.run_compile_cmd = compile_unlinked
codecache._get_cpp_prefix_header = lambda device: header_with_bindings() if device == "cpu" else None
