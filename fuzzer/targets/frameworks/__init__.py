"""The frameworks. Each is one module with one table, and none of them imports the framework itself."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points

from fuzzer.errors import InputError, suggest
from fuzzer.targets.emit.source import global_names
from fuzzer.targets.framework import Framework

ENTRY_POINTS = "misfuse.frameworks"
BUILT_IN = ("torch", "tensorflow", "mxnet", "tvm", "pytensor", "theano", "jax", "onnxruntime", "canary")
# Those that give a second opinion on a graph soonest.
QUICKEST_FIRST = ("onnxruntime", "jax", "torch")


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINTS) if point.name not in BUILT_IN}


def framework_names() -> list[str]:
    return [*BUILT_IN, *sorted(_plugins())]


@cache
def find_framework(name: str) -> Framework:
    if name in BUILT_IN:
        built_in: Framework = import_module(f"{__name__}.{name}").FRAMEWORK
        return built_in
    if name not in _plugins():
        raise InputError(f"unknown target {name!r}{suggest(name, framework_names())}")
    point = _plugins()[name]
    try:
        loaded = point.load()
    except Exception as error:
        raise InputError(f"the plug-in {name} ({point.value}) cannot be loaded: {error!r}") from None
    if not (isinstance(loaded, Framework) and loaded.name == name and loaded.modes):
        raise InputError(f"the plug-in {name} ({point.value}) must be a Framework of that name, with a mode")
    try:
        global_names(f"{loaded.imports}\n{loaded.helpers}")
    except SyntaxError as error:
        raise InputError(
            f"the plug-in {name} ({point.value}) has imports or helpers that are not Python: {error}"
        ) from None
    return loaded


def frameworks() -> Mapping[str, Framework]:
    """A plug-in that cannot be loaded is left out, so that it costs the others nothing."""
    return {name: find_framework(name) for name in framework_names() if name not in broken_plugins()}


@cache
def broken_plugins() -> Mapping[str, str]:
    broken = {}
    for name in _plugins():
        try:
            find_framework(name)
        except InputError as error:
            broken[name] = str(error)
    return broken


def real_frameworks() -> list[Framework]:
    return [framework for framework in frameworks().values() if not framework.planted]
