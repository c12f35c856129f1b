"""What a campaign was asked to do."""

import math
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fuzzer.errors import InputError
from fuzzer.graph.types import DTYPES, FLOATS, HALVES
from mutators.draft import Options
from mutators.generate import check_options, graph_at
from oracles.drift import DriftRule

DEFAULT_SECONDS = 600
# A shrink that is still going when the time is up may go on for this long.
GRACE_SECONDS = 20
# A pack must stay within the limits on one graph, so that it can be stored and replayed.
MAX_PACK = 64
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FLAGS = {"seconds": "time"}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int
    seconds: float | None = Field(None, gt=0)
    graphs: int | None = Field(None, ge=1)
    workers: int | None = Field(None, ge=1, le=1024)
    pack: int | None = Field(None, ge=1, le=MAX_PACK)
    focus: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = DTYPES
    minimize: bool = True
    drift_rtol: float | None = Field(None, ge=0)
    half_drift: bool = False
    hunt_drift: bool = False

    @staticmethod
    def checked(**values: Any) -> "Settings":
        try:
            settings = Settings(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise InputError(f"--{_FLAGS.get(name, name).replace('_', '-')}: {problem['msg'].lower()}") from None
        check_options(settings.options)
        graph_at(settings.seed, 0, settings.options)  # refuses ops and dtypes that no graph can combine
        return settings

    @property
    def options(self) -> Options:
        if not self.hunt_drift:
            return Options(self.focus, self.dtypes)
        # Only floats drift, and gradients are not compared with the baseline's.
        floats = tuple(dtype for dtype in self.dtypes if dtype in FLOATS and (self.half_drift or dtype not in HALVES))
        return Options(self.focus, floats or self.dtypes, calls=1, gradients=False)

    @property
    def drift(self) -> DriftRule:
        return DriftRule(self.drift_rtol, self.half_drift)

    @property
    def time_limit(self) -> float:
        return self.seconds or (math.inf if self.graphs else DEFAULT_SECONDS)


def parse_duration(text: str) -> float:
    """Seconds, from "90", "90s", "10m" or "1h30m"."""
    number = r"\d{1,9}(?:\.\d{1,9})?"
    text = text.strip().lower()
    if not re.fullmatch(rf"{number}|({number}[smhd])+", text, re.ASCII):
        raise InputError(f"--time takes a duration such as 90s, 10m or 1h30m, not {text!r}")
    return sum(float(count) * _UNITS[unit or "s"] for count, unit in re.findall(rf"({number})([smhd]?)", text))
