"""`misfuse targets` and `ops`: what there is to aim at."""

from typing import Annotated, Any

import typer

from fuzzer.graph.builder import describe_dtypes
from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.text.printer import signature_of
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import broken_plugins, frameworks, real_frameworks
from fuzzer.targets.target import Target, device_for, existing_python, resolve_device, version_here, why_unavailable
from misfuse.cli import options
from misfuse.cli.output import note, say, say_json, table


def targets(device: options.Device = "auto", as_json: options.AsJson = False) -> None:
    """Show each framework and mode, and why any of them cannot run here. Installs nothing."""
    resolved = resolve_device(device)
    for reason in broken_plugins().values():
        note(f"warning: {reason}")
    for framework in frameworks().values():
        rows = _mode_rows(framework, device_for(framework, resolved))
        if as_json:
            for row in rows:
                say_json(row)
            continue
        first = rows[0]
        where = f"in {first['python']}" if first["installed"] else "not installed yet; its first use installs it"
        say(
            f"{framework.name} {first['version'] or ''}".rstrip() + f" on {first['device']}: {framework.about}; {where}"
        )
        cells = [(f"{framework.name}:{row['mode']}", row["reason"] or "yes", row["about"]) for row in rows]
        say("\n".join(f"  {line}" for line in table(("TARGET", "AVAILABLE", "WHAT IT IS"), cells).splitlines()) + "\n")


def _mode_rows(framework: Framework, device: str) -> list[dict[str, Any]]:
    python = existing_python(Target(framework.name), device)
    version = framework.tested_version and (version_here(framework) or framework.tested_version)
    return [
        {
            "framework": framework.name,
            "version": version,
            "mode": mode.name,
            "about": mode.about,
            "baseline": mode is framework.baseline_of(mode),
            "device": device,
            "available": why_unavailable(mode, device) is None,
            "reason": why_unavailable(mode, device),
            "installed": python is not None,
            "python": python,
            "planted": framework.planted,
        }
        for mode in framework.modes
    ]


def ops(
    names: Annotated[list[str] | None, typer.Argument(metavar="[OP]...", show_default=False)] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show each op with its name in each framework. These are the names that --focus takes."""
    chosen = [find_op(name) for name in options.words(names)] or list(OPS.values())
    real = real_frameworks()
    if as_json:
        for op in chosen:
            row = {"op": op.name, "family": op.family, "signature": signature_of(op), "dtypes": op.dtypes}
            say_json({**row, "frameworks": {framework.name: framework.name_of(op.name) for framework in real}})
        return
    rows = [
        (op.name, *(one.name_of(op.name) or "-" for one in real), describe_dtypes(op.dtypes), signature_of(op))
        for op in chosen
    ]
    say(table(("OP", *(framework.name.upper() for framework in real), "TAKES", "WRITTEN AS"), rows))
