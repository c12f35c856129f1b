"""`misfuse doctor`: what works on this machine, and what to install."""

import importlib.util
import json
import platform
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from cluster.settings.flags import parse_duration
from fuzzer.errors import InputError
from fuzzer.targets.framework import Mode
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.install.machine import cpp_compiler, describe_gpus, gpu_count, hardware
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import (
    Target,
    check_build_names,
    device_for,
    existing_python,
    find_builds,
    install_for,
    parse_builds,
    parse_targets,
    resolve_device,
)
from fuzzer.version import VERSION
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, counted, note, say, say_json, unchecked_status
from oracles.conformance import run_conformance
from oracles.examiner import Examiner
from oracles.selftest import RemovedMode, self_test, self_test_reference
from oracles.verdicts import ABORTED, FINDINGS

Row = dict[str, Any]
_FAILURES_SHOWN = 5
_PARTLY_CHECKED = "partly checked"


def doctor(
    target: options.Targets = None,
    device: Annotated[
        str | None, typer.Option(metavar="cpu|cuda", help="Run the conformance checks on this device.")
    ] = None,
    budget: Annotated[str, typer.Option("--time", metavar="DURATION", help="For those checks, in all.")] = "5m",
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.json", readable=False, help="Where their results go.")
    ] = Path("misfuse-doctor.json"),
    allow_unchecked: options.AllowUnchecked = False,
    build: options.Builds = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what works here for each framework and device, and what to install. It installs only what -t names."""
    builds, named, seconds = find_builds(parse_builds(build or ())), parse_targets(target or ()), parse_duration(budget)
    check_build_names(named, builds)
    if device:
        device = resolve_device(device)
        check_writable(output)
    machine, rows = _machine(), []
    say_json({"event": "machine", **machine}) if as_json else say(_machine_text(machine))
    for row in _conformance_rows(named, builds, device, seconds) if device else _quick_rows(named, builds):
        rows.append(row)
        say_json({"event": "target", **row}) if as_json else say(_target_text(row))
        if device:
            write_file(output, json.dumps({"machine": machine, "targets": rows}, indent=1).encode())
    if device:
        note(f"The results are in {output}.")
    raise typer.Exit(_status(rows, is_asked_for=bool(named or device), allow_unchecked=allow_unchecked))


def _status(rows: Sequence[Row], *, is_asked_for: bool, allow_unchecked: bool) -> int:
    """A framework that is missing or broken is an error only if the user asked about it."""
    verdicts = {failure["verdict"] for row in rows for failure in row.get("failures", ())}
    if ABORTED in verdicts:
        return FAILED
    if is_asked_for and any(row["state"] not in ("works", _PARTLY_CHECKED) for row in rows):
        return BAD_INPUT
    if verdicts.intersection(FINDINGS):
        return FINDING
    if names := [row["target"] for row in rows if row["state"] == _PARTLY_CHECKED]:
        return unchecked_status(f"Checked only in part: {', '.join(names)}.", is_allowed=allow_unchecked)
    return 0


def _machine() -> Row:
    return {
        "misfuse": VERSION,
        "python": platform.python_version(),
        "system": platform.platform(),
        "cpu": hardware("cpu"),
        "gpus": describe_gpus(),
        "compiler": cpp_compiler()[1],
        **{name: importlib.util.find_spec(name) is not None for name in ("ray", "uv")},
    }


def _machine_text(machine: Row) -> str:
    lines = [
        f"misfuse {machine['misfuse']}, Python {machine['python']}, {machine['cpu']}",
        f"GPUs: {'; '.join(machine['gpus']) or 'none that nvidia-smi lists'}",
        f"C++ compiler: {machine['compiler'] or 'none, so Inductor cannot run; install g++, or set CXX'}",
        "Ray: installed" if machine["ray"] else "Ray: not installed, so campaigns need --no-ray",
        "uv: installed" if machine["uv"] else "uv: not installed, so no environment can be built",
    ]
    return "\n".join(lines) + "\n"


def _quick_rows(named: Sequence[Target], builds: Mapping[str, str]) -> Iterator[Row]:
    for target in named or [Target(framework.name) for framework in real_frameworks()]:
        for device in dict.fromkeys(["cpu", device_for(target.framework, "cuda" if gpu_count() else "cpu")]):
            if named or existing_python(target, device):
                yield _examined(target, builds, device)
            else:
                yield _row(target, device, "not installed")


def _conformance_rows(named: Sequence[Target], builds: Mapping[str, str], device: str, seconds: float) -> Iterator[Row]:
    """A target that ends early leaves its time to the others."""
    targets = [one for one in named or options.installed_targets(device) if device_for(one.framework, device) == device]
    if not targets:
        raise InputError(f"none of these frameworks runs on {device}; name another with -t")
    for at, target in enumerate(targets):
        note(f"Checking {target.label} on {device}.")
        yield (row := _examined(target, builds, device, max(seconds, 0.001) / (len(targets) - at)))
        seconds -= row.get("seconds", 0)


def _row(target: Target, device: str, state: str, **fields: Any) -> Row:
    framework, version = target.framework, target.version or target.framework.tested_version
    packages = framework.requirements(version, device) if version and not target.build else []
    needs = framework.cuda.needs if device == "cuda" else ""
    return {"target": target.label, "device": device, "state": state, "packages": packages, "needs": needs, **fields}


def _examined(target: Target, builds: Mapping[str, str], device: str, seconds: float = 0) -> Row:
    """With `seconds`, every mode and the conformance checks. Without, the modes that were named, or the main one."""
    try:
        with Session(install_for(target, builds, device)) as session:
            examiner, started = Examiner(session), time.monotonic()
            self_test(examiner, examiner.baseline)
            self_test_reference(examiner)
            modes = session.target.modes if seconds or target.mode_names else _main_modes(session)
            problems = dict(_problems(examiner, modes))
            state = "partly works" if any(problems.values()) else "works"
            row = _row(target, device, state, version=session.version(), python=session.target.python, modes=problems)
            if seconds:
                examiner = examiner.until(started + seconds)
                conformance = run_conformance(examiner, [mode for mode in modes if problems.get(mode.name, "") is None])
                row |= vars(conformance) | {"seconds": round(time.monotonic() - started, 1)}
                if conformance.not_reached:
                    not_reached = counted(conformance.not_reached, "check")
                    row["unchecked"] = [*row["unchecked"], {"what": not_reached, "why": "the time ran out"}]
                if row["unchecked"] and state == "works":
                    row["state"] = _PARTLY_CHECKED
            return row
    except InputError as error:
        return _row(target, device, "broken", problem=str(error))


def _main_modes(session: Session) -> list[Mode]:
    baseline, *others = session.target.modes
    return [baseline, *sorted(others, key=lambda mode: -mode.scheduling.weight)[:1]]


def _problems(examiner: Examiner, modes: Sequence[Mode]) -> Iterator[tuple[str, str | None]]:
    """For each mode that this release has."""
    for mode in modes:
        try:
            self_test(examiner, mode)
            yield mode.name, None
        except RemovedMode:
            continue
        except InputError as error:
            yield mode.name, str(error)


def _target_text(row: Row) -> str:
    lines = [f"{row['target']} on {row['device']}: {row['state']}"]
    if "modes" in row:
        working = ", ".join(name for name, problem in row["modes"].items() if not problem)
        lines += [
            f"version {row['version']} in {row['python']}",
            f"tried: {working}",
            *filter(None, row["modes"].values()),
        ]
    else:
        lines += [row["problem"]] if "problem" in row else ["its first use installs it, if there is uv"]
        lines += [f"by hand: pip install {shlex.join(row['packages'])}"] if row["packages"] else []
        lines += [f"it needs {row['needs']}"] if row["needs"] and row["needs"] not in row.get("problem", "") else []
    return "\n  ".join([*lines, *_conformance_lines(row)])


def _conformance_lines(row: Row) -> Iterator[str]:
    for mode, verdicts in row.get("verdicts", {}).items():
        yield f"{mode}: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts.most_common())}"
    failures = row.get("failures", [])
    for failure in failures[:_FAILURES_SHOWN]:
        yield f"{failure['verdict']} in {failure['mode']}: {failure['check']}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {len(failures) - _FAILURES_SHOWN} more"
    for unchecked in row.get("unchecked", [])[:_FAILURES_SHOWN]:
        yield f"not checked: {unchecked['what']}: {unchecked['why']}"
    if row.get("not_reached"):
        yield f"the time ran out before {counted(row['not_reached'], 'check')}; give more with --time"
