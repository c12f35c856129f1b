"""Checks that the target of --against can serve as a base, which shows how things were before the user's change."""

from collections.abc import Sequence

from fuzzer.errors import InputError, NoDevice
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.patches.changes import has_patch
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.run.session import Session
from oracles.investigate.against import has_mode

_DESCRIBE = runtime_module("fuzzer.targets.run", "describe")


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
    elif all(has_mode(base, target, mode) for mode in target.modes):
        raise InputError(
            f"--against {label} and {target.label} are one install, in {_install_of(base)[0]}, so each failure would"
            " excuse itself; name a build without your change with --build base=PYTHON"
            f" --against {target.name}@base, or a release with --against {target.name}==VERSION"
        )


def _install_of(session: Session) -> list[str]:
    module = session.framework.module
    question = f"import {module}\nanswer = {_DESCRIBE}.install_of({module})"
    return list(session.start(session.framework.baseline).prepare(question))
