"""pip's index settings, as uv's flags. uv reads none of them, and a mirror may be the only source there is."""

import configparser
import os
import sys
from pathlib import Path

_LISTS = ("extra-index-url", "find-links", "trusted-host")
_FLAGS = {"trusted-host": "allow-insecure-host"}


def _config_files() -> list[Path]:
    """In pip's order: a later file overrides an earlier one."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    system = [Path(folder, "pip/pip.conf") for folder in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    home = Path.home()
    user = [
        home / ".pip/pip.conf",
        Path(os.environ.get("XDG_CONFIG_HOME", home / ".config"), "pip/pip.conf"),
        home / "Library/Application Support/pip/pip.conf",
    ]
    files = [*system, Path("/etc/pip.conf"), *([] if named and Path(named).exists() else user)]
    return [*files, Path(sys.prefix, "pip.conf"), *([Path(named)] if named else [])]


def pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for path in _config_files():
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue  # pip itself reports a broken file
    sections = [section for section in ("global", "install") if parser.has_section(section)]
    pairs = [pair for section in sections for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def uv_flags(settings: dict[str, str]) -> list[str]:
    # pip takes the best version over all indexes; uv would stop at the first index that has the name.
    flags = ["--index-strategy", "unsafe-best-match"]
    if settings.get("index-url"):
        flags += ["--index-url", settings["index-url"]]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        flags.append("--no-index")
    for name in _LISTS:
        for value in settings.get(name, "").split():
            # pip passes over a local folder that is missing, and uv fails.
            if not value.startswith(("/", "file://")) or Path(value.removeprefix("file://")).exists():
                flags += [f"--{_FLAGS.get(name, name)}", value]
    return flags


def uv_environment(settings: dict[str, str]) -> dict[str, str]:
    certificates = {"SSL_CERT_FILE": settings["cert"]} if settings.get("cert") else {}
    proxy = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), settings["proxy"]) if settings.get("proxy") else {}
    return {**certificates, **proxy, **os.environ}
