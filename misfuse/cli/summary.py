"""What a campaign says when it ends."""

from collections import Counter
from typing import Any

from cluster.journal import Journal
from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.builds import version_number
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, PASSES
from corpus.triage.counts import bugs_among
from misfuse.cli.gate import patch_lines
from misfuse.cli.listing import bucket_tables, known_table
from misfuse.cli.output import command, counted
from oracles.verdicts import ABORTED


def verdict_counts(progress: Progress) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in progress.verdicts.most_common()) or "no verdict yet"


def mode_lines(progress: Progress) -> list[str]:
    """For each target: the graphs of each optimised mode, the modes that got none, and its coverage."""
    by_target: dict[str, dict[str, int]] = {}
    for (target, mode), count in progress.runs_by_mode.items():
        by_target.setdefault(target, {})[mode] = count
    lines = []
    for target, counts in by_target.items():
        parts = [", ".join(f"{mode} {count:,}" for mode, count in counts.items() if count)]
        if idle := [mode for mode, count in counts.items() if not count]:
            parts.append(f"no graph in {', '.join(idle) if parts[0] else 'any optimised mode'}")
        if covered := progress.line_counts.get(target):
            parts.append(f"{covered:,} lines of its compiler ran")
        if entries := progress.entry_counts[target]:
            parts.append(f"{entries:,} ops from the framework's own test samples ran")
        lines.append(f"  {target}: {'; '.join(filter(None, parts))}")
    return lines


def runs_by_device(progress: Progress) -> dict[str, dict[str, int]]:
    """For each device, how many graphs each `target:mode` has passed or failed there."""
    runs: dict[str, dict[str, int]] = {}
    for (device, target, mode), count in sorted(progress.by_device.items()):
        runs.setdefault(device, {})[f"{target}:{mode}"] = count
    return runs


def _device_lines(progress: Progress) -> list[str]:
    runs = runs_by_device(progress)
    if "cuda" not in runs:
        return []
    return [
        f"Checked on {device}: {', '.join(f'{mode} {count:,}' for mode, count in counts.items())}."
        for device, counts in runs.items()
    ]


def not_checked(progress: Progress) -> list[dict[str, str]]:
    """What the campaign ran and could not vouch for, as JSON gives it."""
    verdicts = progress.verdicts
    counts = (
        (verdicts["unsupported"], "run", "unsupported by the framework"),
        (verdicts["undefined"], "run", "undefined: the graph has no one right result"),
        (verdicts["inconclusive"], "run", "inconclusive: rounding could have hidden an error of 10%"),
        (progress.partly_checked, "run", "checked in part: some output has no one right value, as after an overflow"),
        (verdicts[ABORTED], "run", "misfuse or the machine failed"),
        (progress.unconfirmed, "failure", "not seen again in a fresh process, and so not stored"),
        (progress.unsettled, "failure", "not confirmed before the time ran out, and so not stored"),
    )
    return [{"what": counted(count, noun), "why": why} for count, noun, why in counts if count]


def _not_checked_lines(progress: Progress) -> list[str]:
    lines = [f"  {one['what']}: {one['why']}" for one in not_checked(progress)]
    return ["Not checked:", *lines] if lines else []


def newer_releases(progress: Progress, settings: Settings) -> dict[str, str]:
    """Gives, for each stock target that is known to be out of date, its framework's newest release."""
    histories, newer = progress.bucket_index.histories(), {}
    for target in settings.wanted:
        account, newest = progress.accounts.get(target.label), histories.newest_release(target.name)
        version = account.version if account and not target.build else ""
        if version and version_number(newest) > version_number(version):
            newer[target.label] = newest
    return newer


def _age_lines(progress: Progress, settings: Settings) -> list[str]:
    names = {target.label: target.name for target in settings.wanted}
    return [
        f"This was {names[label]} {progress.accounts[label].version}. {newest} is newer, and may have fixed some of"
        f" its bugs; -t {names[label]}==latest takes the newest release."
        for label, newest in newer_releases(progress, settings).items()
    ]


def _retest_lines(progress: Progress) -> list[str]:
    counts = Counter(one.state for one in progress.retests)
    words = {FAILS: "failing", FIXED: "fixed", PASSES: "passing", NOT_CHECKED: "not checked"}
    results = ", ".join(f"{counts[state]:,} {word}" for state, word in words.items() if counts[state])
    lines = [f"Retested {counted(counts.total(), 'bucket')}: {results}."] if counts else []
    if fixed := [one.bucket for one in progress.retests if one.state == FIXED]:
        lines.append(f"Fixed: {', '.join(fixed)}.")
    if progress.retests_left:
        lines.append(f"{counted(progress.retests_left, 'bucket')} could not be retested, for lack of a worker.")
    return lines


def _news(progress: Progress) -> tuple[list[str], list[str]]:
    """Gives the ids of the bugs that are new, and of those that came back."""
    new = list(filter(progress.is_new, bugs_among(progress.buckets())))
    return [one.id for one in new if not progress.came_back(one)], [one.id for one in new if progress.came_back(one)]


def summary_text(progress: Progress, settings: Settings, corpus: str) -> str:
    buckets = progress.buckets()
    bugs = bugs_among(buckets)
    lines = ["Stopped early. Everything found is kept."] if progress.interrupted else []
    lines += ["Stopped at the first finding."] if progress.stopped_at_first else []
    if progress.baseline_only and not progress.graphs:
        graphs = counted(progress.baseline_only, "graph")
        lines.append(f"Tested {graphs} in {progress.seconds:.0f} s, in a baseline and in no optimised mode.")
    else:
        lines.append(f"Tested {counted(progress.graphs, 'graph')} in {progress.seconds:.0f} s.")
    if progress.baseline_only and progress.graphs:
        graphs = counted(progress.baseline_only, "more graph")
        lines.append(f"{graphs} ran only in a baseline: it failed or was unclear there, or no optimised mode takes it.")
    if progress.screened:
        lines.append(
            f"{counted(progress.screened, 'more graph')} went only through a compiler's decompositions or graph passes."
        )
    lines += mode_lines(progress) + _device_lines(progress) + patch_lines(progress, settings)
    if progress.verdicts:
        lines.append(f"Verdicts over all modes: {verdict_counts(progress)}.")
    lines += _not_checked_lines(progress)
    if lacking := progress.unsupported.most_common(4):
        lines.append(
            "Most often unsupported: " + ", ".join(f"{name} {op} ({count})" for (name, op), count in lacking) + "."
        )
    if progress.kept:
        lines.append(f"Kept {counted(progress.kept, 'graph')} that added coverage, for later campaigns to start from.")
    if progress.inherited:
        lines.append(f"Ignored {counted(progress.inherited, 'failure')} that the base, {settings.against}, has too.")
    if progress.known_issues and progress.has_base:
        lines.append(
            "Your known issues were not used: with --against, a failure is ignored only if the base has it too."
        )
    elif progress.known_issues:
        lines += ["", known_table(progress.known_hits()), ""]
    lines += progress.warnings + _age_lines(progress, settings) + _retest_lines(progress)
    lines += [
        f"misfuse or the machine failed {counted(count, 'time')}: {cause}"
        for cause, count in progress.internal_errors.most_common(5)
    ]
    new = sum(map(progress.is_new, bugs)) or "none"
    lines.append(
        f"Found {counted(len(bugs), 'bucket')} ({new} new), stored in {corpus}." if bugs else "No bugs to report."
    )
    for heading, ids in zip(("New", "Came back"), _news(progress), strict=True):
        if ids:
            lines.append(f"{heading}: {', '.join(ids)}.")
    if known := sum(bool(bug.known) for bug in bugs):
        lines.append(f"misfuse's list of known bugs has {known:,} of the {counted(len(bugs), 'bucket')}.")
    if waiting := sum(not bucket.is_shrunk for bucket in buckets):
        finish = command("shrink", corpus=corpus)
        lines.append(f"Not shrunk yet, and so perhaps duplicates: {counted(waiting, 'bucket')}. To finish: {finish}")
    if not buckets:
        return "\n".join([*lines, f"Next: `{command('coverage', corpus=corpus)}` says what was tested."])
    first = next(filter(progress.is_new, buckets), buckets[0])
    return "\n".join([*lines, "", bucket_tables(buckets), "", f"Next: {command('show', first.id, corpus=corpus)}"])


def summary_row(progress: Progress, journal: Journal) -> dict[str, Any]:
    buckets = progress.buckets()
    bugs = bugs_among(buckets)
    by_mode: dict[str, dict[str, int]] = {}
    for (target, mode, verdict), count in sorted(progress.by_mode.items()):
        by_mode.setdefault(f"{target}:{mode}", {})[verdict] = count
    new, returned = _news(progress)
    busy = sum(progress.stage_seconds.values()) or 1
    return {
        "event": "summary",
        "graphs": progress.graphs,
        "seconds": round(progress.seconds, 3),
        "buckets": len(bugs),
        "new_buckets": sum(map(progress.is_new, bugs)),
        "new": new,
        "returned": returned,
        "retested": Counter(one.state for one in progress.retests),
        "newer_releases": newer_releases(progress, journal.settings),
        "known_bugs": {bug.id: bug.known for bug in bugs if bug.known},
        "drift_buckets": len(buckets) - len(bugs),
        "baseline_only": progress.baseline_only,
        "screened": progress.screened,
        "unshrunk": sum(not bucket.is_shrunk for bucket in buckets),
        "not_run": [f"{target}:{mode}" for (target, mode), count in progress.runs_by_mode.items() if not count],
        "lines": progress.line_counts,
        "changes": {label: its.change_rows() for label, its in progress.accounts.items() if journal.settings.diff},
        "stopped_at_first": progress.stopped_at_first,
        "entries": dict(progress.entry_counts),
        "stages": {stage: round(seconds / busy, 3) for stage, seconds in sorted(progress.stage_seconds.items())},
        "ops": progress.ops,
        "kept": progress.kept,
        "campaign": journal.campaign,
        "seed": journal.settings.seed,
        "notices": progress.notices,
        "interrupted": progress.interrupted,
        "inconclusive": progress.verdicts["inconclusive"],
        "unconfirmed": progress.unconfirmed,
        "checked": {label: numbers.count for label, numbers in progress.checked.items()},
        "unchecked": not_checked(progress),
        "inherited": progress.inherited,
        "known": {issue.bucket: hits for issue, hits in progress.known_hits()},
        "troubles": sum(progress.internal_errors.values()),
        "verdicts": by_mode,
        "devices": runs_by_device(progress),
        "unsupported": {f"{name}:{op}": count for (name, op), count in progress.unsupported.most_common()},
    }
