"""pip's index settings, for uv and for `pip index`. uv reads none of them, and a mirror may be the only source.

An index's address may hold a password, and every user of a machine can read a command line. So addresses travel in
the environment, and are cleaned out of whatever these programs print.
"""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

_CREDENTIALS = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s)`'\"]+")
_INDEX_SETTINGS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert", "proxy")


def pip_settings() -> dict[str, str]:
    """As `pip install` would have them. pip itself reports a broken file, and there are none without a pip."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.findall(r"^(global|install|:env:)\.([\w-]+)=(.*)$", lines, re.MULTILINE)
    ranked = sorted(found, key=lambda one: ("global", "install", ":env:").index(one[0]))
    settings = {name: ast.literal_eval(value) for _, name, value in ranked}
    # uv will heed its own variables too, so `pip index` must hear of them.
    own = {
        "index-url": os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL", ""),
        "extra-index-url": " ".join(os.environ.get(name, "") for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL")),
        "find-links": os.environ.get("UV_FIND_LINKS", "").replace(",", " "),
    }
    for name, value in own.items():
        addresses = [re.sub(r"^[\w.-]+=", "", address) for address in value.split()]  # uv lets an index have a name
        if addresses and not (name == "index-url" and settings.get(name)):
            settings[name] = " ".join([*settings.get(name, "").split(), *addresses])
    return settings


def uv_flags(settings: dict[str, str]) -> list[str]:
    # pip takes the best version over all indexes; uv would stop at the first index that has the name.
    flags = ["--index-strategy", "unsafe-best-match"]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        flags.append("--no-index")
    return flags


def uv_environment(settings: dict[str, str]) -> dict[str, str]:
    certificates = {"SSL_CERT_FILE": settings["cert"]} if settings.get("cert") else {}
    proxy = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), settings["proxy"]) if settings.get("proxy") else {}
    indexes = {
        "UV_INDEX_URL": settings.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": " ".join(_addresses(settings, "extra-index-url")),
        "UV_FIND_LINKS": ",".join(_addresses(settings, "find-links")),
        "UV_INSECURE_HOST": " ".join(settings.get("trusted-host", "").split()),
    }
    indexes["UV_NO_WRAP"] = "1"  # an address that is broken over two lines could not be cleaned
    environment = {**certificates, **proxy, **os.environ, **{name: value for name, value in indexes.items() if value}}
    if settings.get("index-url"):
        environment.pop("UV_DEFAULT_INDEX", None)  # it would outrank the index that `pip index` is given
    return environment


def pip_environment(settings: dict[str, str]) -> dict[str, str]:
    """For `pip index`, which by itself ignores the section [install] of pip's files."""
    named = {f"PIP_{name.upper().replace('-', '_')}": settings[name] for name in _INDEX_SETTINGS if name in settings}
    return {**os.environ, **named}


def without_passwords(text: str) -> str:
    """Takes the user, the password and the query out of every address in the text. Each may be a token."""
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text))


def _addresses(settings: dict[str, str], name: str) -> list[str]:
    """pip passes over a local folder that is missing, and uv fails."""
    values = settings.get(name, "").split()
    return [one for one in values if not one.startswith(("/", "file://")) or Path(one.removeprefix("file://")).exists()]
