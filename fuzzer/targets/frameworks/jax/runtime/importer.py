"""Says why a user's JAX function has no graph."""

from typing import Any

from fuzzer.targets.models.runtime.problems import NoGraph


def imported(_writer: Any) -> list[str]:
    raise NoGraph("misfuse checks a JAX function as it is, and cannot import it as a graph")
