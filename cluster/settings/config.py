"""Campaign settings from a TOML file. These models say how a file spells them, and Settings checks their values."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from cluster.settings.model import Settings, parse_duration
from corpus.triage.known_issues import read_known_issues
from fuzzer.targets.patches.hunks import read_patch
from fuzzer.toml import TomlModel, read_toml, validated


def _check_path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("it should be a path")
    return text


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """To TOML, `cpp.simdlen = 1` is a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat


_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Path = Annotated[str, AfterValidator(_check_path)]
_Names = Annotated[list[str], _OneOrMore]
_Variable = Annotated[str, BeforeValidator(lambda value: str(int(value)) if isinstance(value, int) else value)]


class _Mode(TomlModel):
    framework: str
    base: str
    options: Annotated[dict[str, Any], AfterValidator(_flat)] = {}
    environment: dict[str, _Variable] = {}


class _Limits(TomlModel):
    max_ops: Any = None
    memory_gib: Any = None
    worker_memory_gib: Any = None
    shrink_time: Any = None


class _Spelled(TomlModel):
    targets: _Names = []
    focus: _Names = []
    ops: _Names = []
    dtypes: _Names = []
    time: Any = None
    corpus: _Path = ""
    known: _Path = ""
    diff: _Path = ""
    start_from: Annotated[list[_Path], _OneOrMore] = Field([], alias="from")
    limits: _Limits = _Limits()
    modes: dict[str, _Mode] = {}


_PLAIN_KEYS: dict[str, Any] = dict.fromkeys(
    Settings.model_fields.keys() - _Spelled.model_fields.keys() - {"seconds", "left_out", "gate"}, (Any, None)
)
_File = create_model("_File", __base__=_Spelled, **_PLAIN_KEYS)


def read_config(path: Path) -> dict[str, Any]:
    """The fields of Settings that the file gives, and perhaps "corpus" and "from"."""
    values = validated(_File, read_toml(path), str(path)).model_dump(exclude_unset=True, by_alias=True)
    if "ops" in values:
        values["focus"] = values.pop("ops")
    if "time" in values:
        values["seconds"] = parse_duration(str(values.pop("time")), f"{path}: time")
    if "shrink_time" in (limits := values.get("limits", {})):
        limits["shrink_seconds"] = parse_duration(str(limits.pop("shrink_time")), f"{path}: limits.shrink_time")
    if "known" in values:
        values["known"] = [issue.model_dump() for issue in read_known_issues(Path(values["known"]))]
    if "diff" in values:
        values["diff"] = list(map(asdict, read_patch(Path(values["diff"]))))
    Settings.parsed({"seed": 0, **{name: values[name] for name in values if name not in ("corpus", "from")}}, str(path))
    return values
