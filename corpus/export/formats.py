"""The forms in which a finding leaves the corpus."""

import re
import textwrap

from corpus.export.evidence import values_of
from corpus.export.script import script
from corpus.export.text import render
from corpus.store.finding import Finding
from corpus.triage.catalog import Bucket
from corpus.triage.known_issues import entry_text
from fuzzer.errors import InputError, suggest
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import MAX_ELEMENTS
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.frameworks import find_framework

FORMATS = ("script", "pytest", "graph", "markdown", "known")
# A tracker takes about 65,000 characters in all.
_LOG_CHARACTERS, _KERNEL_CHARACTERS = 6000, 12_000


def exported(bucket: Bucket, finding: Finding, form: str, custom: tuple[CustomMode, ...] = ()) -> str:
    match form:
        case "script":
            return script(finding, custom)
        case "pytest":
            name = re.sub(r"[^a-z0-9]+", "_", f"{finding.verdict} in {finding.mode} {finding.bucket}".lower())
            return render("test.py.jinja", name=name, script=textwrap.indent(script(finding, custom), "    "))
        case "graph":
            return to_text(with_stored_values(finding.parsed, most_listed=MAX_ELEMENTS))
        case "markdown":
            return _bug_report(bucket, finding, custom)
        case "known":
            return entry_text(finding, bucket.url, "\n".join(mark.note for mark in bucket.marks if mark.note))
    raise InputError(f"unknown format {form!r}{suggest(form, FORMATS)}")


def _bug_report(bucket: Bucket, finding: Finding, custom: tuple[CustomMode, ...]) -> str:
    framework = find_framework(finding.framework)
    return render(
        "bug.md.jinja",
        bucket=bucket,
        finding=finding,
        form=framework.issue_form,
        about={mode.name: mode.about for mode in framework.modes},
        script=script(finding, custom),
        evidence=values_of(finding),
        log=finding.log[-_LOG_CHARACTERS:],
        kernel=finding.blame.kernel[:_KERNEL_CHARACTERS],
    )
