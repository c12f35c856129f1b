"""Takes a user's own paths, source lines and settings out of text that others will read."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from corpus.store.finding import Finding
from fuzzer.targets.frameworks import frameworks

# The settings of a campaign that say something about its user, and the option that gives each.
PRIVATE_SETTINGS = {
    "builds": "--build or --config",
    "modes": "--config",
    "address": "--address",
    "diff": "--diff",
    "known": "--known",
}
WITHHELD = "withheld"  # the key of stored settings under which the private ones are described
_SHORTEST_SECRET = 8  # a shorter value, such as 1 or avx2, stands in a log by chance
# An error's signature leaves out a path of this form. What replaces one has the same form, so the signature stays.
_PATH = re.compile(r"(?:(?<![\w./-])|(?<=\s-[IL])|(?<=file://))(?<![a-z]:(?=//))/[\w./-]{8,}")
_FRAME = re.compile(r'(File ")(/[^"\n]*)(")')
_HOST_IN_URL = re.compile(r"(?<=://)[^\s/\"']+")
# A number with three dots is a version, and no address, where a word or `==` comes right before it.
_IP_ADDRESS = re.compile(
    r"(?<![\w.])(?<!==)(\d{1,3}\.){3}\d{1,3}(?!\.?\w)|(?<![\w:])[0-9a-f]{1,4}(:[0-9a-f]{0,4}){3,7}"
    r"|(?<![\w:])[0-9a-f]{4}(:[0-9a-f]{1,4})?::[0-9a-f]{1,4}\b"
)
# A file's name with a line number, such as ir.py:120, looks like a host with a port, but has only one dot.
_HOST_OR_MAILBOX = re.compile(
    r"(?<![\w./-])([\w-]+\.){2,}[a-z]{3,}:\d{2,5}\b|(?<![\w.+-])[\w.+-]+@[\w-]+(\.[a-z][\w-]+)+"
)
_PATH_WITH_SPACES = re.compile(r"(?<![\w./:-])/[\w./-]+( [\w.-]+/[\w./-]*)+")
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_LONGEST_MESSAGE = 2000
_SYSTEM_FOLDERS = ("/.../", "/usr/include/", "/usr/lib/", "/usr/bin/", "/lib/", "/lib64/", "/bin/", "/dev/", "/proc/")
_SOURCE_LINES = (
    # Python prints the lines of a frame below it, indented further. A C++ compiler numbers those that it quotes.
    (re.compile(r'^(([ |]*)File "(?!<)[^\n]*", line \d+[^\n]*)(\n\2 +[^\n]*)+', re.MULTILINE), r"\1"),
    (re.compile(r"^([^\n]*:\d+: \w*Warning: [^\n]*)\n  [^\n]*", re.MULTILINE), r"\1"),
    (re.compile(r"\n +\d* \|[^\n]*"), ""),
)


def without_paths(text: str, package: str = "") -> str:
    """Cuts each absolute path down to its part inside `package` or another installed package, or else to its name."""

    def cut(path: str) -> str:
        if path.startswith(_SYSTEM_FOLDERS) or (path.count("/") == 1 and path != home):
            return path
        for folder, kept in (("/site-packages/", ""), ("/dist-packages/", ""), (f"/{package}/", f"{package}/")):
            if folder in path and folder != "//":
                return f"/.../{kept}{path.rpartition(folder)[2]}".ljust(9, ".")
        is_home = path.rstrip("/") == home or re.fullmatch(r"/(home|Users)/[^/]*/?", path)
        return f"/.../{'' if is_home else path.rstrip('/').rpartition('/')[2]}".ljust(9, ".")

    home = str(Path.home())
    text = _FRAME.sub(lambda frame: frame[1] + cut(frame[2]) + frame[3], text)
    if not re.fullmatch(r"[\w./-]*", home):  # the pattern of a path would end at the first space in it
        text = text.replace(home, "/home/user")
    return _PATH.sub(lambda path: cut(path[0]), text)


def without_source_lines(text: str) -> str:
    """Keeps the file, line number and function of each frame of a traceback, and drops the code that it quotes."""
    for pattern, replacement in _SOURCE_LINES:
        text = pattern.sub(replacement, text)
    return text


def shareable_text(text: str, private_words: Sequence[str] = ()) -> str:
    """Cuts paths, and leaves out source lines, network addresses, this process's secrets and the `private_words`."""
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    text = without_source_lines(text)
    for word in [*private_words, *(value for value in secrets if len(value) >= _SHORTEST_SECRET)]:
        text = text.replace(word, f"<{WITHHELD}>")
    text = _IP_ADDRESS.sub("<address>", _HOST_OR_MAILBOX.sub("<host>", _HOST_IN_URL.sub("<host>", text)))
    return without_paths(_PATH_WITH_SPACES.sub(lambda path: path[0].replace(" ", "_"), text))


def shareable_message(message: str, private_words: Sequence[str] = ()) -> str:
    """Gives a worker's message or a campaign's error as the corpus may hold it.

    A long message loses its middle, since the first line says where it happened and the last one says why.
    """
    text = shareable_text(message.strip(), private_words)
    if len(text) <= _LONGEST_MESSAGE:
        return text
    return f"{text[: _LONGEST_MESSAGE // 4]} [...] {text[-_LONGEST_MESSAGE * 3 // 4 :]}"


def private_words_in(settings: Mapping[str, Any]) -> list[str]:
    """Gives the texts in a campaign's private settings that a message might quote, the longest first."""
    words = [settings["address"] or "", *settings["builds"].values()]
    words += [value for mode in settings["modes"].values() for value in mode["environment"].values()]
    for hunk in settings["diff"]:
        words += [line.strip() for line in (*hunk["lines"], *(line for _, line in hunk["removed"]))]
    return sorted({word for word in words if len(word) >= _SHORTEST_SECRET}, key=len, reverse=True)


def without_private_text(finding: Finding) -> Finding:
    """Cuts the paths in a finding. If the framework is not a released one, its source lines are left out too."""
    package = framework.module if (framework := frameworks().get(finding.framework)) else finding.framework
    in_checkout = re.search(rf'File "(?!/\.\.\./)(?![^"]*-packages/)[^"]*/{re.escape(package)}/', finding.log)
    is_private = bool(finding.build or in_checkout or "git" in finding.framework_version)

    def shared(text: str) -> str:
        return without_paths(without_source_lines(text) if is_private else text, package)

    return replace(
        finding,
        title=without_paths(finding.title, package),
        detail=shared(finding.detail),
        log=shared(finding.log),
        flags={name: without_paths(value, package) for name, value in finding.flags.items()},
        blame=replace(finding.blame, kernel=without_paths(finding.blame.kernel, package)),
    )


def without_variables(finding: Finding, variables: Mapping[str, str]) -> Finding:
    """Keeps only the names of the environment variables that a user's own mode sets."""

    def shared(text: str) -> str:
        for name, value in variables.items():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${name}")
        return text

    flags = {name: WITHHELD if name in variables else value for name, value in finding.flags.items()}
    blame = replace(finding.blame, kernel=shared(finding.blame.kernel))
    detail, log, signature = map(shared, (finding.detail, finding.log, finding.signature))
    return replace(finding, flags=flags, blame=blame, detail=detail, log=log, signature=signature)


def split_settings(settings: str) -> tuple[str, str]:
    """Splits a campaign's settings, as JSON, into those for the corpus and the private ones.

    The second text is empty if there are none. Raises ValueError, TypeError or LookupError if the settings are damaged.
    """
    shared = dict(json.loads(settings))
    private = {name: shared.pop(name) for name in PRIVATE_SETTINGS if shared.get(name)}
    if not private:
        return settings, ""
    shared[WITHHELD] = {name: _outline_of_patch(value) if name == "diff" else {} for name, value in private.items()}
    return json.dumps(shared), json.dumps(private)


def _outline_of_patch(hunks: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        "sha256": hashlib.sha256(json.dumps(hunks).encode()).hexdigest(),
        "hunks": [
            {"file": without_paths(hunk["file"]), "start": hunk["start"], "lines": len(hunk["lines"])} for hunk in hunks
        ],
    }


def without_patch_text(changes: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Gives the `changes` of a row of `tested/` with only their files, line numbers and states."""
    return [
        {**change, "file": without_paths(change["file"]), "hunk": without_paths(change["hunk"]), "text": ""}
        for change in changes
    ]
