"""The corpus: its tables, and what their rows mean."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corpus.store import bisections, folding, hits, marks, nights, passing, seeds, tested, workers
from corpus.store.bisections import Bisection
from corpus.store.columns import TIME, schema_of
from corpus.store.failures import failure_to, retried
from corpus.store.files import Files
from corpus.store.finding import SCHEMA, USERS, WITHHELD, Finding
from corpus.store.history import HistoryTable, Observation
from corpus.store.hits import Hits
from corpus.store.marks import Mark
from corpus.store.nights import Night
from corpus.store.passing import Passing
from corpus.store.private_files import make_private_folder, private_path
from corpus.store.private_text import split_settings, without_patch_text, without_paths
from corpus.store.private_values import telling_numbers, with_likely_origin, with_stand_ins
from corpus.store.seeds import Seed
from corpus.store.tables import Table
from corpus.store.tested import Tested
from corpus.store.tested_sums import Sums, sums_of
from corpus.store.validation import STAGES
from corpus.store.workers import WorkerStatus
from fuzzer.errors import InputError
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from mutators.generate.drawn_values import without_telling_values
from oracles.investigate.records import Blame

DEFAULT_CORPUS = "misfuse-corpus"
TABLES = (
    *("findings", "hits", "campaigns", "marks", "passing", "regroupings", "kept", "tested", "workers", "jobs"),
    *("bisections", "history", "nights"),
)
Regrouping = tuple[str, str, str, str]  # a shrunk finding's id, and its new bucket, title and caveats
_REGROUPED = ("id", "bucket", "title", "caveats")
_REGROUPINGS = pa.schema({**dict.fromkeys(_REGROUPED, pa.string()), "at": TIME})


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A row of `campaigns/`, which docs/reference/corpus.md describes."""

    campaign: str
    settings: str
    seal: str
    state: str
    run: int
    graphs: int
    workers: int
    troubles: int
    seconds: float
    at: datetime
    job: str = ""
    reason: str = ""
    judged: int = 0
    screened: int = 0
    baseline_only: int = 0


@dataclass(frozen=True, kw_only=True)
class Submission:
    """A row of `jobs/`: a Ray job is `pending`, or has ended. This matters only until its campaign checks in."""

    job: str
    state: str
    reason: str = ""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Corpus:
    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self.damaged: dict[str, str] = {}  # files that could not be read, and why
        self._files = Files(self.location)
        self._tables: dict[str, Table] = {}
        self._findings = self._table("findings", SCHEMA, "id", "stage")
        self._hits = self._table("hits", hits.SCHEMA, "campaign", "at", "bucket", "mode")
        self._campaigns = self._table("campaigns", schema_of(Checkpoint), "campaign", "run", "at")
        self._marks = self._table("marks", marks.SCHEMA, "bucket", "at", "status")
        self._passing = self._table("passing", passing.SCHEMA, "id")
        self._regroupings = self._table("regroupings", _REGROUPINGS, "id", "at")
        self._seeds = self._table("kept", seeds.SCHEMA, "id")
        self._tested = self._table("tested", tested.SCHEMA, "campaign", "run", "target", "at")
        self._workers = self._table("workers", workers.SCHEMA, "campaign", "run", "slot")
        self._jobs = self._table("jobs", schema_of(Submission), "job", "state")
        self._bisections = self._table("bisections", bisections.SCHEMA, "id", "at")
        self._nights = self._table("nights", nights.SCHEMA, "campaign", "has_ended")
        self._history = self._tables["history"] = HistoryTable(self._files, self.location, self.damaged, self.marks)
        self._growing = (
            *(self._findings, self._hits, self._marks, self._passing, self._regroupings, self._seeds, self._history),
            self._bisections,
        )

    def _table(self, name: str, schema: pa.Schema, *key: str) -> Table:
        self._tables[name] = Table(self._files, self.location, name, schema, key, self.damaged)
        return self._tables[name]

    @property
    def refused_findings(self) -> Mapping[str, str]:
        """The findings of which some row was found not to be valid, with the reason."""
        return self._findings.refused

    @property
    def is_remote(self) -> bool:
        return not self._files.is_local

    @property
    def exists(self) -> bool:
        return retried(lambda: self._files.exists("findings"), f"read the corpus {self.location}")

    @staticmethod
    def for_reading(location: str | Path) -> "Corpus":
        corpus = Corpus(location)
        if not corpus.exists:
            raise InputError(f"{location} is no corpus; `misfuse run` makes one, and --corpus names another")
        return corpus

    @staticmethod
    def for_writing(location: str | Path) -> "Corpus":
        """Fails now, and not when the first finding would be lost."""
        corpus = Corpus(location)
        corpus.columns("id")  # refuses a newer format before anything is added to it
        for table in corpus._tables.values():
            table.check_folder()
        for table in corpus._growing:
            table.create()
        return corpus

    def add(self, finding: Finding) -> None:
        """Adding a stage of a finding again changes nothing that a reader sees.

        A finding that needs its user's own values goes to that user's cache, and the corpus gets it with stand-ins.
        """
        if finding.origin == USERS:
            try:
                make_private_folder()
            except OSError as error:
                raise failure_to(f"keep the values of {finding.id} in {private_path('')}", error) from None
            _private_corpus()._add_row(finding)
            finding = with_stand_ins(finding)
        self._add_row(finding)

    def _add_row(self, finding: Finding) -> None:
        if not self._findings.has(stem := f"{finding.id}-{finding.stage}"):
            self._findings.write(stem, [{**vars(finding), "blame": asdict(finding.blame)}])

    def add_hits(
        self, counts: Mapping[tuple[str, str], int], campaign: str, at: datetime | None = None, run: int = 0
    ) -> None:
        """`counts` is by bucket and mode. Hits that are added again with the same time count once."""
        common = {"campaign": campaign, "at": at or datetime.now(UTC), "run": run, "is_total": False}
        rows = [{"bucket": bucket, "mode": mode, "count": count, **common} for (bucket, mode), count in counts.items()]
        self._hits.add(rows)

    def add_history(self, observations: Iterable[Observation]) -> None:
        self._history.observe(observations)

    def add_mark(self, mark: Mark) -> None:
        self._marks.add([asdict(mark)])

    def add_bisection(self, bisection: Bisection) -> None:
        self._bisections.add([asdict(bisection)])

    def add_night(self, night: Night) -> None:
        self._nights.add([asdict(night)])

    def add_passing(self, sample: Iterable[Passing]) -> None:
        self._passing.add([asdict(one) for one in sample])

    def add_seeds(self, graphs: Iterable[Seed]) -> None:
        self._seeds.add([asdict(graph) for graph in graphs])

    def regroup(self, changes: Iterable[Regrouping]) -> None:
        at = datetime.now(UTC)
        self._regroupings.add([dict(zip(_REGROUPINGS.names, (*change, at), strict=True)) for change in changes])

    def check_in(self, checkpoint: Checkpoint, stem: str) -> None:
        """A campaign's run replaces its own file, and no other."""
        self._campaigns.write(stem, [asdict(checkpoint)])

    def note_tested(self, rows: Iterable[Tested], stem: str) -> None:
        """A campaign's run replaces its own file. The text of a patch is left out."""
        self._tested.write(stem, [_shared_tested(vars(row)) for row in rows])

    def note_workers(self, rows: Iterable[WorkerStatus], stem: str) -> None:
        """A campaign's run replaces its own file."""
        self._workers.write(stem, list(map(vars, rows)))

    def add_submission(self, submission: Submission) -> None:
        self._jobs.add([asdict(submission)])

    def findings(self, ids: Iterable[str] | None = None) -> list[Finding]:
        """Every stage of these findings or of all, the oldest first."""
        found = [Finding(**{**row, "blame": _blame(row["blame"])}) for row in self._findings.rows(ids)]
        return sorted(found, key=lambda one: (one.found_at, one.stage != STAGES[0]))

    def with_real_values(self, findings: Iterable[Finding]) -> list[Finding]:
        """Replaces each finding that has stand-ins by the real one, if this user has it. Each gets its `origin`."""
        findings = list(findings)
        withheld = [finding.id for finding in findings if finding.origin == WITHHELD]
        real = {(one.id, one.stage): one for one in _private_corpus().findings(withheld)} if withheld else {}
        return [
            real.get((one.id, one.stage), one) if one.origin else with_likely_origin(one, self._users_numbers)
            for one in findings
        ]

    @cached_property
    def _users_numbers(self) -> set[str]:
        """The telling numbers in the pieces of models that format 2 kept with their real values."""
        table = self._seeds.read(["framework", "origin", "graph"])
        is_given = pc.and_(pc.equal(table["framework"], seeds.USER_SEED), pc.equal(table["origin"], ""))
        return {
            number
            for text in table["graph"].filter(is_given).to_pylist()
            if re.search(r"^[xc]0 = ", text, re.MULTILINE)  # as the first leaf of a piece or an import is named
            for number in telling_numbers(text)
        }

    def columns(self, *names: str) -> pa.Table:
        """Reads some columns of `findings/`. A row may repeat."""
        return self._findings.read(names)

    def hits(self, campaign: str | None = None) -> Counter[str]:
        """Counts the hits of each bucket, in one campaign or in all."""
        counts = Counter[str]()
        for one in hits.summed(self._hits.read(ids=None if campaign is None else [campaign])):
            counts[one.bucket] += one.times
        return counts

    def hits_by_run(self) -> list[Hits]:
        return hits.summed(self._hits.read())

    def history(self) -> list[Observation]:
        return self._history.observations()

    def marks(self) -> list[Mark]:
        return [Mark(**row) for row in self._marks.rows()]

    def bisections(self, ids: Iterable[str] | None = None) -> list[Bisection]:
        """Every row of these searches or of all, the oldest first."""
        return sorted(map(Bisection.of_row, self._bisections.rows(ids)), key=lambda one: one.at)

    def nights(self) -> list[Night]:
        """The latest row of each night, the oldest first."""
        rows = sorted(self._nights.rows(), key=lambda row: row["has_ended"])
        return sorted({row["campaign"]: Night(**row) for row in rows}.values(), key=lambda one: one.at)

    def passing(self) -> list[Passing]:
        return sorted((Passing(**row) for row in self._passing.rows()), key=lambda one: one.at)

    def seeds(self) -> list[Seed]:
        """Graphs that format 2 kept with a model's own values get drawn ones, so that no new row inherits those."""
        rows = map(self._shared_seed, self._seeds.rows())
        return sorted((Seed(**row) for row in rows), key=lambda one: (one.at, one.graph))

    def _shared_seed(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        if row["origin"] or not self._users_numbers or self._users_numbers.isdisjoint(telling_numbers(row["graph"])):
            return row
        try:
            return {**row, "graph": to_text(without_telling_values(parse(row["graph"])))}
        except InputError:
            return row  # a graph that does not parse is never run

    def regroupings(self) -> list[Regrouping]:
        """Gives the moves of findings to other buckets, the oldest first."""
        table = self._regroupings.read().sort_by("at")
        return list(zip(*(table[name].to_pylist() for name in _REGROUPED), strict=True))

    def runs(self) -> list[Checkpoint]:
        """The latest checkpoint of each run, with a campaign's runs in order."""
        rows = sorted(self._campaigns.read().to_pylist(), key=lambda row: (row["run"], row["at"]))
        return list({(row["campaign"], row["run"]): Checkpoint(**row) for row in rows}.values())

    def checkpoints(self) -> list[Checkpoint]:
        """The latest of each campaign, the oldest first."""
        return sorted({run.campaign: run for run in self.runs()}.values(), key=lambda one: one.at)

    def tested(self, campaigns: Iterable[str] | None = None) -> list[Tested]:
        """The latest whole row of each run and target, the oldest first. One may take megabytes, so name campaigns."""
        return tested.latest_of(Tested(**_shared_tested(row)) for row in self._tested.rows(campaigns))

    def tested_briefly(self, *lists: str) -> list[Tested]:
        """As `tested` for all campaigns, but with only these of each row's lists, and the last point of a history."""
        tables = self._tested.scan([*tested.COUNTS, *lists])
        tables = map(tested.with_last_point_only, tables) if "history" in lists else tables
        return tested.latest_of(tested.from_row(row) for table in tables for row in table.to_pylist())

    def tested_sums(self, campaigns: Collection[str] | None = None) -> Sums:
        return sums_of(lambda columns: self._tested.scan(columns, campaigns))

    def workers(self) -> list[WorkerStatus]:
        rows = self._workers.read().sort_by([("at", "ascending"), ("slot", "ascending")]).to_pylist()
        return list({(row["campaign"], row["run"], row["slot"]): WorkerStatus(**row) for row in rows}.values())

    def unstarted_jobs(self) -> list[Submission]:
        """Gives the jobs for which no campaign has checked in."""
        # The two rows of a job come from two machines, so their times cannot say which is the later.
        rows = sorted(self._jobs.rows(), key=lambda row: row["state"] != "pending")
        started = set(self._campaigns.read(["job"])["job"].to_pylist()) if rows else set()
        return list({row["job"]: Submission(**row) for row in rows if row["job"] not in started}.values())

    @property
    def undeleted(self) -> dict[str, str]:
        """The files that were joined into another and could not be deleted, with the cause. No row is lost by that."""
        return {name: cause for table in self._tables.values() for name, cause in table.undeleted.items()}

    def tidy(self) -> None:
        for table in self._growing:
            table.tidy()

    def fold(self) -> None:
        """Folds what old campaigns left. It rewrites no findings, so it is cheap enough to call each night."""
        folding.fold(self._tables, is_remote=self.is_remote)
        self._history.fold()

    def compact(self) -> tuple[int, int]:
        """Folds, and joins the files of every other table. Gives the number of files before and after."""
        before = sum(table.count_files() for table in self._tables.values())
        for name, table in self._tables.items():
            if name not in folding.FOLDED:
                table.compact()
        self.fold()
        return before, sum(table.count_files() for table in self._tables.values())

    def merge(self, other: "Corpus") -> int:
        """Gives the number of rows that `findings/` gained. `workers/`, `jobs/` and `nights/` are not copied."""
        gained = [ours.take_from(theirs) for ours, theirs in zip(self._growing, other._growing, strict=True)]
        # Earlier releases stored a user's patch and settings in these two tables.
        self._campaigns.take_from(other._campaigns, _shared_checkpoint)
        self._tested.take_from(other._tested, _shared_tested)
        return gained[0]


def _private_corpus() -> Corpus:
    return Corpus(private_path("corpus"))


def _shared_tested(row: Mapping[str, Any]) -> dict[str, Any]:
    return {**row, "changes": without_patch_text(row["changes"]), "doubts": list(map(without_paths, row["doubts"]))}


def _shared_checkpoint(row: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {**row, "settings": split_settings(row["settings"])[0]}
    except (ValueError, TypeError, LookupError):
        raise InputError(f"the settings of campaign {row['campaign']} are damaged") from None


def _blame(row: Mapping[str, Any]) -> Blame:
    given = {name: value for name, value in row.items() if value is not None}
    return Blame(**{**given, "other_frameworks": dict(given.get("other_frameworks", ()))})
