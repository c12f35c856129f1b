"""What a campaign has tested on one target, as its workers report it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cluster.numbers import GraphTally
from corpus.store.tested import NEVER_RAN, RAN, UNSEEN, Rows
from fuzzer.targets.patches.changes import ChangedLine
from mutators.sweep.plan import Outline

# A long campaign's history is thinned out, so that its row stays small.
_MOST_POINTS = 400


@dataclass
class Sweep:
    """How far a planned sweep has come, with the steps of earlier campaigns on the corpus."""

    outline: Outline
    handed_out: int
    unfinished: set[int] = field(default_factory=set)  # the first step of each job that has not run to its end

    @property
    def done(self) -> int:
        """A later campaign starts at this step."""
        return min(self.unfinished, default=self.handed_out)


@dataclass
class Account:
    version: str = ""
    tally: GraphTally = field(default_factory=GraphTally)
    op_runs: Counter[tuple[str, str, bool]] = field(default_factory=Counter)  # by op, dtype, and whether inconclusive
    lines: set[tuple[str, int]] = field(default_factory=set)  # the compiler's statements that ran
    statements: dict[str, list[int]] = field(default_factory=dict)  # by file, those that could
    changes: Sequence[ChangedLine] = ()
    history: Rows = field(default_factory=list)
    sweeps: dict[str, Sweep] = field(default_factory=dict)  # by the name of the plan

    def add_point(self, seconds: float, graphs: int) -> None:
        if len(self.history) >= _MOST_POINTS:
            self.history = self.history[::2]
        self.history.append({"seconds": seconds, "graphs": graphs, "lines": len(self.lines)})

    def op_rows(self) -> Rows:
        runs = self.op_runs
        return [
            {"op": op, "dtype": dtype, "checked": runs[op, dtype, False], "inconclusive": runs[op, dtype, True]}
            for op, dtype in sorted({key[:2] for key in runs})
        ]

    def sweep_rows(self) -> Rows:
        return [
            {"plan": name, "digest": sweep.outline.digest, "done": sweep.done, "steps": sweep.outline.steps}
            for name, sweep in self.sweeps.items()
        ]

    def file_rows(self) -> Rows:
        ran = defaultdict(list)
        for file, line in sorted(self.lines):
            ran[file].append(line)
        return [
            {"file": file, "ran": ran[file], "statements": lines} for file, lines in self.statements.items() if lines
        ]

    def change_rows(self) -> Rows:
        return list(map(self._change_row, self.changes))

    def _change_row(self, change: ChangedLine) -> dict[str, Any]:
        state = UNSEEN if change.unseen else RAN if (change.file, change.statement) in self.lines else NEVER_RAN
        return {
            "file": change.file,
            "line": change.line,
            "text": change.text,
            "state": state,
            "reason": change.unseen,
            "hunk": change.hunk,
        }
