"""The flags of `misfuse run`, which `submit` and `nightly` share."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from cluster.settings.config import read_config
from cluster.settings.model import FLAGS, Settings
from cluster.settings.seed_files import read_seed_files
from corpus.replay.files import GraphFiles
from corpus.store.corpus import DEFAULT_CORPUS
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.models.model import ModelInputs, is_model
from fuzzer.targets.target import Target, find_builds
from misfuse.cli import options
from misfuse.cli.ci_files import writing_ci_files
from misfuse.cli.jobs import submit
from misfuse.cli.launch import launch
from misfuse.cli.output import CORPUS_VARIABLE, default_corpus

CorpusOrDefault = Annotated[
    str | None,
    typer.Option(
        metavar="DIR|URI",
        help=(
            f"Store the findings in this folder, or at this s3:// URI. The default is ${CORPUS_VARIABLE},"
            f" or else ./{DEFAULT_CORPUS}."
        ),
    ),
]
StartFrom = Annotated[
    list[Path] | None,
    typer.Option(
        "--from",
        metavar="DIR|MODEL",
        readable=False,
        help=(
            "Start from the .graph files in this folder, or from small pieces of this model: run them first,"
            " and then mutate them."
        ),
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE.toml", readable=False, help="Read settings from this file. Flags override them."),
]


def with_flags_of_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command one option for each flag of `Settings`, in place of its `**flags`. Typer reads the signature."""
    *parameters, _ = signature(command).parameters.values()
    for name, flag in FLAGS.items():
        annotation = Annotated[flag.type | None, options.option_for(name)]  # type: ignore[name-defined]
        parameters.append(Parameter(flag.parameter, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@with_flags_of_settings
def run(
    context: typer.Context,
    corpus: CorpusOrDefault = None,
    start_from: StartFrom = None,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    config: Config = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the last campaign in the corpus.")] = False,
    with_dependencies: Annotated[
        bool,
        typer.Option(
            "--with-dependencies", help="Have pip install the libraries that misfuse needs on the cluster's nodes."
        ),
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show the job's output until it ends, and exit with its campaign's status.")
    ] = False,
    fail_on_new: Annotated[
        bool,
        typer.Option(
            "--fail-on-new",
            help="Exit 1 if the campaign finds a bug that is new to the corpus, or that was fixed and came back.",
        ),
    ] = False,
    fail_on_any: Annotated[
        bool,
        typer.Option(
            "--fail-on-any",
            help=(
                "Exit 1 if the campaign finds any bug, new or not, apart from your known issues and buckets marked"
                " duplicate or not-a-bug."
            ),
        ),
    ] = False,
    allow_unchecked: options.AllowUnchecked = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE.xml", readable=False, help="Also write the result as JUnit XML.")
    ] = None,
    summary: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.md",
            readable=False,
            help="Append a summary in Markdown to this file, such as $GITHUB_STEP_SUMMARY.",
        ),
    ] = None,
    as_json: options.AsJson = False,
    **flags: Any,
) -> None:
    """Fuzz one or more compilers, and store the bugs that are found.

    This is called a campaign. It makes graphs, runs them in each mode, and shrinks the ones that fail. Ctrl-C stops it
    and keeps everything found.

    A campaign exits 0 even if it finds bugs. With --fail-on-new or --fail-on-any it is a gate for CI, which exits 1 on
    a bug, and 4 if it was cut short or checked too little.
    """
    if context.info_name == "submit" and (junit or summary):
        raise InputError(
            f"{'--junit' if junit else '--summary'} is for `run`, since a job cannot write to this machine"
        )
    with writing_ci_files(junit, summary) as ending:
        values, where, given = read_campaign(flags, config, corpus, start_from, inputs, size, resume=resume)
        if fail_on_any or fail_on_new:
            values["gate"] = "any" if fail_on_any else "new"
        manner: dict[str, Any] = {"given": given, "resume": resume, "allow_unchecked": allow_unchecked}
        if context.info_name == "submit":
            raise typer.Exit(
                submit(values, where, manner, with_dependencies=with_dependencies, wait=wait, as_json=as_json)
            )
        if with_dependencies or wait:
            raise InputError(
                f"{'--wait' if wait else '--with-dependencies'} is for `submit`, which sends a campaign to a cluster"
            )
        status = launch(values, where, **manner, as_json=as_json, ending=ending)
    raise typer.Exit(status)


def read_campaign(
    flags: Mapping[str, Any],
    config: Path | None,
    corpus: str | None,
    start_from: list[Path] | None,
    inputs: Path | None,
    sizes: list[str] | None,
    *,
    resume: bool = False,
) -> tuple[dict[str, Any], str, list[str]]:
    """Lays the flags over the settings file. Gives the settings, the corpus, and the graphs to start from."""
    values = read_config(config) if config else {}
    for name, flag in FLAGS.items():
        if flags[flag.parameter] is not None:
            value = False if flag.names.startswith("--no-") else flag.read(flags[flag.parameter])
            values[name] = values.get(name, {}) | value if name == "builds" else value
    where, paths = values.pop("corpus", default_corpus()), list(map(Path, values.pop("from", ())))
    where, paths = where if corpus is None else corpus, start_from or paths
    given = _given_graphs(paths, values, options.model_inputs(inputs, sizes, paths))
    if any(map(is_model, paths)) and not resume:
        values.setdefault("catalogue", "all")  # pieces are mutated as native graphs
    return values, where, given


def _given_graphs(paths: list[Path], values: dict[str, Any], inputs: ModelInputs) -> list[str]:
    """A model is loaded by the campaign's own build of its framework, if it has one, since that has its packages."""
    if not any(map(is_model, paths)):
        with GraphFiles() as reader:
            return read_seed_files(paths, reader)
    settings = Settings.parsed(
        {"seed": 0, **{name: values[name] for name in ("targets", "modes", "builds") if name in values}}
    )
    loaders = [*settings.wanted, *(Target(framework.name) for framework in real_frameworks())]
    with GraphFiles(loaders, find_builds(settings.builds), inputs, values.get("device", "auto")) as reader:
        return read_seed_files(paths, reader, settings.wanted)
