"""The base of a gate: the target of --against, which shows how things were before the user's change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fuzzer.errors import InputError, NoDevice
from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.framework import Mode
from fuzzer.targets.patches.changes import has_patch
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed
from oracles.investigate.against import modes_on_base

_DESCRIBE = runtime_module("fuzzer.targets.run", "describe")


class SessionWithBase(Session):
    """Runs a target that has a base. If the target refuses a graph that the base runs, that is an error."""

    def __init__(self, target: Installed, memory_limit: int, gpu_share: float, base: Session) -> None:
        super().__init__(target, memory_limit, gpu_share)
        self._base = base

    def run_each(self, graphs: Sequence[Graph], mode: Mode, hash_seed: int = 0, **options: Any) -> list[Outcome]:
        outcomes = super().run_each(graphs, mode, hash_seed, **options)
        if options.get("addition") or not _has_mode(self._base, self.target, mode):
            return outcomes
        return [self._unless_lost(graph, mode, outcome) for graph, outcome in zip(graphs, outcomes, strict=True)]

    def _unless_lost(self, graph: Graph, mode: Mode, outcome: Outcome) -> Outcome:
        if outcome.as_error is None:
            return outcome
        self._base.deadline = self.deadline
        theirs = self._base.run(graph, mode)
        if theirs.status == "ran":
            return replace(outcome.as_error, is_screened=outcome.is_screened)
        return theirs if theirs.status == "aborted" else outcome


def _has_mode(base: Session, target: Installed, mode: Mode) -> bool:
    """Whether the base is compared in this very mode. What another mode supports says nothing of this one."""
    names = [theirs.name for theirs in modes_on_base(base, target.name, mode)]
    return base.target.name == target.name and names == [mode.name]


def check_base(session: Session, base: Session, patch: Sequence[Hunk]) -> None:
    """Raises InputError if comparing the two could not show what the user's change did."""
    target, label = session.target, base.target.label
    if base.target.device != target.device:
        raise NoDevice(f"--against {label} does not run on {target.device}, and both sides need one device")
    if base.target.name != target.name:
        return
    if _install_of(base) != _install_of(session):
        if patch and has_patch(base, patch):
            raise InputError(f"--against {label} has the patch of --diff too; name a build without it")
    elif all(_has_mode(base, target, mode) for mode in target.modes):
        raise InputError(
            f"--against {label} and {target.label} are one install, in {_install_of(base)[0]}, so each failure would"
            " excuse itself; name a build without your change with --build base=PYTHON"
            f" --against {target.name}@base, or a release with --against {target.name}==VERSION"
        )


def _install_of(session: Session) -> list[str]:
    module = session.framework.module
    question = f"import {module}\nanswer = {_DESCRIBE}.install_of({module})"
    return list(session.start(session.framework.baseline).prepare(question))
