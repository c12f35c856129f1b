"""The frameworks. Each is one module with one table, and none of them imports the framework itself."""

from fuzzer.errors import InputError, suggest
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import canary, tensorflow, torch

FRAMEWORKS: dict[str, Framework] = {module.FRAMEWORK.name: module.FRAMEWORK for module in (torch, tensorflow, canary)}


def find_framework(name: str) -> Framework:
    if name not in FRAMEWORKS:
        raise InputError(f"unknown target {name!r}{suggest(name, FRAMEWORKS)}")
    return FRAMEWORKS[name]
