"""Reads a settings file. Its keys are the fields of `Settings`, and two more that say where things are."""

from pathlib import Path
from typing import Any

from cluster.settings.flags import parse_duration
from cluster.settings.model import FLAGS, Settings
from fuzzer.errors import InputError, suggest
from fuzzer.toml import read_toml

_KEYS = sorted({*FLAGS, "time", "limits", "modes", "corpus", "from"} - {"seconds"})


def read_config(path: Path) -> dict[str, Any]:
    """Gives the fields of `Settings` that the file sets, and perhaps "corpus" and "from"."""
    values: dict[str, Any] = {}
    for written, value in read_toml(path).items():
        key = written.replace("-", "_")
        where = f"{path}: {key}"
        if key not in _KEYS:
            hint = "; write 'focus' in its place" if key == "ops" else suggest(written, _KEYS, list_up_to=30)
            raise InputError(f"{path}: unknown key {written!r}{hint}")
        if key == "time":
            values["seconds"] = parse_duration(str(value), where)
        elif key == "corpus":
            values[key] = _path(value, where)
        elif key == "from":
            values[key] = [_path(one, where) for one in _as_list(value)]
        elif key in FLAGS and FLAGS[key].type is Path:
            values[key] = FLAGS[key].read(Path(_path(value, where)))
        elif key in ("targets", "focus", "dtypes"):
            values[key] = _as_list(value)
        else:
            values[key] = value
    Settings.parsed({"seed": 0, **{name: values[name] for name in values if name not in ("corpus", "from")}}, str(path))
    return values


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _path(value: object, where: str) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise InputError(f"{where}: it should be a path")
    return value
