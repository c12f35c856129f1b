"""`misfuse doctor`: what works on this machine, and what to install."""

import importlib.util
import json
import platform
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from cluster.settings.flags import parse_duration
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.install.machine import cpp_compiler, describe_gpus, gpu_count, hardware
from fuzzer.targets.target import (
    Target,
    check_build_names,
    device_for,
    existing_python,
    find_builds,
    parse_builds,
    parse_targets,
    resolve_device,
)
from fuzzer.version import VERSION
from misfuse.cli import options
from misfuse.cli.bundle import Bundle, campaign_text
from misfuse.cli.checkup import NO_DEVICE, PARTLY_CHECKED, Row, checked_fully, checked_quickly, row_of
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, note, say, say_json, unchecked_status
from oracles.verdicts import ABORTED, FINDINGS

_FAILURES_SHOWN = 5


def doctor(
    target: options.Targets = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="cpu|cuda",
            help="Check each framework thoroughly on this device: its modes, its ops and a sample model.",
        ),
    ] = None,
    budget: Annotated[
        str,
        typer.Option("--time", metavar="DURATION", help="With --device, spend at most this long on all the checks."),
    ] = "5m",
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE.json", readable=False, help="With --device, write the results to this file."
        ),
    ] = Path("misfuse-doctor.json"),
    bundle_path: Annotated[
        Path | None,
        typer.Option(
            "--bundle",
            metavar="FILE.zip",
            readable=False,
            help="With --device, also run a campaign, and put its corpus and the results of the checks in this file.",
        ),
    ] = None,
    allow_unchecked: options.AllowUnchecked = False,
    build: options.Builds = None,
    as_json: options.AsJson = False,
) -> None:
    """Check which frameworks and devices work on this machine, and say what to install.

    It installs only the frameworks that -t names.
    """
    builds, named, seconds = find_builds(parse_builds(build or ())), parse_targets(target or ()), parse_duration(budget)
    check_build_names(named, builds)
    if bundle_path and not device:
        raise InputError("--bundle needs --device cuda or --device cpu")
    if device:
        device = resolve_device(device)
        check_writable(bundle_path or output)
    machine, rows, campaign = _machine(), list[Row](), None
    say_json({"event": "machine", **machine}) if as_json else say(_machine_text(machine))
    with ExitStack() as stack:
        targets = _targets_on(device, named) if device else []
        bundle = None
        if device and bundle_path:
            bundle = stack.enter_context(Bundle(bundle_path, seconds))
            bundle.start_campaign(targets, builds, device)
        for row in _conformance_rows(targets, builds, device, seconds) if device else _quick_rows(named, builds):
            rows.append(row)
            say_json({"event": "target", **row}) if as_json else say(_target_text(row))
            if device:
                results = json.dumps({"machine": machine, "targets": rows}, indent=1).encode()
                write_file(bundle.results if bundle else output, results)
        if bundle:
            campaign = bundle.finish_campaign()
            say_json({"event": "campaign", **campaign}) if as_json else say(campaign_text(campaign))
    if device:
        note(f"The results are in {bundle_path or output}.")
    # Without -t, a framework that has only its CPU build is left out, as long as another could be checked.
    if not named and any(row["state"] != NO_DEVICE for row in rows):
        rows = [row for row in rows if row["state"] != NO_DEVICE]
    raise typer.Exit(_status(rows, campaign, is_asked_for=bool(named or device), allow_unchecked=allow_unchecked))


def _status(rows: Sequence[Row], campaign: Row | None, *, is_asked_for: bool, allow_unchecked: bool) -> int:
    """A framework that is missing or broken is an error only if the user asked about it."""
    verdicts = {failure["verdict"] for row in rows for failure in row.get("failures", ())}
    if ABORTED in verdicts:
        return FAILED
    if is_asked_for and any(row["state"] not in ("works", PARTLY_CHECKED) for row in rows):
        return BAD_INPUT
    if campaign and campaign["status"]:
        return BAD_INPUT if campaign["status"] == BAD_INPUT else FAILED
    if verdicts.intersection(FINDINGS) or (campaign and campaign["buckets"]):
        return FINDING
    names = [row["target"] for row in rows if row["state"] == PARTLY_CHECKED]
    if campaign and not campaign["graphs"]:
        names.append("the campaign (it judged no graph)")
    if names:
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
                yield checked_quickly(target, builds, device)
            else:
                yield row_of(target, device, "not installed")


def _targets_on(device: str, named: Sequence[Target]) -> list[Target]:
    targets = [one for one in named or options.installed_targets(device) if device_for(one.framework, device) == device]
    if not targets:
        raise InputError(f"none of these frameworks runs on {device}; name another with -t")
    return targets


def _conformance_rows(targets: list[Target], builds: Mapping[str, str], device: str, seconds: float) -> Iterator[Row]:
    """A target that ends early leaves its time to the others."""
    for at, target in enumerate(targets):
        note(f"Checking {target.label} on {device}.")
        yield (row := checked_fully(target, builds, device, max(seconds, 0) / (len(targets) - at)))
        seconds -= row.get("seconds", 0)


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
    if amounts := row.get("checked"):
        yield "checked: " + ", ".join(f"{done:,} of {total:,} {kind}" for kind, (done, total) in amounts.items())
    for mode, verdicts in row.get("verdicts", {}).items():
        yield f"{mode}: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts.most_common())}"
    failures = row.get("failures", [])
    for failure in failures[:_FAILURES_SHOWN]:
        yield f"{failure['verdict']} in {failure['mode']}: {failure['check']}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {len(failures) - _FAILURES_SHOWN} more"
    for unchecked in row.get("unchecked", [])[:_FAILURES_SHOWN]:
        yield f"not checked: {unchecked['what']}: {unchecked['why']}"
    if len(row.get("unchecked", [])) > _FAILURES_SHOWN:
        yield f"and {len(row['unchecked']) - _FAILURES_SHOWN:,} more"
