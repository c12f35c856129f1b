"""The one source of counts, for `status`, `coverage`, the report and the digest.

A campaign's summary counts with the same `Graphs`, `is_judged` and `bugs_among`, from the values that it then stores.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from corpus.store.corpus import Checkpoint, Corpus
from corpus.store.hits import Hits
from corpus.store.tested import Build, Tested, latest_builds, with_lines
from corpus.store.tested_sums import Sums
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.coverage import Coverage, without_false_starts
from corpus.triage.graph_counts import Graphs
from fuzzer.errors import InputError, suggest
from fuzzer.targets.frameworks import frameworks
from oracles.verdicts import REPORTED

LAST = "last"


class _Sighting(NamedTuple):
    """What one stage of some finding says of its bucket. The last fields are columns of `findings/`."""

    bucket: str
    is_counted: bool  # whether it is from the campaigns that are asked about
    target: str
    framework_version: str
    framework: str
    verdict: str
    mode: str
    failing_modes: str


def bugs_among(buckets: Iterable[Bucket]) -> list[Bucket]:
    """Gives the buckets that count as findings. Drift is counted apart."""
    return [bucket for bucket in buckets if bucket.verdict != "drift"]


@dataclass(frozen=True)
class CampaignCounts:
    """What one campaign did, over all its runs and targets."""

    checkpoint: Checkpoint  # its latest
    graphs: Graphs
    buckets: list[Bucket]  # those that it found or met again, by rank

    @property
    def bugs(self) -> list[Bucket]:
        return bugs_among(self.buckets)


class Counts:
    """Reads each table when it is first needed, and only the columns that are."""

    def __init__(self, bucket_index: BucketIndex) -> None:
        self._index, self._corpus = bucket_index, bucket_index.corpus

    @cached_property
    def buckets(self) -> list[Bucket]:
        return self._index.buckets()

    @cached_property
    def campaigns(self) -> list[CampaignCounts]:
        """Every campaign, the latest last."""
        runs: dict[str, list[Checkpoint]] = defaultdict(list)
        for run in self._corpus.runs():
            runs[run.campaign].append(run)
        met: dict[str, set[str]] = defaultdict(set)
        for hits in self._hits:
            met[self._index.current(hits.bucket)].add(hits.campaign)
        buckets: dict[str, list[Bucket]] = defaultdict(list)
        for bucket in self.buckets:
            for campaign in met[bucket.id] | {finding.campaign for finding in bucket.summaries}:
                buckets[campaign].append(bucket)
        counts = [CampaignCounts(its[-1], self._graphs_of(its), buckets[name]) for name, its in runs.items()]
        return sorted(counts, key=lambda one: one.checkpoint.at)

    @property
    def graphs(self) -> Graphs:
        """Those of all campaigns."""
        return sum((campaign.graphs for campaign in self.campaigns), Graphs())

    def _graphs_of(self, runs: Sequence[Checkpoint]) -> Graphs:
        graphs, before = Graphs(), 0
        for run in runs:
            its, done = Graphs(run.judged, run.screened, run.baseline_only), run.graphs - before
            if done and its == Graphs():  # an earlier format has only the sum of the judged and the screened
                judged = min(self._judged_by_history.get((run.campaign, run.run), done), done)
                its = Graphs(judged, done - judged)
            graphs, before = graphs + its, run.graphs
        return graphs

    @cached_property
    def _judged_by_history(self) -> dict[tuple[str, int], int]:
        is_read = "_sums" in vars(self)  # as for the report, which then need not open each file again
        runs = self._sums.runs if is_read else self._corpus.tested_briefly("history")
        return {(run.campaign, run.run): run.history[-1]["graphs"] for run in runs if run.history}

    @cached_property
    def _sums(self) -> Sums:
        return self._corpus.tested_sums()

    @cached_property
    def coverages(self) -> list[Coverage]:
        """What all campaigns have tested, on each of the latest targets and versions of each framework."""
        coverages = _coverages(self._corpus, self._sums, latest_builds(self._sums.runs), with_lines(self._sums.runs))
        self._add_buckets(coverages, self._sums.runs, is_whole_corpus=True)
        return coverages

    @property
    def builds_left_out(self) -> int:
        """How many earlier targets and versions `coverages` leaves out. `coverages_of` still gives them."""
        return len({run.build for run in self._sums.runs if run.version} - set(latest_builds(self._sums.runs)))

    @property
    def untested_frameworks(self) -> list[str]:
        """The frameworks that no campaign has run, or could start."""
        tested = {run.framework for run in self._sums.runs if run.version}
        return [name for name, framework in frameworks().items() if name not in tested and not framework.planted]

    def coverages_of(self, campaign: str) -> list[Coverage]:
        """Gives what one campaign tested on each of its targets. LAST names the latest campaign."""
        if not (runs := self._corpus.tested_briefly()):
            return []
        name = runs[-1].campaign if campaign == LAST else campaign
        if name not in (names := {run.campaign for run in runs}):
            raise InputError(f"no campaign is called {name!r}{suggest(name, names)}")
        sums = self._corpus.tested_sums([name])
        coverages = _coverages(self._corpus, sums, {run.build for run in sums.runs}, sums.runs)
        self._add_buckets(coverages, sums.runs, is_whole_corpus=False)
        return coverages

    def modes_of(self, bucket: Bucket) -> list[str]:
        """Gives every mode in which a bucket has shown, whether in a campaign or when its graph was tried there."""
        shown = [mode for one in self.coverages for mode in one.verdicts if bucket.id in one.buckets_in(mode)]
        return list(dict.fromkeys([*bucket.modes, *shown]))

    def _add_buckets(self, coverages: Sequence[Coverage], runs: Sequence[Tested], *, is_whole_corpus: bool) -> None:
        """Leads each mode to its buckets, wherever those are filed."""
        by_build = {(one.target, one.version): one for one in coverages}
        bucket_modes: dict[str, set[str]] = defaultdict(set)
        examples: dict[str, _Sighting] = {}
        shown: dict[tuple[Build, str], set[str]] = defaultdict(set)  # by build and bucket, the modes
        for one in self._sightings(None if is_whole_corpus else {run.campaign for run in runs}):
            modes, examples[one.bucket] = {one.mode, *one.failing_modes.split()}, one
            bucket_modes[one.bucket] |= modes
            if one.is_counted:
                shown[(one.target, one.framework_version), one.bucket] |= modes
        failing = _builds_by_failing_mode(runs)
        for hits in self._hits:
            bucket = self._index.current(hits.bucket)
            # A hit does not name its target. It is that of the campaign's targets on which its mode failed.
            for build in failing.get((hits.campaign, hits.mode), ()) if bucket in examples else ():
                # A bug that was only recognised on this build is taken to have the modes that it had elsewhere.
                shown.setdefault((build, bucket), set(bucket_modes[bucket])).add(hits.mode)
        for (build, bucket), modes in sorted(shown.items()):
            if build in by_build and by_build[build].framework == examples[bucket].framework:
                by_build[build].add_bucket(bucket, sorted(modes), is_drift=examples[bucket].verdict == "drift")

    def _sightings(self, campaigns: Collection[str] | None) -> list[_Sighting]:
        """Reads both stages of each finding, since a graph may have failed in another mode before it was shrunk."""
        names = _Sighting._fields[2:]
        table = self._corpus.columns("id", "campaign", *names)
        # A finding that was stored after the index was made has no bucket there.
        buckets = [bucket if (bucket := self._index.current(one)) != one else "" for one in table["id"].to_pylist()]
        are_counted = [campaigns is None or campaign in campaigns for campaign in table["campaign"].to_pylist()]
        rows = set(zip(buckets, are_counted, *(table[name].to_pylist() for name in names), strict=True))
        return [_Sighting(*row) for row in sorted(rows) if row[0]]

    @cached_property
    def _hits(self) -> list[Hits]:
        return self._corpus.hits_by_run()


def _coverages(corpus: Corpus, sums: Sums, builds: Collection[Build], detailed: Sequence[Tested]) -> list[Coverage]:
    """Counts come from all the runs of `sums`, and lines only from those that are `detailed`."""
    found: dict[Build, Coverage] = {}
    for run in sums.runs:
        if run.build in builds:
            if run.build not in found:
                found[run.build] = Coverage(run.target, run.framework, run.version)
                found[run.build].add_ops(sums.ops_on(run.build))
            found[run.build].add_counts(run)
    wanted = {run.key for run in detailed}
    for campaign in {run.campaign: None for run in detailed}:
        for run in corpus.tested([campaign]):
            if run.key in wanted and run.build in found:
                found[run.build].add_lines(run)
    return without_false_starts(list(found.values()))


def _builds_by_failing_mode(runs: Iterable[Tested]) -> dict[tuple[str, str], set[Build]]:
    builds: dict[tuple[str, str], set[Build]] = defaultdict(set)
    for run in runs:
        for row in run.verdicts:
            if row["verdict"] in REPORTED:
                builds[run.campaign, row["mode"]].add(run.build)
    return builds
