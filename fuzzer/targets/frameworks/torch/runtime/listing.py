"""The code that Inductor generated."""

from collections.abc import Callable
from typing import Any

from torch._inductor.utils import run_and_get_code


def generated_code(compiled: Callable[..., Any], *arguments: Any) -> str:
    modules = run_and_get_code(compiled, *arguments)[1]
    # Before the first kernel there are only imports, and after the runner a benchmark.
    return "\n".join(code.split("\n\n\n", 1)[-1].partition("\nrunner = ")[0] for code in modules)
