"""Packages that only one mode needs. They lie in folders of their own, so a framework's environment stays as it is."""

import subprocess
from functools import cache
from pathlib import Path

from fuzzer.errors import InputError, MachineError
from fuzzer.targets.faults import killed, outside_signal
from fuzzer.targets.install.environments import Recipe, cache_dir, install_once
from fuzzer.targets.mode import Package

_QUESTION = (
    "import importlib.util, sys; print(*sys.version_info[:2], sep='.'); print(importlib.util.find_spec(sys.argv[1]))"
)


@cache
def _ask(python: str, module: str) -> tuple[str, bool]:
    """The interpreter's version, and whether it has the module."""
    done = subprocess.run([python, "-E", "-c", _QUESTION, module], capture_output=True, text=True, cwd="/")
    if signal_name := outside_signal(done.returncode):
        raise MachineError(killed(python, signal_name))
    if done.returncode:
        raise InputError(f"{python} does not run: {done.stderr[-300:].strip()}")
    version, spec = done.stdout.splitlines()[-2:]
    return version, spec != "None"


def folder_with(package: Package, python: str) -> Path | None:
    """None if the interpreter has the package itself."""
    version, has_it = _ask(python, package.module)
    if has_it:
        return None
    name = package.requirement.replace("==", " ")
    folder = cache_dir() / "packages" / f"{name.replace(' ', '-')}-py{version}"
    if not (marker := folder / "complete").exists():
        where = ["--python", python, "--target", str(folder), "--no-deps"]
        install_once(folder, Recipe(name, version, [package.requirement], where), marker.exists)
    return folder
