"""Compiles a user's code as the mode says, and otherwise as plain torch.compile would for that user."""

import importlib
import logging
import sys
from typing import Any
from unittest import mock

import torch

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.source import SOURCE

STOCK_COMPILE = torch.compile


class RecompileLimit(logging.Handler):
    """Dynamo only logs that it has given a function up. It then runs that function eagerly."""

    def __init__(self) -> None:
        super().__init__()
        self.message = ""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("torch._dynamo hit config.") and isinstance(record.args, tuple):
            name, limit, function = record.args[:3]
            self.message = (
                f"Dynamo reached its {name} of {limit} for {str(function).split()[0]}, and then ran it eagerly"
            )


class Compiler:
    """Takes the place of torch.compile in a mode's run."""

    def __init__(self) -> None:
        self.was_asked = False
        self.limit = RecompileLimit()
        self.graphs_at_first = graphs_compiled()

    def compiled(self, function: Any, **keywords: Any) -> Any:
        """Has the mode build this function. `keywords` are the user's, of torch.compile."""

        def as_asked(function: Any, **of_mode: Any) -> Any:
            return self.with_stock_settings(function, **merged(keywords, of_mode))

        # A mode resets Dynamo as it builds. A second reset would drop the guards of the functions compiled before.
        reset = (lambda: None) if self.was_asked else torch.compiler.reset
        with mock.patch.object(torch, "compile", as_asked), mock.patch.object(torch.compiler, "reset", reset):
            return built(function)

    def with_stock_settings(self, function: Any = None, **keywords: Any) -> Any:
        if not self.was_asked:
            self.was_asked = True
            configure()
            logging.getLogger("torch._dynamo.convert_frame").addHandler(self.limit)
        return STOCK_COMPILE(function, **keywords)

    def with_breaks(self, function: Any = None, **keywords: Any) -> Any:
        """Serves the modes that compile only at the first call, and the user's own calls of torch.compile."""
        return self.with_stock_settings(function, **{**keywords, "fullgraph": False})

    @property
    def compiled_nothing(self) -> bool:
        return self.was_asked and graphs_compiled() == self.graphs_at_first


def built(function: Any, **_keywords: Any) -> Any:
    """Gives what the program's mode makes of this function. The runner would keep the first that it built."""
    PROGRAM.model = function
    return PROGRAM.build.__wrapped__()


def merged(users: dict[str, Any], of_mode: dict[str, Any]) -> dict[str, Any]:
    """Gives the keywords for torch.compile. A mode's `fullgraph` and `dynamic=False` are meant only for graphs."""
    keywords = {name: value for name, value in users.items() if name not in ("backend", "mode", "options")}
    if of_mode.get("dynamic"):
        keywords["dynamic"] = True
    if backend := SOURCE.get("backend") or of_mode.get("backend"):
        return {**keywords, "backend": backend}
    named = importlib.import_module("torch._inductor").list_mode_options(users.get("mode") or "default")
    options = {**named, **(users.get("options") or {}), **(of_mode.get("options") or {})}
    return {**keywords, "options": options or None}


def config_of(package: str) -> Any:
    return importlib.import_module(f"torch.{package}.config")


def configure() -> None:
    config_of("_dynamo").suppress_errors = False  # it would hide an error of the compiler
    if SOURCE["plan"]["draws"]:  # Inductor has a generator of its own, whose numbers are not eager's
        config_of("_inductor").fallback_random = True


def graphs_compiled() -> int:
    """How many graphs Dynamo has handed to a back end in this process."""
    utilities = sys.modules.get("torch._dynamo.utils")
    return int(utilities.counters["stats"]["unique_graphs"]) if utilities else 0
