"""pip's index settings, as uv's flags. uv reads none of them, and a mirror may be the only source there is."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

_LISTS = ("extra-index-url", "find-links", "trusted-host")
_FLAGS = {"trusted-host": "allow-insecure-host"}


def pip_settings() -> dict[str, str]:
    """As `pip install` would have them. pip itself reports a broken file, and there are none without a pip."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.findall(r"^(global|install|:env:)\.([\w-]+)=(.*)$", lines, re.MULTILINE)
    ranked = sorted(found, key=lambda one: ("global", "install", ":env:").index(one[0]))
    return {name: ast.literal_eval(value) for _, name, value in ranked}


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
