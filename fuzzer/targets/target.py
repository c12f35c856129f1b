"""Targets as users name them, `framework[==version | @build][:mode,mode]`, and the interpreter behind each."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace

from fuzzer.errors import InputError, suggest
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.frameworks import framework_names
from fuzzer.targets.install.environments import built_python, ensure_environment
from fuzzer.targets.install.machine import cpp_compiler, cpu_features, gpu_count
from fuzzer.targets.install.packages import folder_with
from fuzzer.targets.install.releases import latest_release

DEVICES = ("auto", "cpu", "cuda")
LATEST = "latest"
_SPEC = re.compile(r"(?P<name>[\w-]+)(?:==(?P<version>[^:]*)|@(?P<build>[^:]*))?(?::(?P<modes>.*))?")
_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc|\.post|\.dev)\d+)*(\+[a-z0-9.]+)?", re.ASCII)


@dataclass(frozen=True)
class Target:
    """Holds only names, so it can be sent to an actor."""

    name: str
    version: str | None = None
    build: str | None = None
    mode_names: tuple[str, ...] = ()  # empty for all that the device has
    custom: tuple[CustomMode, ...] = ()
    extra_modes: tuple[str, ...] = ()  # those that run too if none is named

    @property
    def framework(self) -> Framework:
        return with_custom_modes(self.name, self.custom)

    @property
    def label(self) -> str:
        return self.name + (f"=={self.version}" if self.version else f"@{self.build}" if self.build else "")


@dataclass(frozen=True, kw_only=True)
class Installed(Target):
    python: str
    device: str

    @property
    def modes(self) -> list[Mode]:
        """The baseline, which always runs, and then the modes that were asked for, each after its own baseline."""
        framework = self.framework
        named = [mode for mode in framework.modes if mode.name in self.mode_names]
        # A screen proves nothing by itself, so it brings the mode that confirms it. On a GPU, so does an interpreter.
        confirming = [
            mode.screening.screens_for or (mode.execution.interprets if self.device == "cuda" else "") for mode in named
        ]
        asked = [*named, *(find_mode(framework, name) for name in confirming if name)]
        asked = asked or [
            mode for mode in framework.modes if not mode.scheduling.is_extra or mode.name in self.extra_modes
        ]
        names = {framework.baseline.name, *(framework.baseline_of(mode).name for mode in asked)}
        names.update(mode.name for mode in asked if not _mismatch(mode, self.device))
        return [mode for mode in framework.modes if mode.name in names]


def find_mode(framework: Framework, name: str) -> Mode:
    modes = {mode.name: mode for mode in framework.modes}
    if name not in modes:
        raise InputError(f"{framework.name} has no mode {name!r}{suggest(name, modes)}")
    return modes[name]


def parse_target(text: str, custom: tuple[CustomMode, ...] = ()) -> Target:
    match = _SPEC.fullmatch(text.strip())
    if not match:
        raise InputError(
            f"{text!r} is no target; write framework[==version | @build][:mode,mode], as in torch:inductor"
        )
    framework = with_custom_modes(_as_known(match["name"], framework_names()), custom)
    version = match["version"]
    if version is not None and not ((version == LATEST or _VERSION.fullmatch(version)) and framework.tested_version):
        raise InputError(f"{match['version']!r} is no version of {framework.name}")
    if match["build"] == "":
        raise InputError(f"{text!r} needs the name of a build after the @")
    names = [] if match["modes"] is None else [name.strip() for name in match["modes"].split(",")]
    known = [mode.name for mode in framework.modes]
    modes = tuple(dict.fromkeys(find_mode(framework, _as_known(name, known)).name for name in names))
    version = latest_release(framework) if version == LATEST else version
    return Target(framework.name, version, match["build"], modes, custom)


def pinned(text: str, custom: tuple[CustomMode, ...] = ()) -> str:
    """Gives the text of one or more targets, with the real version in place of each `==latest`."""
    if f"=={LATEST}" not in text:
        return text
    parts = _split(text)
    return ",".join(part.replace(f"=={LATEST}", f"=={parse_target(part, custom).version}") for part in parts)


def _as_known(name: str, known: Collection[str]) -> str:
    return name if name in known or name.lower() not in known else name.lower()


def _split(text: str) -> list[str]:
    """A comma starts another target if a framework's name follows it, and else another mode."""
    names = "|".join(map(re.escape, framework_names()))
    return (
        re.split(rf",\s*(?=(?:{names})\s*(?:$|[,:@=]))", text, flags=re.IGNORECASE) if ":" in text else text.split(",")
    )


def parse_targets(texts: Iterable[str], custom: tuple[CustomMode, ...] = ()) -> list[Target]:
    """Two mentions of one framework and version become one target, with the modes of both."""
    targets: dict[str, Target] = {}
    for target in (parse_target(part, custom) for text in texts for part in _split(text)):
        if earlier := targets.get(target.label):
            both = tuple(dict.fromkeys(earlier.mode_names + target.mode_names))
            target = replace(target, mode_names=both if earlier.mode_names and target.mode_names else ())
        targets[target.label] = target
    return list(targets.values())


def parse_builds(texts: Iterable[str]) -> dict[str, str]:
    builds = {}
    for text in texts:
        name, _, python = text.partition("=")
        if not name or not python:
            raise InputError(f"--build takes NAME=PYTHON, as in mine=/src/pytorch/.venv/bin/python, not {text!r}")
        builds[name] = python
    return builds


def find_builds(builds: Mapping[str, str]) -> dict[str, str]:
    """Each interpreter's full path on this machine."""
    paths = {}
    for name, python in builds.items():
        found = shutil.which(os.path.expanduser(python)) if "\0" not in python else None
        if found is None:
            raise InputError(f"--build {name}: {python} is not a program that can be run")
        paths[name] = os.path.abspath(found)  # a link is kept: it is what selects a virtual environment
    return paths


def check_build_names(targets: Iterable[Target], builds: Mapping[str, str]) -> None:
    for build in (target.build for target in targets if target.build and target.build not in builds):
        hint = suggest(build, builds) or f"; name its interpreter with --build {build}=PYTHON"
        raise InputError(f"unknown build {build!r}{hint}")


def resolve_device(device: str) -> str:
    if device not in DEVICES:
        raise InputError(f"unknown device {device!r}{suggest(device, DEVICES)}")
    if device == "cpu":
        return device
    if gpu_count():
        return "cuda"
    if device == "cuda":
        raise InputError("--device cuda needs an NVIDIA GPU, and nvidia-smi lists none; use --device cpu")
    return "cpu"


def _mismatch(mode: Mode, device: str) -> str | None:
    if device not in mode.devices:
        return f"runs only on {' or '.join(mode.devices)}"
    if mode.needs.cpu_feature and mode.needs.cpu_feature not in cpu_features():
        return f"differs from the other modes only on a CPU with {mode.needs.cpu_feature}"
    return None


def why_unavailable(mode: Mode, device: str) -> str | None:
    if reason := _mismatch(mode, device):
        return reason
    compiler, path = cpp_compiler()
    if mode.needs.cpp_compiler and not path:
        return f"needs a C++ compiler, and {compiler} was not found; install one, or set CXX"
    return None


def version_here(framework: Framework) -> str | None:
    """The framework's version in this interpreter, found without importing it."""
    if importlib.util.find_spec(framework.module) is None:
        return None
    names = importlib.metadata.packages_distributions().get(framework.module)
    return importlib.metadata.version(names[0]) if names else "unknown"


def existing_python(target: Target, device: str) -> str | None:
    """The interpreter for a target that names no build, if nothing needs installing."""
    framework = target.framework
    if framework.tested_version is None:
        return sys.executable
    here = version_here(framework)
    if here and target.version in (None, here, here.partition("+")[0]):
        return sys.executable
    version = target.version or framework.tested_version
    # A CUDA build runs on the CPU too, so a GPU machine's CPU workers need no second download.
    python = built_python(framework, version, device) or built_python(framework, version, "cuda")
    return str(python) if python else None


def install(targets: Iterable[Target], builds: Mapping[str, str], device: str) -> list[Installed]:
    """Finds or builds each target's environment, after every check that needs none."""
    planned = check_targets(targets, builds, device)
    return [_with_environment(target) for target in planned]


def install_for(target: Target, builds: Mapping[str, str], device: str) -> Installed:
    """For a worker, whose device Ray has chosen. It leaves out a mode that was named and is for other machines."""
    device = device_for(target.framework, device)
    fitting = [name for name in target.mode_names if not _mismatch(find_mode(target.framework, name), device)]
    names = tuple(fitting or [target.framework.baseline.name]) if target.mode_names else ()
    return _with_environment(_plan(replace(target, mode_names=names), builds, device))


def check_targets(targets: Iterable[Target], builds: Mapping[str, str], device: str) -> list[Installed]:
    """Changes nothing on disk. A target whose environment is still to be built has no `python`."""
    device = resolve_device(device)
    return [_plan(target, builds, device_for(target.framework, device)) for target in targets]


def device_for(framework: Framework, device: str) -> str:
    return device if device in framework.baseline.devices else "cpu"


def _plan(target: Target, builds: Mapping[str, str], device: str) -> Installed:
    check_build_names([target], builds)
    python = builds[target.build] if target.build else existing_python(target, device)
    own = {field.name: getattr(target, field.name) for field in fields(Target)}
    planned = Installed(**own, python=python or "", device=device)
    for mode in [*planned.modes, *(find_mode(target.framework, name) for name in target.mode_names)]:
        if reason := why_unavailable(mode, device):
            raise InputError(f"{target.label}:{mode.name} {reason}")
    return planned


def _with_environment(target: Installed) -> Installed:
    version = target.version or str(target.framework.tested_version)
    python = target.python or str(ensure_environment(target.framework, version, target.device))
    for package in (package for mode in target.modes for package in mode.needs.packages):
        folder_with(package, python)
    return replace(target, python=python)
