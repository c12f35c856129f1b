"""`misfuse show` for a graph that a campaign kept because it passed."""

from collections.abc import Sequence
from dataclasses import asdict

from corpus.store.bisections import Bisection
from corpus.store.passing import Passing
from corpus.triage.bisected import answer_row, answer_text
from misfuse.cli.output import command, note, say, say_json


def show_passing(passing: Passing, answers: Sequence[Bisection], corpus: str, *, as_json: bool) -> None:
    if as_json:
        say_json({**asdict(passing), "at": passing.at.isoformat(), "bisections": list(map(answer_row, answers))})
        return
    lines = [
        f"{passing.id} passed in {passing.target}:{passing.mode} on {passing.at:%Y-%m-%d}",
        f"{passing.framework} {passing.framework_version} on {passing.device}, {passing.hardware}",
        *map(answer_text, answers),
    ]
    say("\n".join(f"# {' '.join(line.split())}" for line in lines))
    say(passing.graph.rstrip())
    note(f"\nNext: {command('replay', passing.id, corpus=corpus)}")
