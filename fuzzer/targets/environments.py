"""Cached Python environments, one for each framework, version and device, built with uv on first use."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock
from uv import find_uv_bin

from fuzzer.errors import InputError
from fuzzer.targets.framework import Framework
from fuzzer.targets.pip_settings import pip_settings, uv_environment, uv_flags

Notify = Callable[[str], None]


def cache_dir() -> Path:
    return Path(os.environ.get("MISFUSE_CACHE") or platformdirs.user_cache_dir("misfuse")).absolute()


def _folder(framework: Framework, version: str, device: str) -> Path:
    python = f"py{sys.version_info.major}.{sys.version_info.minor}"
    return cache_dir() / "environments" / f"{framework.name}-{version}-{device}-{python}"


def built_python(framework: Framework, version: str, device: str) -> Path | None:
    """The interpreter of a finished environment. The marker is written last, so a build cut short does not count."""
    folder = _folder(framework, version, device)
    python = folder / "bin" / "python"
    return python if (folder / "complete").exists() and python.exists() else None


def ensure_environment(framework: Framework, version: str, device: str, notify: Notify) -> Path:
    if python := built_python(framework, version, device):
        return python
    folder = _folder(framework, version, device)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not built_python(framework, version, device):
                notify(f"Installing {framework.name} {version} into {folder} (first use only)")
                _build(folder, framework.requirements(version, device))
    except OSError as error:
        raise InputError(
            f"cannot write to {folder.parent}: {error.strerror}; set MISFUSE_CACHE to another folder"
        ) from None
    return folder / "bin" / "python"


def _build(folder: Path, requirements: list[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    settings = pip_settings()
    steps = [
        ["venv", "--python", sys.executable, str(folder)],
        # Without bytecode, every start of a large framework would take several times as long.
        ["pip", "install", "--python", str(folder), "--compile-bytecode", *uv_flags(settings), *requirements],
    ]
    for step in steps:
        command = [find_uv_bin(), "--quiet", *step]
        done = subprocess.run(command, capture_output=True, text=True, env=uv_environment(settings), cwd=folder.parent)
        if done.returncode:
            shutil.rmtree(folder, ignore_errors=True)
            raise InputError(f"cannot install {' '.join(requirements)}: {' '.join(done.stderr.split())[-600:]}")
    (folder / "complete").touch()
