"""How a user writes a setting: as a flag of `run`, and as a key of a settings file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from corpus.triage.known_issues import read_known_issues
from fuzzer.errors import InputError
from fuzzer.targets.patches.hunks import read_patch

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Flag:
    """The flag of a field of `Settings`. The command line and the reader of settings files are both made from these."""

    names: str  # with a space between several
    type: Any  # of what the user types
    help: str
    metavar: str | None = None
    read: Callable[[Any], Any] = lambda typed: typed  # turns what was typed into the field's value, as plain JSON

    @property
    def parameter(self) -> str:
        """The flag's first name, as an identifier."""
        return re.split("[ /]", self.names)[0].removeprefix("--").replace("-", "_")


def setting(default: Any, *flag: Any, **limits: Any) -> Any:
    """Declares a field by its default, the fields of its `Flag`, and Pydantic's limits on its value."""
    field = Field(default, **limits)
    field.metadata.append(Flag(*flag))
    return field


def words(texts: Sequence[str] | None) -> tuple[str, ...]:
    """Gives the words of an option that is repeated, or that holds a list with commas."""
    return tuple(dict.fromkeys(word.strip() for text in texts or () for word in text.split(",")))


def read_known(path: Path) -> list[dict[str, Any]]:
    return [issue.model_dump() for issue in read_known_issues(path)]


def read_diff(path: Path) -> list[dict[str, Any]]:
    return list(map(asdict, read_patch(path)))


def parse_duration(text: str, name: str = "--time") -> float:
    """Gives the seconds in "90", "90s", "10 min" or "1h 30m"."""
    number, unit = r"\d{1,9}(?:\.\d{1,9})?", r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
    text = text.strip().lower()
    if not re.fullmatch(rf"{number}|({number} ?({unit}) ?)+", text, re.ASCII):
        raise InputError(f"{name} takes a duration such as 90s, 10m or 1h30m, not {text!r}")
    return sum(float(count) * _SECONDS_IN[unit or "s"] for count, unit in re.findall(rf"({number}) ?([smhd]?)", text))
