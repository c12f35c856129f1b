"""A finding's blame, in words."""

from typing import Any

from corpus.export.variants import untried_variants
from corpus.store.finding import WITHHELD, Finding
from corpus.triage.bucket import Bucket, Summary
from corpus.triage.caveats import WORDS
from corpus.triage.listed import listed_bugs
from corpus.triage.titles import op_names
from corpus.triage.upstream import search_link
from fuzzer.targets.frameworks import frameworks
from oracles.investigate.records import LOST_WRITE, MISREAD, UNSEEN_CHANGE, Blame
from oracles.verdicts import REPORTED

_STALENESS = {
    UNSEEN_CHANGE: "A change went unseen: the program is right if it is compiled afresh for each call.",
    LOST_WRITE: "A write was lost or altered: a call leaves an object in another state than the uncompiled call does.",
    MISREAD: "An object was misread: the objects are left right, and compiling afresh does not explain the result.",
}


def marked_title(finding: Finding | Summary, bucket: Bucket | None = None) -> str:
    """Gives the title with its remarks. With the bucket, those include what misfuse knows of its bug."""
    is_upstream = bool(bucket and bucket.upstream)
    title = f"PLANTED {finding.title}" if finding.planted else finding.title
    states = {"flaky": finding.is_flaky, "not fully shrunk": not finding.minimal, "already reported": is_upstream}
    remarks = [f"known: {bucket.known}"] if bucket and bucket.known else []
    remarks += [] if finding.ops else ["the function only returns its inputs or constants"]
    remarks += [remark for remark, holds in states.items() if holds]
    remarks += [WORDS[name][0] for name in finding.caveats.split() if name in WORDS]
    if bucket and bucket.similar:
        remarks.append(f"may be a duplicate of {' or '.join(bucket.similar[:2])}")
    return f"{title} ({', '.join(remarks)})" if remarks else title


def known_sentences(bucket: Bucket, finding: Finding) -> list[str]:
    """Says which known bug a bucket is or looks like, and which buckets may be its duplicates."""
    sentences = []
    if bug := listed_bugs().get(bucket.id):
        releases = f"{bug.framework} {' and '.join(bug.releases)}"
        if bucket.known:
            sentences.append(f"This is a known bug of {releases}: {bug.name}. {bug.cause}".rstrip())
        else:
            sentences.append(
                f"It looks like a known bug of {releases}: {bug.name}. But it was found on another release, build"
                " or device, where it may be a regression."
            )
    for other in filter(None, map(listed_bugs().get, finding.blame.ruled_out)):
        sentences.append(f"It looks like a known bug, but what fixes that bug does not fix this one: {other.name}.")
    if bucket.similar:
        sentences.append(f"It may have the same cause as {', '.join(bucket.similar)}.")
    return sentences


def blame_sentences(finding: Finding) -> list[str]:
    blame = finding.blame
    on_cpu = [f"On the CPU it is {blame.on_cpu}."] if blame.on_cpu else []
    parts = (withheld(finding), interpreted(finding), own_build(finding), _cause(finding), _names(finding), on_cpu)
    return ["\n".join(part) for part in (_untried(finding), *parts) if part] + _nodes(blame)


def _untried(finding: Finding) -> list[str]:
    framework = frameworks().get(finding.framework)
    if not (modes := untried_variants(finding, framework) if framework else []):
        return []
    return [f"It was not tried in {', '.join(mode.name for mode in modes)}. `misfuse replay {finding.id}` tries those."]


def interpreted(finding: Finding) -> list[str]:
    """A remark, if its kernels did not run on the hardware that they are for."""
    mode = framework.mode_named(finding.mode) if (framework := frameworks().get(finding.framework)) else None
    if not (mode and mode.execution.interprets):
        return []
    on_gpu = "This GPU does not show it." if finding.device == "cuda" else "No GPU has confirmed it."
    return [f"Its kernels were compiled for sm_90, and interpreted on a CPU. {on_gpu}"]


def withheld(finding: Finding) -> list[str]:
    """A remark, if the graph has stand-ins for the values that it needs."""
    if finding.origin != WITHHELD:
        return []
    return [
        "It failed only on its user's own weights or inputs, which are private. The graph has random values in their"
        " place and may not fail on those, and N stands for each number in its messages."
    ]


def own_build(finding: Finding) -> list[str]:
    if finding.blame.passes_on:
        return [f"It was found on {finding.target}, and passes on {finding.blame.passes_on}."]
    return [f"It was found on {finding.target}. Whether a stock release has it is not known."] if finding.build else []


def caveat_sentences(finding: Finding) -> list[str]:
    return [WORDS[name][1] for name in finding.caveats.split() if name in WORDS]


def tracker_search(finding: Finding) -> str:
    """A link that looks for this bug in its framework's tracker, by its ops and the start of its error."""
    if (framework := frameworks().get(finding.framework)) is None:
        return ""
    names = [name for name in op_names(finding) if "." in name or name.istitle()]  # ONNX's ops have no module
    # An ATen op's name ends in its overload, as torch.ops.aten.softmax.int does.
    ops = [name.split(".")[3 if name.startswith("torch.ops.") else -1] for name in names][:2]
    words = [word for word in finding.signature.split() if word.isalpha() and len(word) > 1][:6]
    return search_link(framework.issue_form.url, words or [finding.mode.partition("_")[0], *ops])


def node_table(blame: Blame) -> tuple[list[str], list[list[str]]]:
    rows = [[row["statement"], _number(row["error"]), _number(row["bound"]), _state(row)] for row in blame.nodes]
    return ["node", "error", "bound", ""], rows


def _cause(finding: Finding) -> list[str]:
    blame = finding.blame
    if finding.in_baseline:
        everywhere = len(finding.verdicts) > 1 and all(verdict in REPORTED for verdict in finding.verdicts.values())
        who = "Every mode disagrees with the reference" if everywhere else "The baseline itself is wrong"
        others = ", ".join(f"{name} gives {verdict}" for name, verdict in blame.other_frameworks.items())
        return [f"{who}, so no optimisation is to blame.", f"Other frameworks: {others or 'none was asked'}."]
    lines = [_STALENESS[blame.staleness]] if blame.staleness in _STALENESS else []
    if blame.switch:
        lines.append(f"The failure goes away without {blame.switch}.")
    elif blame.switches_tried:
        lines.append(f"Turning off any one of these does not help: {', '.join(blame.switches_tried)}.")
    lines += [f"The failure goes away if just the {part} is turned off." for part in blame.parts]
    if blame.switches_broken:
        lines.append(f"These could not be turned off in this version: {', '.join(blame.switches_broken)}.")
    return lines


def _names(finding: Finding) -> list[str]:
    verdict = finding.blame.under_other_names
    if finding.verdict == "name-dependent":
        return ["It shows only under other variable names and another hash seed, which `replay --vary-names` tries."]
    if verdict and verdict != finding.verdict:
        return [f"It depends on names: under other variable names and another hash seed, the verdict is {verdict}."]
    return ["It also fails with other variable names and another hash seed."] if verdict else []


def _nodes(blame: Blame) -> list[str]:
    if not blame.nodes:
        return []
    lines = [f"First wrong value: {blame.first_node}"] if blame.first_node else []
    if blame.survives_exposure is None:
        return [
            "The first wrong value is not known, since the graph does not run if it also returns its intermediates."
        ]
    if not blame.survives_exposure:
        lines.append(
            "The failure goes away if the graph also returns its intermediates,"
            " so it needs these ops to be fused or rewritten together."
        )
    return lines


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"


def _state(row: dict[str, Any]) -> str:
    if not row["inside"]:
        return "OUTSIDE"
    return "inside, but not the baseline's bits" if row["differs"] else "inside"
