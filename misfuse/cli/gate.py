"""What a campaign that is used as a gate says of its patch, and whether it checked enough to pass."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.tested import RAN, UNSEEN, Tested
from corpus.triage.coverage import Coverage, change_lines, coverage_of
from fuzzer.targets.target import Target
from misfuse.cli.output import counted

# A slip in one op's lowering shows in about one unaimed graph of a few hundred. Fewer than these say next to nothing.
LEAST_GRAPHS = 100
# A mode that the user named must have had a part in those.
LEAST_IN_NAMED_MODE = 10
_MOST_HUNKS_LISTED = 10


def patch_lines(progress: Progress, settings: Settings) -> list[str]:
    lines = []
    for label, account in progress.accounts.items() if settings.diff else ():
        first, *others = change_lines(account.change_rows()) if account.changes else ["the patch changes no code."]
        lines += [f"On {label}, {first}", *others]
    return lines


def gaps_in(runs: Sequence[Tested], settings: Settings, *, is_cut_short: bool) -> list[str]:
    """Why a campaign without findings is still no pass. `runs` has every run of it, the oldest first."""
    gaps = ["it was stopped before its end; go on with --resume"] if is_cut_short else []
    coverages = coverage_of(runs)
    for target in settings.wanted:
        its_runs = [run for run in runs if run.target == target.label]
        gaps += [f"on {target.label}, {doubt}" for run in its_runs for doubt in run.doubts]
        gaps += _too_few_graphs(target, its_runs, [one for one in coverages if one.target == target.label])
    return list(dict.fromkeys([*gaps, *_hunks_that_did_not_run(coverages)]))


def _too_few_graphs(target: Target, runs: Sequence[Tested], coverages: Sequence[Coverage]) -> Iterator[str]:
    if (graphs := sum(run.checked for run in runs)) < LEAST_GRAPHS:
        yield (
            f"it checked {counted(graphs, 'graph')} on {target.label}, and needs {LEAST_GRAPHS};"
            " give it more --time or --graphs"
        )
        return
    for mode in target.mode_names:
        is_baseline = (found := target.framework.mode_named(mode)) and found is target.framework.baseline_of(found)
        graphs = sum(coverage.graphs_checked(mode) for coverage in coverages)
        if graphs < LEAST_IN_NAMED_MODE and not is_baseline:
            yield f"it checked {counted(graphs, 'graph')} in {target.label}:{mode}, and needs {LEAST_IN_NAMED_MODE}"


def _hunks_that_did_not_run(coverages: Sequence[Coverage]) -> Iterator[str]:
    """A hunk is tested once any of its lines has run, on any target."""
    changes = [row for coverage in coverages for row in coverage.changes]
    ran = {row["hunk"] for row in changes if row["state"] == RAN}
    visible = Counter(row["hunk"] for row in changes if row["state"] != UNSEEN)
    untested = {row["hunk"]: row for row in changes if row["hunk"] not in ran}
    for hunk, row in list(untested.items())[:_MOST_HUNKS_LISTED]:
        if visible[hunk]:
            yield f"no changed line of the hunk at {hunk} ran; give it more --time, or aim it with --focus or --from"
        else:
            yield f"it cannot tell whether the hunk at {hunk} ran, since {row['reason']}"
    if len(untested) > _MOST_HUNKS_LISTED:
        yield f"the same holds for {counted(len(untested) - _MOST_HUNKS_LISTED, 'more hunk')}"


def lines_that_never_ran(runs: Sequence[Tested]) -> list[str]:
    """Gives the changed lines that ran on no target, such as the body of a new branch that no graph took."""
    changes = [row for coverage in coverage_of(runs) for row in coverage.changes]
    ran = {(row["file"], row["line"]) for row in changes if row["state"] == RAN}
    lines = dict.fromkeys(f"{row['file']}:{row['line']}" for row in changes if (row["file"], row["line"]) not in ran)
    more = len(lines) - _MOST_HUNKS_LISTED
    return [*list(lines)[:_MOST_HUNKS_LISTED], *([counted(more, "more line")] if more > 0 else [])]


def warning_of(gaps: Sequence[str], *, is_gate: bool) -> str:
    reasons = "".join(f"\n  - {gap}" for gap in gaps)
    return f"This {'gate' if is_gate else 'campaign'} found nothing, but it TESTED TOO LITTLE to pass:{reasons}"
