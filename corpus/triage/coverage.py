"""What a corpus's campaigns have tested, added up for each target."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from corpus.store.tested import NEVER_RAN, RAN, UNSEEN, Rows, Tested
from fuzzer.targets.frameworks import frameworks
from oracles.verdicts import FINDINGS, RESULT_OF, Result

NOT_RUN, CLEAN, FAILED, SCREENED = "not run", "ran clean", "failed", "screened"
_MOST_LINES_LISTED = 40


@dataclass
class Coverage:
    """Of one version of a target. Those of two versions cannot be added, since their lines differ."""

    target: str
    framework: str
    version: str
    campaigns: list[str] = field(default_factory=list)
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by mode
    checked: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by op and dtype
    inconclusive: Counter[str] = field(default_factory=Counter)  # by "op:dtype"
    unsupported: Counter[str] = field(default_factory=Counter)
    ran: dict[str, set[int]] = field(default_factory=dict)  # by file
    statements: dict[str, list[int]] = field(default_factory=dict)
    changes: Rows = field(default_factory=list)  # those of the last campaign
    history: Rows = field(default_factory=list)  # likewise

    def add(self, run: Tested) -> None:
        is_resumed = run.campaign in self.campaigns[-1:]
        self.campaigns += [] if run.campaign in self.campaigns else [run.campaign]
        for mode in run.modes:
            self.verdicts[mode].update()
        for row in run.verdicts:
            self.verdicts[row["mode"]][row["verdict"]] += row["count"]
        for row in run.ops:
            self.checked[row["op"]] += Counter({row["dtype"]: row["checked"]})
            self.inconclusive += Counter({f"{row['op']}:{row['dtype']}": row["inconclusive"]})
        self.unsupported.update({row["what"]: row["count"] for row in run.unsupported})
        for row in run.files:
            self._add_file(row["file"], row["ran"], row["statements"])
        earlier = {(row["file"], row["line"]) for row in self.changes if is_resumed and row["state"] == RAN}
        self.changes = [row | {"state": RAN} if (row["file"], row["line"]) in earlier else row for row in run.changes]
        self.history = run.history or self.history

    def _add_file(self, file: str, ran: list[int], statements: list[int]) -> None:
        """A file that was edited between two campaigns starts afresh."""
        earlier = self.ran[file] if self.statements.get(file) == statements else set()
        self.ran[file], self.statements[file] = earlier | set(ran), statements

    def graphs_checked(self, mode: str) -> int:
        counts = self.verdicts.get(mode, {}).items()
        return sum(count for verdict, count in counts if RESULT_OF.get(verdict) in (Result.PASSED, Result.FAILED))

    def state_of(self, mode: str) -> str:
        if any(verdict in FINDINGS for verdict in self.verdicts.get(mode, ())):
            return FAILED
        if not self.graphs_checked(mode):
            return NOT_RUN
        # What a screen gets wrong is counted in the mode that it screens for, so it would always seem clean.
        found = framework.mode_named(mode) if (framework := frameworks().get(self.framework)) else None
        return SCREENED if found and found.screening.screens_for else CLEAN

    def lines_in(self, file: str) -> tuple[int, int]:
        """Counts the statements of a file that ran, and all of them. Both are 0 if no runner loaded the file."""
        return len(self.ran.get(file, ())), len(self.statements.get(file, ()))

    def own_files(self) -> dict[str, tuple[str, ...]]:
        """Gives the compiler's files that each of the campaigns' modes exists for, if lines were counted at all."""
        framework = frameworks().get(self.framework)
        if framework is None or not self.statements:
            return {}
        modes = [mode for mode in framework.modes if mode.name in self.verdicts]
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
            "modes": {mode: self.state_of(mode) for mode in self.verdicts},
            "ops": {op: counts for op, counts in self.checked.items() if counts},
            **{name: getattr(self, name) for name in ("inconclusive", "unsupported", "changes")},
            "exists_for": {
                mode: {file: self.lines_in(file) for file in files} for mode, files in self.own_files().items()
            },
            "lines": self.lines[0],
            "statements": self.lines[1],
            "files": {file: [len(self.ran[file]), len(lines)] for file, lines in sorted(self.statements.items())},
        }


def coverage_of(runs: Iterable[Tested]) -> list[Coverage]:
    found: dict[tuple[str, str], Coverage] = {}
    for run in runs:
        found.setdefault((run.target, run.version), Coverage(run.target, run.framework, run.version)).add(run)
    started = {target for target, version in found if version}
    return [one for one in found.values() if one.version or one.target not in started]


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
