"""A finding as the few lines that a person would write. An export has one only once it has been seen to fail."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from corpus.export.evidence import Evidence, values_of
from corpus.export.snippet.draft import SnippetWriter
from corpus.export.snippet.objects import object_snippet
from corpus.store.finding import Finding
from corpus.store.private_text import without_paths, without_source_lines
from fuzzer.errors import InputError
from fuzzer.graph.types import Array
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.source import used_definitions
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.fork_server import environment_for
from fuzzer.targets.run.signature import signature

MOST_LINES, MOST_CHARACTERS = 40, 6000
_SECONDS = 300
_TRIAL = Path(__file__).parent / "runtime" / "trial.py"
_OUTPUT_CHARACTERS = 1500
_TOO_LONG = "its values or its set-up take too many lines"
# An error's later words may hold the names of variables, and a snippet has fewer of those.
_SAME_WORDS = 8
_NEEDS_MORE = {
    "hang": "a hang needs a time limit",
    "nondeterministic": "it takes many runs to show",
    "name-dependent": "it depends on the names of variables, and on their hashes",
}


class NoSnippet(InputError):
    """Its message says why, and completes "There is no snippet, since"."""


@dataclass(frozen=True)
class Snippet:
    text: str
    output: str  # what it printed as it failed
    is_plain: bool  # whether it does without the settings of misfuse's runners


def check_can_be_short(finding: Finding, framework: Framework, mode: Mode) -> None:
    if framework.idiom is None:
        raise NoSnippet(f"misfuse writes none for {framework.about}")
    if mode.execution.interprets:
        raise NoSnippet("it needs the code that interprets its kernels")
    if reason := _NEEDS_MORE.get(finding.verdict):
        raise NoSnippet(reason)
    if len(finding.parsed.ops) > MOST_LINES:
        raise NoSnippet(f"it has {len(finding.parsed.ops)} ops")


def snippet_of(finding: Finding, framework: Framework, mode: Mode, python: str) -> Snippet:
    """Raises NoSnippet."""
    reason = _TOO_LONG
    for text, is_plain in _drafts(finding, framework, mode):
        if (output := _output_if_it_fails(text, finding, framework, python)) is not None:
            return Snippet(text, _shared(output, finding, framework), is_plain)
        reason = "the short form does not fail here"
    raise NoSnippet(reason)


def untried_snippet(finding: Finding, framework: Framework, mode: Mode) -> str:
    """Gives the text that `snippet_of` would try first, and runs nothing. Raises NoSnippet."""
    for text, _ in _drafts(finding, framework, mode):
        return text
    raise NoSnippet(_TOO_LONG)


def _drafts(finding: Finding, framework: Framework, mode: Mode) -> Iterator[tuple[str, bool]]:
    """Yields each text that is short enough, and whether it is plain. The simplest comes first."""
    check_can_be_short(finding, framework, mode)
    for has_eager, is_plain in product(_with_eager_or_not(finding, mode), (True, False)):
        try:
            text = _drafted(finding, framework, mode, is_plain=is_plain, has_eager=has_eager)
        except (Unsupported, LookupError, StopIteration):
            raise NoSnippet("its stored fields do not fit its graph") from None
        if text.count("\n") <= MOST_LINES and len(text) <= MOST_CHARACTERS:
            yield text, is_plain


def _drafted(finding: Finding, framework: Framework, mode: Mode, *, is_plain: bool, has_eager: bool) -> str:
    assert framework.idiom is not None
    if finding.parsed.objects:
        return object_snippet(finding, framework, framework.idiom, mode, is_plain=is_plain)
    return SnippetWriter(finding, framework, framework.idiom, mode, is_plain=is_plain, has_eager=has_eager).text()


def _shared(output: str, finding: Finding, framework: Framework) -> str:
    return without_paths(without_source_lines(output) if finding.build else output, framework.module)


def _with_eager_or_not(finding: Finding, mode: Mode) -> list[bool]:
    if finding.in_baseline:
        return [False]
    # A mode's environment variables may reach eager too, which then cannot stand beside it.
    return [True, False] if mode.environment else [True]


def _output_if_it_fails(text: str, finding: Finding, framework: Framework, python: str) -> str | None:
    """Runs the snippet in a bare process. Gives what it printed, if it fails in the finding's own way."""
    evidence = values_of(finding)
    with tempfile.TemporaryDirectory() as name:
        folder, ending = Path(name), Path(name, "ending.json")
        (folder / "snippet.py").write_text(text, encoding="utf-8")
        if evidence:
            helpers = [framework.imports, *used_definitions(framework.helpers, "to_numpy")]
            (folder / "helpers.py").write_text("\n\n".join(helpers), encoding="utf-8")
        variables = environment_for({"CUDA_VISIBLE_DEVICES": ""} if finding.device == "cpu" else {})
        try:
            done = subprocess.run(
                [python, "-u", _TRIAL, folder], capture_output=True, cwd=folder, env=variables, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return None
        printed = done.stdout.decode(errors="replace")[:_OUTPUT_CHARACTERS]
        if finding.verdict == "crash":
            return printed if done.returncode < 0 and (finding.in_baseline or "eager:" in printed) else None
        found = json.loads(ending.read_bytes()) if ending.exists() else None
        values = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    if not (found and found["line"] == text.count("\n") and _is_its_error(finding, found["error"], found["traceback"])):
        return None
    if evidence and not _shows_its_wrong_value(evidence, values):
        return None
    return printed + found["error"].strip()[:_OUTPUT_CHARACTERS]


def _shows_its_wrong_value(evidence: Evidence, values: Mapping[str, Array]) -> bool:
    """Whether the assertion failed on a value that is wrong, and not on two right ones that are rounded otherwise."""
    if evidence.finding.verdict == "drift" or evidence.bounds.has_gaps:
        return True  # their values lie within the bounds
    actual, shape = values.get("compiled", values.get("actual")), evidence.actual.shape
    if actual is None or actual.shape not in (shape, ()):
        return False
    if actual.shape != shape:  # the snippet looks at the reported element alone
        return bool(evidence.bounds.excludes(actual)[evidence.place.index])
    is_eager_wrong = "eager" in values and evidence.bounds.excludes(values["eager"])
    return bool((evidence.bounds.excludes(actual) & np.logical_not(is_eager_wrong)).any())


def _is_its_error(finding: Finding, message: str, traceback: str) -> bool:
    if finding.verdict != "error":
        return message.startswith("AssertionError")
    return signature(message, traceback).split()[:_SAME_WORDS] == finding.signature.split()[:_SAME_WORDS]
