"""Campaign settings from a TOML file."""

import codecs
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cluster.settings import ModeSettings, Settings, parse_duration
from fuzzer.errors import InputError, suggest

MAX_CONFIG_BYTES = 2**20
_KEYS = (*(Settings.model_fields.keys() - {"seconds", "left_out"}), "time", "corpus", "ops")
_LIMITS = ("max_ops", "memory_gib", "shrink_time")
_LISTS = ("targets", "focus", "dtypes")


def read_config(path: Path) -> dict[str, Any]:
    """The fields of Settings that the file gives, and perhaps "corpus"."""
    values = _known(_toml(path), _KEYS, path, "")
    if "ops" in values:
        values["focus"] = values.pop("ops")
    values |= {name: [values[name]] for name in _LISTS if isinstance(values.get(name), str)}
    if "time" in values:
        values["seconds"] = parse_duration(str(values.pop("time")), f"{path}: time")
    if isinstance(values.get("limits"), dict):
        limits = values["limits"] = _known(values["limits"], _LIMITS, path, "limits.")
        if "shrink_time" in limits:
            limits["shrink_seconds"] = parse_duration(str(limits.pop("shrink_time")), f"{path}: limits.shrink_time")
    for name, mode in values["modes"].items() if isinstance(values.get("modes"), dict) else ():
        if isinstance(mode, dict):
            values["modes"][name] = _mode(_known(mode, ModeSettings.model_fields, path, f"modes.{name}."))
    if not isinstance(values.get("corpus", ""), str):
        raise InputError(f"{path}: corpus: it should be a path or a URI, in quotes")
    Settings.parsed({"seed": 0, **{name: value for name, value in values.items() if name != "corpus"}}, str(path))
    return values


def _toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > MAX_CONFIG_BYTES:
        raise InputError(f"{path}: it is past the limit of 1 MiB")
    try:
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8; save it as that") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not TOML: {error}") from None


def _known(table: dict[str, Any], keys: Iterable[str], path: Path, prefix: str) -> dict[str, Any]:
    """Keys may be written as flags are, with hyphens."""
    known = sorted(keys)
    for key in table:
        if key.replace("-", "_") not in known:
            raise InputError(f"{path}: unknown key {prefix + key!r}{suggest(key, known, list_up_to=30)}")
    return {key.replace("-", "_"): value for key, value in table.items()}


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
