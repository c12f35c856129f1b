"""How a bug report opens, in Markdown: whether the bug is reported or fixed already, and what goes wrong."""

from collections.abc import Iterator, Sequence

from packaging.version import InvalidVersion, Version

from corpus.export.evidence import Evidence, element
from corpus.export.text import code_span
from corpus.replay.bisect_trials import BAD, GOOD, Trial
from corpus.store.bisections import COMMITS, Bisection
from corpus.store.finding import WITHHELD, Finding
from corpus.store.marks import is_web_address
from corpus.triage.bisected import answer_text
from corpus.triage.bucket import Bucket
from corpus.triage.listed import all_listed, listed_bugs
from corpus.triage.titles import PLAIN_WORDS, difference_of, op_names
from fuzzer.graph.objects.dialect import kind_of
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.signature import telling_line

_WHAT_IT_DOES = {
    "wrong-value": "returns wrong values",
    "wrong-gradient": "gets a wrong gradient",
    "wrong-shape": "returns a result of the wrong shape",
    "wrong-dtype": "returns a result of the wrong dtype",
    "clobbered-input": "leaves wrong values in one of its inputs",
    "nonfinite": "gets a NaN or an infinity wrong",
    "nondeterministic": "returns results that vary from run to run",
    "name-dependent": "goes wrong for some names of its variables",
    "missing-error": "returns a result",
    "error": "raises an error",
    "crash": "crashes the process",
    "hang": "never returns",
    "drift": "returns noticeably different values",
}
_MOST_OPS = 4
_ERROR_CHARACTERS = 200


def mode_name(framework: Framework, mode: Mode) -> str:
    """Gives the framework's own name for a mode, or else misfuse's with what it means."""
    if name := framework.issue_form.mode_names.get(mode.name):
        return name
    return code_span(mode.name) + ("" if mode is framework.baseline_of(mode) else f" ({mode.about})")


def what_goes_wrong(finding: Finding, framework: Framework, mode: Mode, evidence: Evidence | None) -> str:
    baseline = framework.baseline_of(mode)
    release = code_span(f"{finding.framework} {finding.framework_version}")
    where = f"a custom build of {release}" if finding.build else release
    sentence = f"In {where}, {_function(finding)} {_WHAT_IT_DOES[finding.verdict]} under {mode_name(framework, mode)}"
    if finding.verdict == "missing-error":
        sentence += f", while {mode_name(framework, baseline)} raises an error"
    elif finding.verdict == "drift":
        sentence += f" than under {mode_name(framework, baseline)}"
    elif mode is not baseline and finding.verdicts.get(baseline.name) == "ok":
        sentence += f", while {mode_name(framework, baseline)} gets it right"
    return " ".join(filter(None, [f"{sentence}.", _example(finding, evidence)]))


def _function(finding: Finding) -> str:
    graph, ops = finding.parsed, op_names(finding)
    if graph.objects:
        kinds = dict.fromkeys(kind_of(graph.by_name[name]).about for name in graph.objects)
        return f"a function that uses {' and '.join(kinds)}"
    names = [name if name in PLAIN_WORDS.values() else code_span(name) for name in ops[:_MOST_OPS]]
    if not names:
        return "a function without any op"
    *others, last = names if len(ops) <= _MOST_OPS else [*names, f"{len(ops) - _MOST_OPS} more"]
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"a function that uses {listed} on {code_span(graph.ops[0].dtype)}"


def _example(finding: Finding, evidence: Evidence | None) -> str:
    if finding.verdict == "error":
        line = telling_line(finding.detail, finding.log)
        return f"The error is {code_span(line[:_ERROR_CHARACTERS] + (' ...' if line[_ERROR_CHARACTERS:] else ''))}."
    if evidence and finding.verdict != "drift" and not evidence.bounds.has_gaps:
        at = evidence.place.index
        return f"It gives {code_span(element(evidence.actual, at))} instead of {code_span(evidence.expected_at(at))}."
    if finding.origin != WITHHELD and (difference := difference_of(finding)):
        return f"It gives {' instead of '.join(map(code_span, difference.split(' instead of ')))}."
    return ""


def standing(bucket: Bucket, answers: Sequence[Bisection], newest: Trial | None) -> list[str]:
    """Gives a paragraph for each thing that someone should know before they file the report, or read on."""
    return [*_reported(bucket), *_fixed(bucket, newest), *(_bisected(bucket, answer) for answer in answers)]


def _reported(bucket: Bucket) -> Iterator[str]:
    if bucket.url:
        yield f"**Already reported:** {_link(bucket.url)}"
    if bucket.upstream and bucket.upstream != bucket.url:
        # On a release that the list does not name, the same failure may be a regression with another cause.
        yield f"**{'Already reported' if bucket.known else 'Perhaps already reported'}:** {_link(bucket.upstream)}"
    if bucket.status == "duplicate":
        yield f"**Duplicate:** it was marked as the same bug as {code_span(bucket.duplicate_of)}."
    elif bucket.status == "not-a-bug":
        yield "**Not a bug:** it was marked as one that needs no fix."


def _fixed(bucket: Bucket, newest: Trial | None) -> Iterator[str]:
    """Gives at most one paragraph, from the most direct evidence that there is."""
    if newest and newest.state == GOOD:
        yield f"**Already fixed:** the newest release, {code_span(newest.version)}, no longer has it."
    elif newest and newest.state == BAD:
        return
    elif bucket.fixed_in:
        release = code_span(f"{bucket.framework} {bucket.fixed_in}")
        yield f"**Already fixed:** a retest on {release} no longer showed it."
    elif bucket.status == "fixed":
        yield "**Already fixed:** it was marked as fixed."
    elif (bug := listed_bugs().get(bucket.id)) and bucket.known:
        # Every listed bug of a framework was tried on each release that its list names.
        tried = max(
            (one for other in all_listed() if other.framework == bug.framework for one in other.releases), key=Version
        )
        if tried not in bug.releases and not _was_found_since(bucket, tried):
            yield f"**Already fixed:** this known bug no longer shows in {code_span(f'{bug.framework} {tried}')}."


def _bisected(bucket: Bucket, answer: Bisection) -> str:
    label = "Regression"
    if answer.change == "fixed":
        is_back = answer.over != COMMITS and _was_found_since(bucket, answer.first)
        label = "Fixed once, and found again since" if is_back else "Already fixed"
    return f"**{'Bisected' if answer.assumed else label}:** {answer_text(answer, code_span)}"


def _was_found_since(bucket: Bucket, release: str) -> bool:
    """Whether the bucket was seen on this release or on a later one. A version without a number may be either."""
    versions = filter(None, [bucket.last_seen, *(one.framework_version for one in bucket.summaries)])
    try:
        return any(Version(version.partition("+")[0]) >= Version(release) for version in versions)
    except InvalidVersion:
        return True


def _link(url: str) -> str:
    return f"<{url}>" if is_web_address(url) and not set("<>`") & set(url) else code_span(url)
