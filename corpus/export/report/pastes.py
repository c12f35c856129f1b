"""What a bucket's page offers to copy: the snippet, the Markdown and the script. Nothing here runs a framework."""

from collections.abc import Sequence
from typing import NamedTuple

from corpus.export.bug_report import bug_report
from corpus.export.disclosure import Disclosure
from corpus.export.script import own_variables, script
from corpus.export.snippet import NoSnippet, untried_snippet
from corpus.replay.plan import check_mode
from corpus.store.bisections import Bisection
from corpus.store.finding import WITHHELD, Finding
from corpus.store.private_text import without_paths
from corpus.triage.bucket import Bucket
from fuzzer.errors import InputError
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.target import find_mode

MOST_SCRIPT_CHARACTERS = 30_000


class Paste(NamedTuple):
    name: str
    text: str  # empty if there is none, and then the remark says why
    remark: str
    command: str = ""  # that writes it


def pastes_of(
    bucket: Bucket,
    finding: Finding,
    answers: Sequence[Bisection],
    custom: tuple[CustomMode, ...],
    disclosure: Disclosure,
) -> list[Paste]:
    """Raises InputError if the finding's fields do not fit together."""
    check_mode(finding, custom)
    framework, export = with_custom_modes(finding.framework, custom), f"misfuse export {bucket.id}"
    if finding.origin == WITHHELD:
        report = bug_report(bucket, finding, framework, None, "", None, answers)
        return [Paste("Markdown", report, "It has no reproducer, since the values that it fails on are private.")]
    whole = script(finding, custom, with_variables=disclosure.variables)
    remark = "It holds the very program that the campaign ran, and needs only the framework and NumPy."
    if len(whole) > MOST_SCRIPT_CHARACTERS:
        whole, remark = "", f"At {len(whole):,} characters it is too long for this page. This command writes it:"
    snippet = _snippet(finding, custom, disclosure, f"{export} --format snippet")
    about_report = "This is a bug report for the framework's tracker."
    if snippet.text:
        about_report += (
            " Where the framework is installed, this command tries the snippet and puts it in place of the script:"
        )
    report = bug_report(bucket, finding, framework, None, whole, None, answers)
    return [
        snippet,
        Paste("Markdown", report, about_report, f"{export} --format markdown"),
        Paste("Script", whole, remark, export),
    ]


def _snippet(finding: Finding, custom: tuple[CustomMode, ...], disclosure: Disclosure, command: str) -> Paste:
    framework = with_custom_modes(finding.framework, custom)
    try:
        if own_variables(finding, custom) and not disclosure.variables:
            raise NoSnippet("it would have to hold your mode's variables, which --include variables allows")
        text = untried_snippet(finding, framework, find_mode(framework, finding.mode))
    except InputError as error:
        return Paste("Snippet", "", f"There is no snippet, since {without_paths(str(error))}.")
    remark = "This snippet has not been tried, and a short form does not always show the bug. This command tries it:"
    return Paste("Snippet", text, remark, command)
