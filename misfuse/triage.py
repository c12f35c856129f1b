"""The public face of a corpus, which docs/reference/api.md describes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from cluster.jobs import replay_plan
from corpus.export.disclosure import Disclosure
from corpus.export.formats import Exporter
from corpus.export.report import html_report
from corpus.replay.bisect import ReleaseSearch
from corpus.replay.bisect_record import Manner
from corpus.replay.bisect_trials import find_subject
from corpus.replay.plan import Loader, Plan, entry_of
from corpus.store.bisections import Bisection
from corpus.store.corpus import Corpus as StoredCorpus
from corpus.store.marks import UNDO, Mark
from corpus.triage.bisected import answers_by_bucket
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.edits import add_mark
from corpus.triage.selection import Selection
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.targets.target import parse_targets
from oracles.drift import DriftRule


@dataclass(frozen=True)
class Replayed:
    """A line of `misfuse replay --all --json`."""

    case: str
    target: str
    version: str
    mode: str
    verdict: str
    recorded: str
    change: str
    unchecked: tuple[str, ...] = ()  # each as "what: why"


class Corpus:
    """A folder or an s3:// URI. Each method reads it afresh, so it may be used beside a campaign."""

    def __init__(self, location: str | os.PathLike[str] = "misfuse-corpus") -> None:
        self._store = StoredCorpus.for_reading(os.fspath(location))

    def _bucket_index(self) -> BucketIndex:
        return BucketIndex(self._store)

    def buckets(
        self,
        *,
        framework: str = "",
        verdict: str = "",
        mode: str = "",
        status: str = "",
        search: str = "",
        sort: str = "rank",
        since: str | None = None,
        campaign: str | None = None,
    ) -> list[Bucket]:
        selection = Selection(framework.split(), verdict.split(), mode.split(), status.split(), search, sort)
        bucket_index = self._bucket_index()
        return selection.in_time(bucket_index, since, campaign).of(bucket_index.buckets())

    def bucket(self, id: str) -> Bucket:
        return self._bucket_index().bucket(id)

    def graph(self, id: str, *, include: Iterable[str] = ()) -> Graph:
        """A graph that fails only on your own weights or inputs is given only with `include=["values"]`."""
        return Disclosure.of(include).runnable(self._bucket_index().find(id)[1]).parsed

    def export(self, id: str, format: str = "script", *, include: Iterable[str] = ()) -> str:
        """`include` takes the words of `--include`: "values", "notes" and "variables"."""
        bucket_index = self._bucket_index()
        exporter = Exporter(disclosure=Disclosure.of(include), bisections=answers_by_bucket(bucket_index))
        return exporter.text(*bucket_index.find(id), format)

    def mark(
        self, id: str, status: str = "", *, url: str = "", of: str = "", note: str = "", title: str = ""
    ) -> Bucket:
        return add_mark(self._bucket_index(), Mark(id, status, url, of, note, title=title))

    def undo_mark(self, id: str) -> Bucket:
        return self.mark(id, UNDO)

    def report(self, *, include: Iterable[str] = ()) -> str:
        return html_report(self._bucket_index(), disclosure=Disclosure.of(include))

    def replay_all(self, targets: Iterable[str] = (), *, device: str = "auto") -> list[Replayed]:
        named = parse_targets([targets] if isinstance(targets, str) else targets)
        loader = Loader(self._store.location)
        entries = loader.with_marks([entry_of(*record) for record in loader.records()])
        if damaged := loader.bucket_index.corpus.damaged:
            raise InputError(f"{', '.join(damaged)} cannot be read, so not all can be replayed")
        plan = Plan({}, (), device)
        for target in named:
            plan.add_corpus(entries, target)
        if not named:
            for entry in entries:
                plan.add_where_found(entry)
        return [
            Replayed(
                one.entry.name,
                one.target.label,
                one.version,
                one.mode,
                one.judgement.verdict,
                one.recorded,
                one.change,
                tuple(map(str, one.judgement.unchecked)),
            )
            for one in replay_plan(plan, DriftRule())
        ]

    def bisect(self, id: str, *, good: str, bad: str, releases: Iterable[str] = (), device: str = "auto") -> Bisection:
        subject = find_subject(self._bucket_index(), id)
        return ReleaseSearch(self._store, subject, good, bad, Manner(device=device)).run(releases)
