"""What a corpus's campaigns have tested, added up for each target."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from corpus.store.tested import NEVER_RAN, RAN, UNSEEN, Rows, Tested
from corpus.triage.graph_counts import Graphs, graphs_of, judged, screens_of
from fuzzer.targets.frameworks import frameworks
from mutators.generate.grow import OP_WEIGHTS
from oracles.verdicts import FINDINGS, RESULT_OF, Result

NOT_RUN, CLEAN, FAILED, DRIFTED, SCREENED = "not run", "ran clean", "failed", "drifted", "screened"
_MOST_LINES_LISTED = 40


@dataclass
class Coverage:
    """Of one version of a target. Those of two versions cannot be added, since their lines differ."""

    target: str
    framework: str
    version: str
    campaigns: list[str] = field(default_factory=list)
    seconds: float = 0  # of those campaigns, which they may have shared with other targets
    graphs: Graphs = field(default_factory=Graphs)
    checked_graphs: int = 0  # those that passed or failed, as a gate counts them
    buckets: dict[str, list[str]] = field(default_factory=dict)  # by mode, the ids of those that fail in it
    drift_buckets: dict[str, list[str]] = field(default_factory=dict)  # likewise
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by mode
    checked: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by op and dtype
    inconclusive: Counter[str] = field(default_factory=Counter)  # by "op:dtype"
    unsupported: Counter[str] = field(default_factory=Counter)
    campaigns_with_lines: list[str] = field(default_factory=list)  # those that `ran` is from
    folded_lines: int = 0  # the most that ran in a run whose lines have been folded away
    ran: dict[str, set[int]] = field(default_factory=dict)  # by file
    statements: dict[str, list[int]] = field(default_factory=dict)
    changes: Rows = field(default_factory=list)  # those of the last campaign
    history: Rows = field(default_factory=list)  # likewise

    def add_counts(self, run: Tested) -> None:
        self.campaigns += [] if run.campaign in reversed(self.campaigns) else [run.campaign]
        self.seconds += run.history[-1]["seconds"] if run.history else 0
        self.graphs += graphs_of(run)
        self.checked_graphs += run.checked
        for mode in run.modes:
            self.verdicts.setdefault(mode, Counter())
        for row in run.verdicts:
            self.verdicts[row["mode"]][row["verdict"]] += row["count"]
        for row in run.unsupported:
            self.unsupported[row["what"]] += row["count"]

    def add_ops(self, ops: Rows) -> None:
        for row in ops:
            counts = self.checked[row["op"]]
            if row["checked"]:
                counts[row["dtype"]] += row["checked"]
            if row["inconclusive"]:
                self.inconclusive[f"{row['op']}:{row['dtype']}"] += row["inconclusive"]

    def add_lines(self, run: Tested) -> None:
        """Takes a run's lines, the lines of its patch, and its history. Runs must come the oldest first."""
        is_resumed = run.campaign in self.campaigns_with_lines[-1:]
        self.history = run.history or self.history
        if not run.files and run.history and run.history[-1]["lines"]:
            self.folded_lines = max(self.folded_lines, run.history[-1]["lines"])
            return
        self.campaigns_with_lines += [] if run.campaign in self.campaigns_with_lines else [run.campaign]
        for row in run.files:
            self._add_file(row["file"], row["ran"], row["statements"])
        earlier = {(row["file"], row["line"]) for row in self.changes if is_resumed and row["state"] == RAN}
        self.changes = [row | {"state": RAN} if (row["file"], row["line"]) in earlier else row for row in run.changes]

    def add_bucket(self, bucket: str, modes: Iterable[str], *, is_drift: bool) -> None:
        for mode in modes:
            self.verdicts.setdefault(mode, Counter())
            if bucket not in (its := (self.drift_buckets if is_drift else self.buckets).setdefault(mode, [])):
                its.append(bucket)

    def buckets_in(self, mode: str) -> list[str]:
        return [*self.buckets.get(mode, ()), *self.drift_buckets.get(mode, ())]

    def _add_file(self, file: str, ran: list[int], statements: list[int]) -> None:
        """A file that was edited between two campaigns starts afresh."""
        earlier = self.ran[file] if self.statements.get(file) == statements else set()
        self.ran[file], self.statements[file] = earlier | set(ran), statements

    def graphs_judged(self, mode: str) -> int:
        return judged(self.verdicts.get(mode, {}))

    def graphs_checked(self, mode: str) -> int:
        counts = self.verdicts.get(mode, {}).items()
        return sum(count for verdict, count in counts if RESULT_OF.get(verdict) in (Result.PASSED, Result.FAILED))

    def state_of(self, mode: str) -> str:
        if mode in self.buckets or any(verdict in FINDINGS for verdict in self.verdicts.get(mode, ())):
            return FAILED
        if mode in self.drift_buckets:
            return DRIFTED
        if not self.graphs_checked(mode):
            return NOT_RUN
        # What a screen gets wrong is counted in the mode that it screens for, so it would always seem clean.
        return SCREENED if mode in screens_of(self.framework) else CLEAN

    @property
    def checked_modes(self) -> list[str]:
        """The modes in which some graph passed or failed."""
        return [mode for mode in self.verdicts if self.graphs_checked(mode)]

    @property
    def unchecked_modes(self) -> list[str]:
        """The other modes, among them those of the framework that no campaign had."""
        framework, checked = frameworks().get(self.framework), self.checked_modes
        modes = [*(mode.name for mode in (framework.modes if framework else ())), *self.verdicts]
        return [mode for mode in dict.fromkeys(modes) if mode not in checked]

    @property
    def checked_ops(self) -> list[str]:
        return sorted(op for op, counts in self.checked.items() if counts)

    @property
    def unchecked_ops(self) -> list[str]:
        """The portable ops that the generator draws, and that no optimised mode was checked on."""
        return sorted(OP_WEIGHTS.keys() - self.checked_ops)

    @property
    def unsupported_ops(self) -> Counter[str]:
        """By op and dtype, or by a feature such as `grad`: the runs that the framework refused."""
        return Counter({what: count for what, count in self.unsupported.items() if what not in self.verdicts})

    @property
    def ruled_out(self) -> Counter[str]:
        """By mode, the graphs that its documentation rules out."""
        return self.unsupported - self.unsupported_ops

    @property
    def lines_ran(self) -> int:
        """How many lines ran. Unlike `lines`, this is still known once the campaign has been folded."""
        return max(self.lines[0], self.folded_lines)

    @property
    def lines_text(self) -> str:
        """Says how many lines ran, and which campaigns that covers."""
        (ran, statements), count = self.lines, len(self.campaigns_with_lines)
        if statements:
            part = f", in the last {count} of those campaigns" if count < len(self.campaigns) else ""
            return f"{ran:,} of the {statements:,} lines in the functions of its compiler's loaded modules ran{part}."
        if self.folded_lines:
            return (
                f"{self.folded_lines:,} lines of its compiler ran. The corpus lists the lines only for its latest"
                " campaigns."
            )
        return "No line coverage was taken: misfuse measures it only for compilers that are written in Python."

    def lines_in(self, file: str) -> tuple[int, int]:
        """Counts the statements of a file that ran, and all of them. Both are 0 if no runner loaded the file."""
        return len(self.ran.get(file, ())), len(self.statements.get(file, ()))

    @property
    def _only_rerun(self) -> set[str]:
        """The modes that no campaign ran a graph in, and that are listed because some bucket's graph fails there."""
        return {mode for mode, counts in self.verdicts.items() if not counts and self.buckets_in(mode)}

    def own_files(self) -> dict[str, tuple[str, ...]]:
        """Gives the compiler's files that each of the campaigns' modes exists for, if lines were counted at all."""
        framework = frameworks().get(self.framework)
        if framework is None or not self.statements:
            return {}
        modes = [mode for mode in framework.modes if mode.name in self.verdicts and mode.name not in self._only_rerun]
        return {mode.name: mode.instruments.exists_for for mode in modes if mode.instruments.exists_for}

    def lines_by_folder(self) -> dict[str, tuple[int, int]]:
        """How many ran, and how many there are."""
        ran, statements = Counter[str](), Counter[str]()
        for file, lines in sorted(self.statements.items()):
            ran[file.rpartition("/")[0]] += len(self.ran[file])
            statements[file.rpartition("/")[0]] += len(lines)
        return {folder: (ran[folder], count) for folder, count in statements.items() if ran[folder]}

    @property
    def lines(self) -> tuple[int, int]:
        return sum(map(len, self.ran.values())), sum(map(len, self.statements.values()))

    def row(self) -> dict[str, Any]:
        """What JSON gives of it."""
        return {
            **{name: getattr(self, name) for name in ("target", "framework", "version", "campaigns", "verdicts")},
            **self.graphs.row(),
            "checked": self.checked_graphs,
            "seconds": self.seconds,
            "buckets": {mode: self.buckets_in(mode) for mode in self.verdicts if self.buckets_in(mode)},
            "unchecked_modes": self.unchecked_modes,
            "unchecked_ops": self.unchecked_ops,
            "campaigns_with_lines": self.campaigns_with_lines,
            "modes": {mode: self.state_of(mode) for mode in self.verdicts},
            "ops": {op: counts for op, counts in self.checked.items() if counts},
            **{name: getattr(self, name) for name in ("inconclusive", "unsupported", "changes")},
            "exists_for": {
                mode: {file: self.lines_in(file) for file in files} for mode, files in self.own_files().items()
            },
            "lines": self.lines_ran,
            "statements": self.lines[1],
            "files": {file: [len(self.ran[file]), len(lines)] for file, lines in sorted(self.statements.items())},
        }


def coverage_of(runs: Iterable[Tested]) -> list[Coverage]:
    """Adds up whole rows that are at hand, the oldest first. For a corpus, use `Counts`, which also gives buckets."""
    found: dict[tuple[str, str], Coverage] = {}
    for run in runs:
        coverage = found.setdefault(run.build, Coverage(run.target, run.framework, run.version))
        coverage.add_counts(run)
        coverage.add_ops(run.ops)
        coverage.add_lines(run)
    return without_false_starts(list(found.values()))


def without_false_starts(coverages: Sequence[Coverage]) -> list[Coverage]:
    """A target has no version until it has started. Such a record is left out if the target has another."""
    started = {one.target for one in coverages if one.version}
    return [one for one in coverages if one.version or one.target not in started]


def lcov(coverages: Iterable[Coverage]) -> str:
    """A tracefile. Paths count from the folder that holds the framework's package, and a count is 0 or 1."""
    lines = []
    for coverage in coverages:
        # Two versions have files of the same name, and other lines in them. Their test names keep them apart.
        name = re.sub(r"\W", "_", f"{coverage.target} {coverage.version}", flags=re.ASCII)
        for file, statements in sorted(coverage.statements.items()):
            ran = coverage.ran[file]
            lines += [
                f"TN:{name}",
                f"SF:{' '.join(file.split())}",
                *(f"DA:{line},{int(line in ran)}" for line in statements),
            ]
            lines += [f"LF:{len(statements)}", f"LH:{len(ran.intersection(statements))}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)


def change_lines(changes: Sequence[dict[str, Any]]) -> Iterator[str]:
    """The lines of a patch that ran, those that never did, and those that coverage cannot see."""
    states = Counter(row["state"] for row in changes)
    yield f"{states[RAN]:,} of {len(changes):,} changed lines ran."
    for heading, rows in _grouped(changes).items():
        by_file = defaultdict(list)
        for row in rows:
            by_file[row["file"]].append(row["line"])
        yield from (
            f"  {heading}: {file}:{_ranges(lines)}" for file, lines in list(by_file.items())[:_MOST_LINES_LISTED]
        )
    never_ran = [row for row in changes if row["state"] == NEVER_RAN and row["text"]][:_MOST_LINES_LISTED]
    yield from (f"    {row['line']}: {row['text'].strip()[:100]}" for row in never_ran)


def _grouped(changes: Sequence[dict[str, Any]]) -> dict[str, Rows]:
    groups = defaultdict(list)
    for row in sorted(changes, key=lambda row: (row["state"] != RAN, row["state"] != UNSEEN)):
        groups[f"not seen, since {row['reason']}" if row["state"] == UNSEEN else row["state"]].append(row)
    return groups


def _ranges(lines: Sequence[int]) -> str:
    firsts, lasts = (sorted(set(lines) - {line + step for line in lines}) for step in (1, -1))
    return ",".join(
        str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)
    )
