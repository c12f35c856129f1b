"""Cached Python environments, one for each framework, version and device, built with uv on first use."""

import fcntl
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import platformdirs

from fuzzer.errors import InputError, MachineError
from fuzzer.log import log
from fuzzer.targets.faults import (
    Folder,
    fault_in_text,
    fault_of_disk,
    killed,
    machine_errors,
    outside_signal,
    scratch_folder,
)
from fuzzer.targets.framework import Framework
from fuzzer.targets.install.pip_settings import pip_settings, uv_environment, uv_flags, without_passwords
from fuzzer.targets.pulse import PULSE


@dataclass(frozen=True)
class Recipe:
    name: str
    python: str  # its version
    requirements: list[str]
    where: list[str]  # flags of `uv pip install`
    first: list[str] = field(default_factory=list)  # another command of uv's, which goes before that


def cache_dir() -> Path:
    return Path(os.environ.get("MISFUSE_CACHE") or platformdirs.user_cache_dir("misfuse")).absolute()


def cache_folder() -> Folder:
    return Folder("cache", cache_dir(), "MISFUSE_CACHE")


def _python_version(framework: Framework) -> str:
    major, minor = min(sys.version_info[:2], framework.installation.newest_python or sys.version_info[:2])
    return f"{major}.{minor}"


def _folder(framework: Framework, version: str, device: str) -> Path:
    return cache_dir() / "environments" / f"{framework.name}-{version}-{device}-py{_python_version(framework)}"


def built_python(framework: Framework, version: str, device: str) -> Path | None:
    """The interpreter of a finished environment. The marker is written last, so a build cut short does not count."""
    folder = _folder(framework, version, device)
    python = folder / "bin" / "python"
    return python if (folder / "complete").exists() and python.exists() else None


def ensure_environment(framework: Framework, version: str, device: str) -> Path:
    if python := built_python(framework, version, device):
        return python
    folder, release = _folder(framework, version, device), _python_version(framework)
    # uv finds another Python on this machine, or else fetches one.
    base = sys.executable if sys.version.startswith(f"{release}.") else release
    recipe = Recipe(
        f"{framework.name} {version}",
        release,
        framework.requirements(version, device),
        where=["--python", str(folder)],
        first=["venv", "--quiet", "--python", base, str(folder)],
    )
    install_once(folder, recipe, lambda: bool(built_python(framework, version, device)))
    return folder / "bin" / "python"


@PULSE.waiting()
def install_once(folder: Path, recipe: Recipe, is_done: Callable[[], bool]) -> None:
    """Under a lock, so that several processes can ask for the same."""
    if importlib.util.find_spec("uv") is None:
        wanted = shlex.join(recipe.requirements)
        raise InputError(f"{recipe.name} is not installed, and there is no uv here to install it: pip install {wanted}")
    try:
        with machine_errors(cache_folder()), _lock_file(folder) as lock:
            _wait_for(lock.fileno(), recipe)
            if not is_done():
                log.info(f"Installing {recipe.name} into {folder} (first use only)")
                started = time.monotonic()
                _build(folder, recipe, lock.fileno())
                log.debug(f"Installed {recipe.name} in {time.monotonic() - started:.0f} s")
    except OSError as error:
        raise InputError(
            f"cannot write to {folder.parent}: {error.strerror}; set MISFUSE_CACHE to another folder"
        ) from None


def _lock_file(folder: Path) -> TextIO:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_name(f"{folder.name}.lock").open("w")


def _wait_for(lock: int, recipe: Recipe) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info(f"Waiting for another process to install {recipe.name}")
        fcntl.flock(lock, fcntl.LOCK_EX)


def _build(folder: Path, recipe: Recipe, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    settings = pip_settings()
    # Without bytecode, every start of a large framework would take several times as long.
    installing = ["pip", "install", *recipe.where, "--compile-bytecode", *uv_flags(settings), *recipe.requirements]
    for step in filter(None, [recipe.first, installing]):
        status, complaint = _run_uv(step, uv_environment(settings), folder.parent, lock)
        if status:
            fault = _fault_of_uv(status, complaint)  # before the folder goes, and the disk has room again
            shutil.rmtree(folder, ignore_errors=True)
            if fault:
                raise MachineError(f"cannot install {recipe.name}: {fault}")
            complaint = complaint[-600:] or f"uv ended with status {status}"
            raise InputError(f"cannot install {' '.join(recipe.requirements)} for Python {recipe.python}: {complaint}")
    (folder / "complete").touch()


def _fault_of_uv(status: int, complaint: str) -> str:
    if signal_name := outside_signal(status):
        return killed("uv", signal_name)
    downloads = Path(os.environ.get("UV_CACHE_DIR") or platformdirs.user_cache_dir("uv"))
    folders = [cache_folder(), Folder("download", downloads, "UV_CACHE_DIR"), scratch_folder()]
    return fault_in_text(complaint, folders) or fault_of_disk(cache_folder())


def _run_uv(arguments: list[str], environment: dict[str, str], cwd: Path, lock: int) -> tuple[int, str]:
    """Gives uv's exit status and its complaints. It holds the lock too, in case it outlives us and goes on writing."""
    from uv import find_uv_bin  # here, since frameworks that are installed already need no uv

    command, rest = [find_uv_bin(), "--color", "never", *arguments], []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment, cwd=cwd, pass_fds=[lock]
    ) as uv:
        for line in map(without_passwords, uv.stdout or ()):
            if line.startswith(("Resolved", "Downloading", "Prepared")):
                log.debug(f"  {line.strip()}")
            elif not line.startswith("Using Python"):
                rest += line.split()
    return uv.returncode, " ".join(rest)
