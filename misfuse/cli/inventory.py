"""`misfuse targets` and `ops`: what there is to aim at."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from cluster.settings.flags import words
from cluster.settings.focus import Named, named
from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.portable import describe_dtypes
from fuzzer.graph.text.printer import signature_of
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import broken_plugins, frameworks, real_frameworks
from fuzzer.targets.target import Target, device_for, existing_python, resolve_device, version_here, why_unavailable
from misfuse.cli import options
from misfuse.cli.output import note, say, say_json, table


def targets(device: options.Device = "auto", as_json: options.AsJson = False) -> None:
    """List the frameworks and modes that -t takes, and say which can run here. It installs nothing."""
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
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OP]...", help="The ops to show, by misfuse's name or a framework's. The default is all."
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List misfuse's portable ops, with their names in each framework. `run --focus` takes any of these names."""
    meanings = [named(name) for name in words(names)] or [Named(tuple(OPS))]
    rows = [row for meaning in meanings for row in _op_rows(meaning)]
    if as_json:
        for row in rows:
            say_json(row)
        return
    cells = [
        (
            row["op"],
            *(name or "-" for name in row["frameworks"].values()),
            describe_dtypes(row["dtypes"]) or "what its framework takes",
            row["signature"],
        )
        for row in rows
    ]
    say(table(("OP", *(framework.name.upper() for framework in real_frameworks()), "TAKES", "WRITTEN AS"), cells))


def _op_rows(meaning: Named) -> Iterator[dict[str, Any]]:
    real = real_frameworks()
    for op in map(find_op, meaning.portable):
        row = {"op": op.name, "family": op.family, "signature": signature_of(op), "dtypes": op.dtypes}
        yield {**row, "frameworks": {framework.name: framework.name_of(op.name) for framework in real}}
    if call := meaning.native:
        names = {framework.name: call if framework.name == meaning.framework else None for framework in real}
        yield {"op": call, "family": "native", "signature": f"{call}(...)", "dtypes": (), "frameworks": names}
