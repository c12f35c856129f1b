"""What a campaign that is used as a gate says of its patch, and of how much it tested."""

from collections import Counter

from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.tested import NEVER_RAN, UNSEEN
from corpus.triage.coverage import change_lines
from misfuse.cli.output import counted

# A slip in one op's lowering shows in about one unaimed graph of a few hundred. Fewer than these say next to nothing.
LEAST_GRAPHS = 100


def patch_lines(progress: Progress, settings: Settings) -> list[str]:
    lines = []
    for label, account in progress.accounts.items() if settings.diff else ():
        first, *others = change_lines(account.change_rows()) if account.changes else ["the patch changes no code."]
        lines += [f"On {label}, {first}", *others]
    return lines


def gaps_in(progress: Progress, settings: Settings) -> list[str]:
    """Why a clean result of this campaign says too little."""
    gaps = []
    if (graphs := progress.graphs_checked) < LEAST_GRAPHS:
        gaps.append(f"it checked only {counted(graphs, 'graph')}")
    named = {(target.label, mode) for target in settings.wanted for mode in target.mode_names or ()}
    runs = progress.runs_by_mode
    gaps += [f"{label}:{mode} got no graph" for (label, mode), n in runs.items() if not n and (label, mode) in named]
    for label, account in progress.accounts.items():
        if (counts := [count for (its, _), count in runs.items() if its == label]) and not any(counts):
            gaps.append(f"no optimised mode of {label} got a graph")
        states = Counter(row["state"] for row in account.change_rows())
        if states[NEVER_RAN]:
            gaps.append(f"{counted(states[NEVER_RAN], 'changed line')} never ran on {label}")
        if account.changes and states[UNSEEN] == len(account.changes):
            gaps.append(f"coverage saw none of the changed lines on {label}")
    return gaps


def warning_of(gaps: list[str]) -> str:
    reasons = "".join(f"\n  - {gap}" for gap in gaps)
    advice = "Give it more --time, or aim it with --diff, --focus or --from."
    return f"WARNING: THIS GATE TESTED TOO LITTLE, so its passing says little:{reasons}\n{advice}"
