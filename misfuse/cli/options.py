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


WHEN_HELP = (
    "Give an age such as 24h, a date such as 2027-01-04, a campaign's id, or last for the latest night or campaign."
)
MODEL_HELP = "A model is FILE.onnx, FILE.pt2 or FILE.py:NAME, where NAME() returns (model, example_inputs)."

Targets = Annotated[list[str] | None, option_for("targets")]
Builds = Annotated[list[str] | None, option_for("builds")]
KnownIssues = Annotated[Path | None, option_for("known")]
DriftRtol = Annotated[float | None, option_for("drift_rtol")]
CorpusPath = Annotated[
    str,
    typer.Option(
        "--corpus",
        metavar="DIR|URI",
        envvar=CORPUS_VARIABLE,
        help="Use the corpus in this folder, or at this s3:// URI.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE.toml", readable=False, help="Read your own builds and modes from this settings file."),
]
Include = Annotated[
    list[str] | None,
    typer.Option(
        "--include",
        metavar="values,notes,variables",
        help=(
            "Also write private things, which are otherwise left out: your real weights and inputs (values),"
            " your notes, or the environment variables of your own modes."
        ),
    ),
]
AnyId = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="The id of a bucket, a finding or a passing graph. The start of an id is enough."
    ),
]
Device = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda", help="Run on this device. auto uses a GPU if there is one.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the results as JSON Lines. All other text goes to stderr.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Count an inconclusive verdict as a failure, and exit 1 instead of 4.")
]
NoGradients = Annotated[bool, typer.Option("--no-gradients", help="Check only a model's forward pass.")]
AllowUnchecked = Annotated[
    bool, typer.Option("--allow-unchecked", help="Exit 0 instead of 4 if something could not be checked.")
]
VaryNames = Annotated[
    bool,
    typer.Option(
        "--vary-names",
        help=(
            "Run each passing graph again with other variable names and another hash seed,"
            " since some bugs depend on those."
        ),
    ),
]
Inputs = Annotated[
    Path | None,
    typer.Option(
        "--inputs",
        metavar="IN.npz",
        readable=False,
        help="Take a model's inputs from this file, whose arrays are matched by name or in order.",
    ),
]
Sizes = Annotated[
    list[str] | None,
    typer.Option("--size", metavar="NAME=N,...", help="Set the dynamic sizes of an ONNX model, as in batch=8."),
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
