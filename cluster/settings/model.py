"""What a campaign was asked to do."""

import json
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from cluster.settings.focus import Named, named
from corpus.triage.known_issues import KnownIssue
from fuzzer.errors import InputError, suggest
from fuzzer.graph.types import DTYPES, dtype_of
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.target import DEVICES, Target, check_build_names, parse_targets
from mutators.generate.draft import Options
from mutators.generate.generator import check_options, graph_at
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
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FLAGS = {"seconds": "time", "shrink_seconds": "shrink_time"}
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$")]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModeSettings(_Strict):
    framework: str
    base: str
    options: dict[str, JsonValue] = {}
    environment: dict[Name, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}


class Limits(_Strict):
    max_ops: int = Field(default=Options.max_ops, ge=1, le=100)
    memory_gib: float = Field(default=4, ge=0.25)
    worker_memory_gib: float = Field(default=4, ge=0.25)
    shrink_seconds: float = Field(default=SHRINK_SECONDS, gt=0)


class Settings(_Strict):
    seed: int
    targets: tuple[str, ...] = ()  # empty for every framework that works
    left_out: tuple[str, ...] = Field((), exclude=True)  # of those, the ones that were found not to
    against: str | None = None
    known: tuple[KnownIssue, ...] = ()
    builds: dict[str, str] = {}
    modes: dict[Name, ModeSettings] = {}
    device: str = "auto"
    address: str | None = None
    ray: bool = True
    seconds: float | None = Field(None, gt=0)
    graphs: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=1, le=100_000)
    workers_per_gpu: int = Field(4, ge=1, le=64)
    pack: int | None = Field(None, ge=1, le=MAX_PACK)
    focus: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = Field(DTYPES, min_length=1)
    limits: Limits = Limits()
    catalogue: Literal["portable", "native", "all"] | None = None
    minimize: bool = True
    feedback: bool = True
    screening: bool = True
    drift_rtol: float | None = Field(None, ge=0)
    half_drift: bool = False
    hunt_drift: bool = False
    diff: tuple[Hunk, ...] = ()
    stop_at_first: bool = False
    gate: Literal["new", "any"] | None = None  # from --fail-on-new or --fail-on-any

    @staticmethod
    def checked(**values: Any) -> "Settings":
        settings = Settings.parsed(values)
        if settings.device not in DEVICES:
            raise InputError(f"unknown device {settings.device!r}{suggest(settings.device, DEVICES)}")
        if settings.address and not settings.ray:
            raise InputError("--no-ray runs on this machine alone, so it cannot go with --address")
        for mode in settings.custom_modes:
            with_custom_modes(mode.framework, settings.custom_modes)
        check_build_names([*settings.wanted, *settings.compared], settings.builds)
        if settings.compared and settings.compared == settings.wanted:
            raise InputError("--against names the same target as -t, so nothing could be found")
        settings._check_catalogue()
        check_options(settings.options)
        graph_at(settings.seed, 0, settings.options)  # refuses ops and dtypes that no graph can combine
        return settings

    def _check_catalogue(self) -> None:
        for name, meaning in zip(self.focus, self._focus, strict=True):
            if not (meaning.portable if self.catalogue == "portable" else meaning.native or self.catalogue != "native"):
                raise InputError(f"--focus {name} is no {self.catalogue} op, so it cannot go with that --catalogue")
        if self.hunt_drift and self._is_native_only:
            raise InputError("--hunt-drift works on portable ops alone")
        for target in self.wanted if self._is_native_only else ():
            if not self.native_share(target.framework):
                lacking = f"none of the calls {', '.join(self.focus)}" if self.focus else "no native calls"
                raise InputError(f"{target.label} has {lacking}; leave it out, or ask for portable ops too")

    @property
    def _focus(self) -> list[Named]:
        return list(map(named, self.focus))

    @property
    def _is_native_only(self) -> bool:
        return self.catalogue == "native" or bool(self.focus and not any(meaning.portable for meaning in self._focus))

    def native_focus(self, framework: Framework) -> tuple[str, ...]:
        return tuple(meaning.native for meaning in self._focus if meaning.framework == framework.name)

    def native_share(self, framework: Framework) -> float:
        """Of this framework's new graphs, those that start from its own catalogue."""
        if framework.native is None or self.catalogue == "portable" or self.hunt_drift:
            return 0
        if self.focus and not self.native_focus(framework):
            return 0
        if self._is_native_only:
            return 1
        # Unless more is asked for, a number of graphs means the same graphs for every target.
        return 0 if self.graphs and not (self.catalogue or self.focus or self.diff) else NATIVE_SHARE

    @staticmethod
    def parsed(values: Mapping[str, Any], file: str = "") -> "Settings":
        """Checks each value by itself. A problem is named by its key in `file`, or else by its flag."""
        try:
            return Settings(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(_FLAGS.get(str(part), str(part)) for part in problem["loc"])
            where = f"{file}: {key}" if file else f"--{key.replace('_', '-')}"
            raise InputError(f"{where}: {problem['msg'][0].lower()}{problem['msg'][1:]}") from None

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
            return Options(focus, self.dtypes, self.limits.max_ops)
        # Only floats drift, and gradients are not compared with the baseline's.
        dtypes = map(dtype_of, self.dtypes)
        floats = tuple(dtype for dtype in dtypes if dtype.is_float and (self.half_drift or not dtype.is_half))
        return Options(focus, floats or self.dtypes, self.limits.max_ops, calls=1, gradients=False)

    @property
    def drift(self) -> DriftRule:
        return DriftRule(self.drift_rtol, self.half_drift)

    def probes(self, framework: Framework) -> bool:
        """Coverage is measured even without feedback, since it says what was tested."""
        return self.feedback or bool(framework.covered_modules)

    @property
    def grace_seconds(self) -> float:
        """How long the failures of a block may be followed up after the time is over."""
        return GATE_GRACE_SECONDS if self.gate else GRACE_SECONDS

    @property
    def time_limit(self) -> float:
        return self.seconds or (math.inf if self.graphs else DEFAULT_SECONDS)


def parse_duration(text: str, name: str = "--time") -> float:
    """Seconds, from "90", "90s", "10 min" or "1h 30m"."""
    number, unit = r"\d{1,9}(?:\.\d{1,9})?", r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
    text = text.strip().lower()
    if not re.fullmatch(rf"{number}|({number} ?({unit}) ?)+", text, re.ASCII):
        raise InputError(f"{name} takes a duration such as 90s, 10m or 1h30m, not {text!r}")
    return sum(float(count) * _UNITS[unit or "s"] for count, unit in re.findall(rf"({number}) ?([smhd]?)", text))
