"""Campaign settings from a TOML file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from cluster.settings.model import ModeSettings, Settings, parse_duration
from corpus.triage.known_issues import read_known_issues
from fuzzer.errors import InputError
from fuzzer.targets.patches.hunks import read_patch
from fuzzer.toml import read_toml, with_known_keys

_KEYS = (*(Settings.model_fields.keys() - {"seconds", "left_out"}), "time", "corpus", "from", "ops")
_LIMITS = ("max_ops", "memory_gib", "shrink_time")
_LISTS = ("targets", "focus", "dtypes", "from")
_PATHS = {"corpus": "a path or a URI", "known": "the path of a known-issues file", "diff": "the path of a patch"}


def read_config(path: Path) -> dict[str, Any]:
    """The fields of Settings that the file gives, and perhaps "corpus" and "from"."""
    values = with_known_keys(read_toml(path), _KEYS, path, "")
    if "ops" in values:
        values["focus"] = values.pop("ops")
    values |= {name: [values[name]] for name in _LISTS if isinstance(values.get(name), str)}
    if "time" in values:
        values["seconds"] = parse_duration(str(values.pop("time")), f"{path}: time")
    if isinstance(values.get("limits"), dict):
        limits = values["limits"] = with_known_keys(values["limits"], _LIMITS, path, "limits.")
        if "shrink_time" in limits:
            limits["shrink_seconds"] = parse_duration(str(limits.pop("shrink_time")), f"{path}: limits.shrink_time")
    for name, mode in values["modes"].items() if isinstance(values.get("modes"), dict) else ():
        if isinstance(mode, dict):
            values["modes"][name] = _mode(with_known_keys(mode, ModeSettings.model_fields, path, f"modes.{name}."))
    for key, what in _PATHS.items():
        if key in values and not _is_path(values[key]):
            raise InputError(f"{path}: {key}: it should be {what}, in quotes")
    if not (isinstance(given := values.get("from", []), list) and all(map(_is_path, given))):
        raise InputError(
            f"{path}: from: it should be the path of a folder of .graph files in quotes, or a list of such"
        )
    if "known" in values:
        values["known"] = [issue.model_dump() for issue in read_known_issues(Path(values["known"]))]
    if "diff" in values:
        values["diff"] = list(map(asdict, read_patch(Path(values["diff"]))))
    Settings.parsed({"seed": 0, **{name: values[name] for name in values if name not in ("corpus", "from")}}, str(path))
    return values


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def _mode(mode: dict[str, Any]) -> dict[str, Any]:
    """To TOML, `cpp.simdlen = 1` is a table in a table, and a variable's value may be a number."""
    if isinstance(mode.get("options"), dict):
        mode["options"] = _flat(mode["options"])
    if isinstance(variables := mode.get("environment"), dict):
        mode["environment"] = {name: str(int(one)) if isinstance(one, int) else one for name, one in variables.items()}
    return mode


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {prefix + key: value}
    return flat
