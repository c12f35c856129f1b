"""The forms in which a finding leaves the corpus."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from corpus.export.bug_report import bug_report, newest_sentence
from corpus.export.disclosure import Disclosure
from corpus.export.onnx_file import onnx_bytes
from corpus.export.script import own_variables, script
from corpus.export.snippet import NoSnippet, Snippet, check_can_be_short, snippet_of
from corpus.export.text import render
from corpus.export.variants import untried_variants, with_variants_tried
from corpus.replay.bisect import try_newest
from corpus.replay.bisect_trials import Trial
from corpus.replay.plan import recorded_target
from corpus.store.bisections import Bisection
from corpus.store.finding import WITHHELD, Finding
from corpus.triage.bucket import Bucket
from corpus.triage.known_issues import entry_text
from fuzzer.errors import InputError, suggest
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import MAX_ELEMENTS
from fuzzer.log import log
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, existing_python, find_mode, install

SUFFIXES = {
    "script": ".py",
    "snippet": ".py",
    "pytest": ".py",
    "graph": ".graph",
    "markdown": ".md",
    "known": ".toml",
    "onnx": ".onnx",
}
FORMATS = tuple(SUFFIXES)


def check_format(form: str) -> None:
    if form not in FORMATS:
        raise InputError(f"unknown format {form!r}{suggest(form, FORMATS)}")


@dataclass(frozen=True)
class Exporter:
    custom: tuple[CustomMode, ...] = ()
    builds: Mapping[str, str] = field(default_factory=dict)
    checks_newest: bool = False
    disclosure: Disclosure = field(default_factory=Disclosure)
    bisections: Mapping[str, Sequence[Bisection]] = field(default_factory=dict)  # from `answers_by_bucket`

    def text(self, bucket: Bucket, finding: Finding, form: str) -> str:
        check_format(form)
        newest = self._on_newest(finding) if self.checks_newest else None
        # A report and a known issue are of use without the values that make a finding fail. A program is not.
        is_prose = form in ("markdown", "known")
        finding = self.disclosure.finding(finding) if is_prose else self.disclosure.runnable(finding)
        bucket = self.disclosure.bucket(bucket)
        match form:
            case "snippet":
                snippet = self._snippet(finding, installs=True)
                return snippet.text if snippet else self._script(finding)
            case "pytest":
                return self._test(finding)
            case "graph":
                return to_text(with_stored_values(finding.parsed, most_listed=MAX_ELEMENTS))
            case "markdown":
                framework = recorded_target(finding, {}, self.custom).framework
                answers = self.bisections.get(bucket.id, ())
                if finding.origin == WITHHELD:
                    return bug_report(bucket, finding, framework, None, "", newest, answers)
                finding = self._with_variants_tried(finding)
                whole, snippet = self._script(finding), self._snippet(finding, installs=False)
                return bug_report(bucket, finding, framework, snippet, whole, newest, answers)
            case "known":
                notes = "\n".join(mark.note for mark in bucket.marks if mark.note)
                return entry_text(finding, bucket.url, notes, bucket.other_signatures)
            case "onnx":
                raise InputError("an ONNX model is binary, so it cannot be printed; name a file for it with -o")
        return self._script(finding)

    def _script(self, finding: Finding) -> str:
        return script(finding, self.custom, with_variables=self.disclosure.variables)

    def onnx_model(self, finding: Finding) -> bytes:
        if finding.framework != "onnxruntime":
            raise InputError(
                f"only a finding of onnxruntime is an ONNX model, and {finding.id} is of another framework"
            )
        finding = self.disclosure.runnable(finding)
        with Session(self._installed(finding, "cpu")) as session:
            return onnx_bytes(finding, session)

    def _with_variants_tried(self, finding: Finding) -> Finding:
        """No framework is downloaded for this."""
        target = recorded_target(finding, self.builds, self.custom)
        is_here = target.build if finding.build else existing_python(target, finding.device)
        if is_here and untried_variants(finding, target.framework):
            with suppress(InputError):  # such as a device that this machine lacks; the report lists only what ran
                return with_variants_tried(finding, self._installed(finding, finding.device))
        return finding

    def _installed(self, finding: Finding, device: str) -> Installed:
        return install([recorded_target(finding, self.builds, self.custom)], self.builds, device)[0]

    def _snippet(self, finding: Finding, *, installs: bool) -> Snippet | None:
        """A report is worth writing without one, so no framework is downloaded for that."""
        target = recorded_target(finding, self.builds, self.custom)
        mode = find_mode(target.framework, finding.mode)
        try:
            check_can_be_short(finding, target.framework, mode)
            if own_variables(finding, self.custom) and not self.disclosure.variables:
                raise NoSnippet("it would have to hold your mode's variables, which --include variables allows")
            if finding.build and not target.build:
                raise NoSnippet(f"it cannot be run without --build {finding.build}=PYTHON")
            if not (installs or target.build or existing_python(target, finding.device)):
                raise NoSnippet(f"{target.label} is not installed here to run one; --format snippet installs it")
            return snippet_of(finding, target.framework, mode, self._installed(finding, finding.device).python)
        except InputError as error:
            log.info(f"{finding.bucket} has no snippet, since {error}. The whole script is written instead.")
            return None

    def _test(self, finding: Finding) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", f"{finding.verdict} in {finding.mode} {finding.bucket}".lower())
        # A test that shares its process with a suite may neither end that process nor set it up.
        snippet = None if finding.verdict == "crash" else self._snippet(finding, installs=False)
        if snippet is None or "os.environ" in snippet.text:
            return render("test.py.jinja", name=name, script=textwrap.indent(self._script(finding), "    "))
        heading, _, body = snippet.text.partition("\n\n")
        return f"{heading}\n\n\ndef test_{name}():\n{textwrap.indent(body, '    ')}"

    def _on_newest(self, finding: Finding) -> Trial:
        trial = try_newest(finding, self.builds, self.custom)
        sentence = newest_sentence(trial)
        log.info(f"{finding.bucket}: {sentence}" + (f" {trial.detail[:300]}" if trial.state == "skipped" else ""))
        return trial
