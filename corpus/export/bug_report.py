"""A finding as Markdown, for its framework's tracker."""

from collections.abc import Iterator, Sequence

from corpus.export.evidence import values_of
from corpus.export.explain import caveat_sentences, interpreted, tracker_search, withheld
from corpus.export.opening import mode_name, standing, what_goes_wrong
from corpus.export.snippet import Snippet
from corpus.export.text import render
from corpus.replay.bisect_trials import Trial
from corpus.store.bisections import Bisection
from corpus.store.finding import WITHHELD, Finding
from corpus.triage.bucket import Bucket
from corpus.triage.titles import SYMPTOMS
from fuzzer.targets.framework import Framework
from fuzzer.targets.target import find_mode

# GitHub takes 65,536, and the user has yet to paste in the versions.
MOST_CHARACTERS = 58_000
_LOG_CHARACTERS, _KERNEL_CHARACTERS, _NOTE_CHARACTERS = 6000, 12_000, 10_000
_ON_NEWEST = {"bad": "has it too", "good": "no longer has it", "skipped": "could not be checked for it"}


def newest_sentence(trial: Trial) -> str:
    return f"The newest release, {trial.version}, {_ON_NEWEST[trial.state]}."


def bug_report(
    bucket: Bucket,
    finding: Finding,
    framework: Framework,
    snippet: Snippet | None,
    script: str,
    newest: Trial | None,
    answers: Sequence[Bisection],
) -> str:
    """`newest` is what came of the newest release, if that was tried. The least useful parts go until it fits."""
    mode, evidence = find_mode(framework, finding.mode), values_of(finding)
    values = {
        "finding": finding,
        "form": framework.issue_form,
        "snippet": snippet,
        "standing": standing(bucket, answers, newest),
        "opening": what_goes_wrong(finding, framework, mode, evidence),
        "baseline": mode_name(framework, framework.baseline_of(mode)),
        "evidence": evidence,
        "remarks": [*withheld(finding), *interpreted(finding), *caveat_sentences(finding)],
        "ablation": _ablation(finding, framework),
        "newest": newest_sentence(newest) if newest else "",
    }
    optional = {
        "kernel": finding.blame.kernel[:_KERNEL_CHARACTERS],
        "script": "" if snippet else script,
        "graph": finding.graph if finding.origin == WITHHELD else "",
        "log": finding.log[-_LOG_CHARACTERS:],
        "notes": "\n\n".join(mark.note for mark in bucket.marks if mark.note)[:_NOTE_CHARACTERS],
    }
    for name in optional:
        advice = list(_advice(bucket, finding, framework, lacks_script=not (snippet or optional["script"])))
        if len(text := render("bug.md.jinja", **values, **optional, advice=advice)) <= MOST_CHARACTERS:
            break
        optional[name] = ""
    return text


def _ablation(finding: Finding, framework: Framework) -> list[tuple[str, str]]:
    """Only the framework's own words, so none of it comes from the corpus."""
    results = {"ok": "right", **{verdict: symptom[0].lower() + symptom[1:] for verdict, symptom in SYMPTOMS.items()}}
    modes = [
        mode
        for mode in framework.modes
        if finding.verdicts.get(mode.name) in results and not mode.screening.screens_for
    ]
    rows = [(mode_name(framework, mode), results[finding.verdicts[mode.name]]) for mode in modes]
    return rows if len(rows) > 1 else []


def _advice(bucket: Bucket, finding: Finding, framework: Framework, *, lacks_script: bool) -> Iterator[str]:
    """For the one who files it. It stands in a comment, so the corpus's text comes in only as part of a link."""
    form = framework.issue_form
    if finding.origin == WITHHELD:
        yield "This has no reproducer. If your weights and inputs may be public, export it again with --include values."
    elif lacks_script:
        yield "Attach what `misfuse export` prints for this finding."
    if finding.build:
        yield "This was found on a build of your own. File it upstream only if a stock release has it too."
    elif bucket.upstream or bucket.url:
        yield "Read the report that is named at the top before you file another."
    elif form.url:
        yield from [f"First look for an earlier report: {link}"] if (link := tracker_search(finding)) else []
        yield f"File this at {form.url}" + (f", and add the output of: {form.collect}" if form.collect else "")
        yield from filter(None, [form.rules])
