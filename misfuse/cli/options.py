"""The options that several commands share."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from cluster.settings.config import read_config
from cluster.settings.flags import words
from cluster.settings.model import FLAGS, Settings
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.graph.npz import read_arrays
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.models.model import ModelInputs, is_model
from fuzzer.targets.target import Target, existing_python, parse_builds, resolve_device
from misfuse.cli.output import CORPUS_VARIABLE, note
from oracles.drift import DriftRule


def option_for(setting: str) -> Any:
    """Gives Typer's form of the flag that a field of `Settings` declares."""
    flag = FLAGS[setting]
    return typer.Option(*flag.names.split(), metavar=flag.metavar, help=flag.help, readable=False)


Targets = Annotated[list[str] | None, option_for("targets")]
Builds = Annotated[list[str] | None, option_for("builds")]
KnownIssues = Annotated[Path | None, option_for("known")]
DriftRtol = Annotated[float | None, option_for("drift_rtol")]
CorpusPath = Annotated[str, typer.Option("--corpus", metavar="DIR|URI", envvar=CORPUS_VARIABLE, help="The corpus.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", readable=False, help="For its builds and modes.")]
Include = Annotated[
    list[str] | None,
    typer.Option(
        "--include",
        metavar="values,notes,variables",
        help="Also write what is private: your real weights and inputs, your notes, or your modes' variables.",
    ),
]
Id = Annotated[str, typer.Argument(metavar="ID", help="A bucket's id or a finding's, or the start of one.")]
AnyId = Annotated[
    str, typer.Argument(metavar="ID", help="The id of a bucket, a finding or a passing graph, or the start of one.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="auto takes a GPU if there is one.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON Lines, and nothing else, to stdout.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1, and not 4, on an inconclusive verdict.")]
NoGradients = Annotated[bool, typer.Option("--no-gradients", help="Check a model's forward pass only.")]
AllowUnchecked = Annotated[
    bool, typer.Option("--allow-unchecked", help="Exit 0, and not 4, if something could not be checked.")
]
VaryNames = Annotated[
    bool, typer.Option("--vary-names", help="Run what passes again under other variable names and another hash seed.")
]
Inputs = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="IN.npz", readable=False, help="A model's inputs, by name or in order."),
]
Sizes = Annotated[
    list[str] | None, typer.Option("--size", metavar="NAME=N,...", help="The sizes that an ONNX model leaves open.")
]


def model_inputs(path: Path | None, sizes: Sequence[str] | None, files: Sequence[str | Path]) -> ModelInputs:
    if (path or sizes) and not any(map(is_model, files)):
        raise InputError("--inputs and --size go with a model: FILE.onnx, FILE.pt2 or FILE.py:NAME")
    if path:
        read_arrays(path)  # refuses what is damaged or too large, before a framework starts
    named = {}
    for word in words(sizes):
        if not (match := re.fullmatch(r"(.+)=([1-9]\d{0,6})", word, re.ASCII)):
            raise InputError(f"--size takes NAME=NUMBER, from 1 to 9,999,999, and not {word!r}")
        named[match[1].strip()] = int(match[2])
    return ModelInputs(path, named)


def warn_of_damage(corpus: Corpus) -> None:
    for name, reason in corpus.damaged.items():
        note(f"warning: {name} in {corpus.location} cannot be read, and is left out: {reason}")


def open_bucket_index(location: str) -> BucketIndex:
    bucket_index = BucketIndex(Corpus.for_reading(location))
    warn_of_damage(bucket_index.corpus)
    return bucket_index


def drift_rule(rtol: float | None) -> DriftRule:
    if rtol is not None and not 0 <= rtol < math.inf:
        raise InputError(f"--drift-rtol takes a number that is 0 or more, not {rtol}")
    return DriftRule(rtol)


def own_settings(config: Path | None, builds: Sequence[str] | None) -> tuple[dict[str, str], tuple[CustomMode, ...]]:
    """The user's builds, as they are named, and their modes."""
    values = read_config(config) if config else {}
    settings = Settings.parsed({"seed": 0, "modes": values.get("modes", {})})
    return {**values.get("builds", {}), **parse_builds(builds or ())}, settings.custom_modes


def installed_targets(device: str) -> list[Target]:
    """For a file without -t: the real frameworks that need no installing, or else PyTorch."""
    real = [Target(framework.name) for framework in real_frameworks()]
    targets = [target for target in real if existing_python(target, resolve_device(device))] or real[:1]
    note(f"No -t was given, so using {' and '.join(target.label for target in targets)}.")
    return targets
