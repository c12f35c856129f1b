"""What a campaign was asked to do. Each setting is declared here, with its flag, its default and its limits."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, JsonValue, field_validator

from cluster.settings.flags import Flag, parse_duration, read_diff, read_known, setting, words
from cluster.settings.focus import Named, named
from corpus.triage.known_issues import KnownIssue
from fuzzer.errors import InputError, suggest
from fuzzer.graph.types import DTYPES, dtype_of
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.target import DEVICES, Target, check_build_names, parse_builds, parse_targets, pinned
from fuzzer.toml import TomlModel, validated
from mutators.generate.draft import Options
from mutators.generate.family import Family
from mutators.generate.generator import FAMILIES, OBJECTS, check_options, graph_at
from mutators.generate.native import NATIVE_FAMILIES
from oracles.drift import DriftRule
from oracles.investigate.minimize import SHRINK_SECONDS

DEFAULT_SECONDS = 600
# A shrink that is still going when the time is up may go on for this long.
GRACE_SECONDS = 20
# A gate may not leave a failure unconfirmed, so it may take this long to finish the compile that it has begun.
GATE_GRACE_SECONDS = 120
# A pack must stay within the limits on one graph, so that it can be stored and replayed.
MAX_PACK = 64
NATIVE_SHARE = 0.5
_FAMILY_NAMES = [family.name for family in (*FAMILIES, *NATIVE_FAMILIES)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$")]


def _flat(table: Any, prefix: str = "") -> Any:
    """Joins the keys of nested tables with dots. To TOML, `cpp.simdlen = 1` is a table in a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat


def _as_text(variable: object) -> object:
    return str(int(variable)) if isinstance(variable, int) else variable


class ModeSettings(TomlModel):
    framework: str
    base: str
    options: Annotated[dict[str, JsonValue], BeforeValidator(_flat)] = {}
    environment: dict[Name, Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]] = {}


class Limits(TomlModel):
    max_ops: int = Field(default=Options.max_ops, ge=1, le=100)
    memory_gib: float = Field(default=4, ge=0.25)
    worker_memory_gib: float = Field(default=4, ge=0.25)
    shrink_seconds: float = Field(
        default=SHRINK_SECONDS, gt=0, validation_alias=AliasChoices("shrink_time", "shrink_seconds")
    )

    @field_validator("shrink_seconds", mode="before")
    @classmethod
    def _from_duration(cls, value: object) -> object:
        return parse_duration(value, "limits.shrink_time") if isinstance(value, str) else value


_TIME_HELP = (
    "Fuzz for this long, such as 90s or 1h30m, counted from the first graph. The default is 10m, unless you give"
    f" --graphs. A finding that is being shrunk at the end gets {GRACE_SECONDS} more seconds."
)
_CATALOGUE_HELP = (
    "Build graphs from misfuse's portable ops, from each framework's native calls, or from both. The default is all,"
    " or portable if you give --graphs."
)
_TARGET_HELP = (
    "Test this target: a framework (torch), some of its modes (torch:inductor,aot_eager), a release (torch==2.13.0 or"
    " torch==latest), or your own build (torch@mine, with --build). You can repeat this option."
    " `misfuse targets` lists the frameworks and modes."
)
_AGAINST_HELP = "Ignore the failures that also happen on this target, which is usually your build without the patch."
_KNOWN_HELP = "Read your known issues from this file. Their failures are counted, and not reported as bugs."
_BUILD_HELP = "Name a Python interpreter that has your own build of a framework, so that -t torch@NAME can use it."
_ADDRESS_HELP = (
    "Use this Ray cluster. To join it from one of its nodes, give HOST:6379 or auto. To submit a job,"
    " give its dashboard, as in http://HOST:8265."
)
_PACK_HELP = (
    "Compile at most this many graphs together, which saves time. By default, each mode has a number of its own."
)
_FAMILIES_HELP = f"Make only these kinds of graph: {', '.join(_FAMILY_NAMES)}."
_FEEDBACK_HELP = "Do not let coverage or earlier results guide the search, and keep no graphs for later campaigns."
_SCREENING_HELP = (
    "Compile every graph in full with stock settings, instead of first trying it in a cheaper way. This is slower."
)
_DRIFT_HELP = "Also report drift when a mode's result differs from the baseline's by more than this fraction."


class Settings(TomlModel):
    seed: int = setting(
        ...,
        "--seed",
        int,
        "Seed the search. With --graphs, the same seed gives the same graphs. The default is random.",
        "N",
    )
    # Without targets, a campaign runs every framework but those that were found not to work.
    targets: tuple[str, ...] = setting((), "--target -t", list[str], _TARGET_HELP, "TARGET")
    left_out: tuple[str, ...] = Field((), exclude=True)
    against: str | None = setting(None, "--against", str, _AGAINST_HELP, "TARGET")
    known: tuple[KnownIssue, ...] = setting((), "--known", Path, _KNOWN_HELP, "FILE.toml", read_known)
    builds: dict[str, str] = setting({}, "--build", list[str], _BUILD_HELP, "NAME=PYTHON", parse_builds)
    modes: dict[Name, ModeSettings] = {}
    device: str = setting(
        "auto", "--device", str, "Run on this device. auto, the default, uses GPUs if there are any.", "auto|cpu|cuda"
    )
    address: str | None = setting(None, "--address", str, _ADDRESS_HELP, "ADDRESS")
    ray: bool = setting(
        True,
        "--ray/--no-ray",
        bool,
        "Run the workers under Ray, which is the default, or as plain processes on this machine.",
    )
    seconds: float | None = setting(None, "--time", str, _TIME_HELP, "DURATION", parse_duration, gt=0)
    graphs: int | None = setting(
        None, "--graphs", int, "Stop after this many graphs, and run each in every mode.", "N", ge=1
    )
    workers: int | None = setting(
        None,
        "--workers",
        int,
        "Use at most this many workers. The default is as many as the machines can hold.",
        "N",
        ge=1,
        le=100_000,
    )
    workers_per_gpu: int = setting(
        4, "--workers-per-gpu", int, "Let at most this many workers share a GPU. The default is 4.", "N", ge=1, le=64
    )
    pack: int | None = setting(None, "--pack", int, _PACK_HELP, "N", ge=1, le=MAX_PACK)
    focus: tuple[str, ...] = setting(
        (), "--focus", list[str], "Put one of these ops in every graph, such as max or aten.addmm.", "OP,...", words
    )
    families: tuple[str, ...] = setting((), "--families", list[str], _FAMILIES_HELP, "NAME,...", words)
    dtypes: tuple[str, ...] = setting(
        DTYPES,
        "--dtypes",
        list[str],
        "Use only these dtypes for data, such as float16,int8.",
        "DTYPE,...",
        words,
        min_length=1,
    )
    limits: Limits = Limits()
    catalogue: Literal["portable", "native", "all"] | None = setting(
        None, "--catalogue", str, _CATALOGUE_HELP, "portable|native|all"
    )
    retest: bool = setting(
        False,
        "--retest",
        bool,
        "Before fuzzing, find out which of the corpus's bugs are still there, as `retest` does.",
    )
    minimize: bool = setting(True, "--no-minimize", bool, "Store findings without shrinking them.")
    feedback: bool = setting(True, "--no-feedback", bool, _FEEDBACK_HELP)
    screening: bool = setting(True, "--no-screening", bool, _SCREENING_HELP)
    drift_rtol: float | None = setting(None, "--drift-rtol", float, _DRIFT_HELP, "FRACTION", ge=0)
    half_drift: bool = setting(False, "--half-drift", bool, "Report drift in float16 and bfloat16 too.")
    hunt_drift: bool = setting(
        False, "--hunt-drift", bool, "Search for the inputs on which the modes' results differ most."
    )
    diff: tuple[Hunk, ...] = setting(
        (), "--diff", Path, "Aim at the lines that this patch changed, and say which of them ran.", "PATCH", read_diff
    )
    stop_at_first: bool = setting(
        False, "--stop-at-first", bool, "Stop as soon as a bug that would fail the gate is found and shrunk."
    )
    gate: Literal["new", "any"] | None = None  # from --fail-on-new or --fail-on-any

    @staticmethod
    def checked(**values: Any) -> "Settings":
        settings = Settings.parsed(values)._with_pinned_versions()
        if settings.device not in DEVICES:
            raise InputError(f"unknown device {settings.device!r}{suggest(settings.device, DEVICES)}")
        if settings.address and not settings.ray:
            raise InputError("--no-ray runs on this machine alone, so it cannot go with --address")
        for mode in settings.custom_modes:
            with_custom_modes(mode.framework, settings.custom_modes)
        check_build_names([*settings.wanted, *settings.compared], settings.builds)
        if settings.compared and settings.compared == settings.wanted:
            raise InputError(
                "--against names the same target as -t, so nothing could be found;"
                " name a build or release without your change"
            )
        settings._check_families()
        settings._check_catalogue()
        check_options(settings.options)
        graph_at(settings.seed, 0, settings.options)  # refuses ops and dtypes that no graph can combine
        return settings

    def _with_pinned_versions(self) -> "Settings":
        """Replaces `==latest` by its version, so that every worker and every later run gets the same release."""
        targets = tuple(pinned(text, self.custom_modes) for text in self.targets)
        against = self.against and pinned(self.against, self.custom_modes)
        return self.model_copy(update={"targets": targets, "against": against})

    def _check_families(self) -> None:
        for name in self.families:
            if name not in _FAMILY_NAMES:
                raise InputError(f"unknown family {name!r}{suggest(name, _FAMILY_NAMES)}")
        if self.families and (self.focus or self.catalogue):
            raise InputError("--families chooses the kinds of graph, so it cannot go with --focus or --catalogue")

    def _leaves_out(self, families: Sequence[Family]) -> bool:
        """Whether --families names none of these."""
        return bool(self.families) and not any(family.name in self.families for family in families)

    def _check_catalogue(self) -> None:
        for name, meaning in zip(self.focus, self._focus, strict=True):
            if not (meaning.portable if self.catalogue == "portable" else meaning.native or self.catalogue != "native"):
                raise InputError(f"--focus {name} is no {self.catalogue} op, so it cannot go with that --catalogue")
        if self.hunt_drift and self._is_native_only:
            raise InputError(
                "--hunt-drift works on portable ops alone, but your --catalogue, --focus or --families leaves none"
            )
        for target in self.wanted if self._is_native_only else ():
            if not self.native_share(target.framework):
                lacking = f"none of the calls {', '.join(self.focus)}" if self.focus else "no native calls"
                raise InputError(f"{target.label} has {lacking} to start from; leave it out, or ask for portable ops")

    @property
    def _focus(self) -> list[Named]:
        return list(map(named, self.focus))

    @property
    def _is_native_only(self) -> bool:
        if self.catalogue == "native" or self._leaves_out(FAMILIES):
            return True
        return bool(self.focus and not any(meaning.portable for meaning in self._focus))

    def native_focus(self, framework: Framework) -> tuple[str, ...]:
        return tuple(meaning.native for meaning in self._focus if meaning.framework == framework.name)

    @property
    def is_portable_only(self) -> bool:
        return self.catalogue == "portable" or bool(self.hunt_drift) or self._leaves_out(NATIVE_FAMILIES)

    @property
    def allows_objects(self) -> bool:
        """Whether nothing that the user has asked for rules out graphs of Python objects."""
        is_narrowed = self.focus or self.catalogue in ("portable", "native") or self.hunt_drift
        return not (is_narrowed or self._leaves_out([OBJECTS])) and "float32" in self.dtypes

    def native_share(self, framework: Framework) -> float:
        """Of this framework's new graphs, those that start from its own catalogue."""
        if self.is_portable_only or not (framework.native and framework.native.has_catalogue):
            return 0
        if self.focus and not self.native_focus(framework):
            return 0
        if self._is_native_only:
            return 1
        # Unless more is asked for, a number of graphs means the same graphs for every target.
        return 0 if self.graphs and not (self.catalogue or self.focus or self.families or self.diff) else NATIVE_SHARE

    @staticmethod
    def parsed(values: Mapping[str, Any], file: str = "") -> "Settings":
        """Checks each value by itself. A problem is named by its key in `file`, or else by its flag."""

        def spelled(key: str) -> str:
            key = "time" if key == "seconds" else key
            return key if file else f"--{key.replace('_', '-')}"

        return validated(Settings, dict(values), file, spelled)

    @property
    def custom_modes(self) -> tuple[CustomMode, ...]:
        return tuple(
            CustomMode(name, mode.framework, mode.base, json.dumps(mode.options), tuple(mode.environment.items()))
            for name, mode in self.modes.items()
        )

    @property
    def wanted(self) -> list[Target]:
        names = self.targets or [
            framework.name
            for framework in real_frameworks()
            if framework.name not in self.left_out and (not self._is_native_only or self.native_share(framework))
        ]
        return parse_targets(names, self.custom_modes)

    @property
    def compared(self) -> list[Target]:
        """The target of --against, if there is one."""
        return parse_targets([] if self.against is None else [self.against], self.custom_modes)

    @property
    def options(self) -> Options:
        focus = tuple(dict.fromkeys(op for meaning in self._focus for op in meaning.portable))
        if not self.hunt_drift:
            return Options(focus, self.dtypes, self.limits.max_ops, families=self.families)
        # Only floats drift, and gradients are not compared with the baseline's.
        dtypes = map(dtype_of, self.dtypes)
        floats = tuple(dtype for dtype in dtypes if dtype.is_float and (self.half_drift or not dtype.is_half))
        return Options(
            focus, floats or self.dtypes, self.limits.max_ops, calls=1, gradients=False, families=self.families
        )

    @property
    def drift(self) -> DriftRule:
        return DriftRule(self.drift_rtol, self.half_drift)

    @property
    def wants_drift(self) -> bool:
        return self.hunt_drift or self.half_drift or self.drift_rtol is not None

    def probes(self, framework: Framework) -> bool:
        """Coverage is measured even without feedback, since it says what was tested."""
        return self.feedback or bool(framework.installation.covered_modules)

    @property
    def grace_seconds(self) -> float:
        """How long the failures of a job may be followed up after the time is over."""
        return GATE_GRACE_SECONDS if self.gate else GRACE_SECONDS

    @property
    def time_limit(self) -> float:
        return self.seconds or (math.inf if self.graphs else DEFAULT_SECONDS)


# By the name of their field.
FLAGS = {name: one for name, field in Settings.model_fields.items() for one in field.metadata if isinstance(one, Flag)}
