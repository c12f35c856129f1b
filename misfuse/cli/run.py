"""The flags of `misfuse run`, which `submit` shares."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from cluster.settings.config import read_config
from cluster.settings.model import GRACE_SECONDS, Settings, parse_duration
from cluster.settings.seed_files import read_seed_files
from corpus.replay.files import GraphFiles
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.triage.known_issues import read_known_issues
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.models.model import ModelInputs, is_model
from fuzzer.targets.patches.hunks import read_patch
from fuzzer.targets.target import Target, find_builds, parse_builds
from misfuse.cli import options
from misfuse.cli.jobs import submit
from misfuse.cli.launch import launch


def run(
    context: typer.Context,
    target: options.Targets = None,
    against: Annotated[
        str | None, typer.Option(metavar="TARGET", help="The base: ignore a failure only if it has the same one.")
    ] = None,
    known: options.KnownIssues = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help=f"Such as 90s or 1h30m, from the first graph; 10m unless --graphs is given."
            f" A shrink that is still going gets {GRACE_SECONDS} more seconds.",
        ),
    ] = None,
    graphs: Annotated[int | None, typer.Option(help="Stop after this many graphs, each run in every mode.")] = None,
    corpus: Annotated[str | None, typer.Option(metavar="DIR|URI", help=f"./{DEFAULT_CORPUS} unless given.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same graphs. Random unless given.")] = None,
    workers: Annotated[int | None, typer.Option(help="The most in all. By default, what the machines hold.")] = None,
    workers_per_gpu: Annotated[int | None, typer.Option(help="The most that share one GPU; 4 unless given.")] = None,
    pack: Annotated[int | None, typer.Option(help="The most graphs in one compile. Tuned for each mode.")] = None,
    focus: Annotated[
        list[str] | None,
        typer.Option(metavar="OP,...", help="Put one of these ops in every graph, such as max or aten.addmm."),
    ] = None,
    catalogue: Annotated[
        str | None,
        typer.Option(
            metavar="portable|native|all",
            help="misfuse's ops, each framework's own, or both. all unless given, or with --graphs portable.",
        ),
    ] = None,
    dtypes: Annotated[list[str] | None, typer.Option(metavar="DTYPE,...", help="Use only these for data.")] = None,
    start_from: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="DIR|MODEL",
            readable=False,
            help="Run these .graph files or this model's pieces first, and mutate them.",
        ),
    ] = None,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    no_feedback: Annotated[
        bool, typer.Option("--no-feedback", help="Keep no graphs, and let nothing seen decide which come next.")
    ] = False,
    no_minimize: Annotated[bool, typer.Option("--no-minimize", help="Store findings without shrinking them.")] = False,
    no_screening: Annotated[
        bool, typer.Option("--no-screening", help="Compile every graph with stock settings, which is slower.")
    ] = False,
    hunt_drift: Annotated[
        bool, typer.Option("--hunt-drift", help="Search inputs for the largest gap between modes.")
    ] = False,
    drift_rtol: options.DriftRtol = None,
    half_drift: Annotated[bool, typer.Option("--half-drift", help="Report drift in float16 and bfloat16 too.")] = False,
    device: Annotated[str | None, typer.Option(metavar="auto|cpu|cuda", help="auto takes the GPUs there are.")] = None,
    build: options.Builds = None,
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="run: HOST:6379 or auto. submit: http://HOST:8265.")
    ] = None,
    ray: Annotated[
        bool | None, typer.Option("--ray/--no-ray", help="--no-ray runs workers as plain processes on this machine.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", readable=False, help="Settings, which flags override.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the corpus's last campaign.")] = False,
    with_dependencies: Annotated[
        bool, typer.Option("--with-dependencies", help="submit: have pip install misfuse's libraries on the nodes.")
    ] = False,
    fail_on_new: Annotated[bool, typer.Option("--fail-on-new", help="Exit 1 if there is a new bucket.")] = False,
    fail_on_any: Annotated[
        bool, typer.Option("--fail-on-any", help="Exit 1 on any bucket that is not closed or known, new or not.")
    ] = False,
    allow_unchecked: options.AllowUnchecked = False,
    stop_at_first: Annotated[
        bool, typer.Option("--stop-at-first", help="End once a bucket that would fail the gate is shrunk.")
    ] = False,
    diff: Annotated[
        Path | None, typer.Option(metavar="PATCH", readable=False, help="Aim at the lines that this patch changed.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a campaign, and store what it finds in the corpus. Ctrl-C stops it and keeps everything found.

    With --fail-on-new or --fail-on-any it is a gate, which exits 4 if it was cut short or checked too little.
    """
    from_file = read_config(config) if config else {}
    flags: dict[str, Any] = {
        "targets": target or None,
        "against": against,
        "known": known and [issue.model_dump() for issue in read_known_issues(known)],
        "seconds": None if time is None else parse_duration(time),
        "graphs": graphs,
        "corpus": corpus,
        "seed": seed,
        "workers": workers,
        "workers_per_gpu": workers_per_gpu,
        "pack": pack,
        "focus": options.words(focus) or None,
        "catalogue": catalogue,
        "dtypes": options.words(dtypes) or None,
        "minimize": False if no_minimize else None,
        "feedback": False if no_feedback else None,
        "screening": False if no_screening else None,
        "from": start_from or None,
        "hunt_drift": hunt_drift or None,
        "drift_rtol": drift_rtol,
        "half_drift": half_drift or None,
        "device": device,
        "builds": {**from_file.get("builds", {}), **parse_builds(build or ())} or None,
        "address": address,
        "ray": ray,
        "diff": diff and list(map(asdict, read_patch(diff))),
        "stop_at_first": stop_at_first or None,
        "gate": "any" if fail_on_any else "new" if fail_on_new else None,
    }
    values = from_file | {name: value for name, value in flags.items() if value is not None}
    where, paths = values.pop("corpus", DEFAULT_CORPUS), list(map(Path, values.pop("from", ())))
    given = _given_graphs(paths, values, options.model_inputs(inputs, size, paths))
    if any(map(is_model, paths)) and not resume:
        values.setdefault("catalogue", "all")  # pieces are mutated as native graphs
    manner: dict[str, Any] = {"given": given, "resume": resume, "allow_unchecked": allow_unchecked}
    if context.info_name == "submit":
        submit(values, where, manner, with_dependencies=with_dependencies, as_json=as_json)
    elif with_dependencies:
        raise InputError("--with-dependencies is for `submit`")
    else:
        raise typer.Exit(launch(values, where, **manner, as_json=as_json))


def _given_graphs(paths: list[Path], values: dict[str, Any], inputs: ModelInputs) -> list[str]:
    """A model is loaded by the campaign's own build of its framework, if it has one, since that has its packages."""
    if not any(map(is_model, paths)):
        with GraphFiles() as reader:
            return read_seed_files(paths, reader)
    settings = Settings.parsed(
        {"seed": 0, **{name: values[name] for name in ("targets", "modes", "builds") if name in values}}
    )
    loaders = [*settings.wanted, *(Target(framework.name) for framework in real_frameworks())]
    with GraphFiles(loaders, find_builds(settings.builds), inputs) as reader:
        return read_seed_files(paths, reader, settings.wanted)
