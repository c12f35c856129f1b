"""`misfuse retest`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any

import typer

from corpus.replay.retest import Retester
from corpus.replay.retest_plan import RetestCase, retest_cases
from corpus.store.builds import build_of
from corpus.store.corpus import DEFAULT_CORPUS, Corpus
from corpus.store.finding import Finding
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, PASSES, Observation
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, check_targets, find_builds, install, parse_targets, resolve_device
from misfuse.cli import options
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, command, counted, note, say, say_json, unchecked_status
from oracles.drift import DriftRule
from oracles.examiner import Examiner

_CAME_BACK = "came back"
Row = dict[str, Any]


def retest(
    target: options.Targets = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also run the buckets that were already retested on this build.")
    ] = False,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    allow_unchecked: options.AllowUnchecked = False,
    drift_rtol: options.DriftRtol = None,
    device: Annotated[
        str,
        typer.Option(
            metavar="auto|cpu|cuda",
            help="Retest only the bugs that were found on this device. auto retests both kinds.",
        ),
    ] = "auto",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Find out which of the corpus's bugs a release or build still has.

    It runs every bucket on the target of -t and stores the result. It closes the buckets that are fixed, and reopens
    those that came back.

    It exits 1 if a bug came back or a new bug showed, and 4 if a bucket could not be checked.
    """
    builds, custom = options.own_settings(config, build)
    builds, targets, drift = find_builds(builds), parse_targets(target or (), custom), options.drift_rule(drift_rtol)
    if not targets:
        raise InputError("name the build to retest on, as in -t torch==latest")
    check_targets(targets, builds, device)
    Corpus.for_reading(corpus)
    bucket_index = BucketIndex(Corpus.for_writing(corpus))
    options.warn_of_damage(bucket_index.corpus)
    rows = []
    with closing(Retester(builds, custom)) as retester:
        retesting = _Retesting(bucket_index, retester, builds, drift)
        for one in targets:
            for row in retesting.on(one, device, again=again):
                say_json({"event": "bucket", **row}) if as_json else say(_line(row))
                rows.append(row)
    counts = Counter(row["result"] for row in rows)
    if as_json:
        skipped = sum(row["skipped"] for row in rows)
        say_json({"event": "summary", "results": counts, "skipped": skipped, "new_buckets": retesting.new_buckets})
    else:
        say(_summary(rows, retesting.new_buckets, corpus))
    if retesting.has_failed:
        raise typer.Exit(FAILED)
    if counts[_CAME_BACK] or retesting.new_buckets:
        raise typer.Exit(FINDING)
    if bucket_index.corpus.damaged:
        note("error: some of the corpus could not be read, so it is not all retested")
        raise typer.Exit(BAD_INPUT)
    if gap := _gap(rows):
        raise typer.Exit(unchecked_status(gap, is_allowed=allow_unchecked))


class _Retesting:
    """Runs cases in this process, and stores each result at once."""

    def __init__(
        self, bucket_index: BucketIndex, retester: Retester, builds: Mapping[str, str], drift: DriftRule
    ) -> None:
        self._bucket_index, self._retester, self._builds, self._drift = bucket_index, retester, builds, drift
        self.new_buckets: list[str] = []
        self.has_failed = False

    def on(self, target: Target, device: str, *, again: bool) -> Iterator[Row]:
        cases = retest_cases(self._bucket_index, target, again=again)
        for its_device in ("cpu", "cuda") if device == "auto" else (device,):
            its_cases = [case for case in cases if case.device == its_device]
            if its_cases and resolve_device("auto" if its_device == "cuda" else "cpu") != its_device:
                for case in its_cases:
                    yield self._row(case, target, NOT_CHECKED, "it was found on a GPU, and this machine has none")
            elif its_cases:
                yield from self._on_device(its_cases, target, its_device)

    def _on_device(self, cases: Sequence[RetestCase], target: Target, device: str) -> Iterator[Row]:
        only_baseline = replace(target, mode_names=(target.framework.baseline.name,))
        [installed] = install([only_baseline], self._builds, device)
        with Session(replace(installed, mode_names=target.mode_names)) as session:
            session.check_device()
            build = build_of(session)
            note(f"Retesting {counted(len(cases), 'bucket')} on {target.name} {build.label}.")
            for case in cases:
                if earlier := case.results.get(build):
                    row = self._row(case, target, earlier.state, earlier.reason) | {"skipped": True}
                else:
                    row = self._run(Examiner(session, self._drift), case, target)
                yield row | {"version": build.version, "commit": build.commit}

    def _run(self, examiner: Examiner, case: RetestCase, target: Target) -> Row:
        bucket_index = self._bucket_index
        before = bucket_index.bucket(case.bucket)
        try:
            events = list(self._retester.retest(examiner, case))
        except MisfuseError as error:
            self.has_failed = True
            return self._row(case, target, NOT_CHECKED, f"misfuse or the machine failed: {error}")
        [observation] = [event for event in events if isinstance(event, Observation)]
        bucket_index.corpus.add_history([observation])
        bucket_index.observe(observation)
        for finding in [event for event in events if isinstance(event, Finding)]:
            old_buckets = {bucket.id for bucket in bucket_index.buckets()}
            bucket_index.corpus.add(finding)
            bucket_index.add(finding)
            if (name := bucket_index.current(finding.id)) not in old_buckets:
                self.new_buckets.append(name)
        bucket_index.corpus.tidy()
        result = _CAME_BACK if _has_come_back(before, bucket_index.bucket(case.bucket)) else observation.state
        return self._row(case, target, result, observation.reason) | {"alias": observation.alias or None}

    def _row(self, case: RetestCase, target: Target, result: str, reason: str) -> Row:
        bucket = self._bucket_index.bucket(case.bucket)
        return {
            "bucket": bucket.id,
            "target": target.label,
            **dict.fromkeys(("version", "commit", "alias")),
            "device": case.device,
            "result": result,
            "reason": reason,
            "skipped": False,
            **{name: getattr(bucket, name) for name in ("title", "status", "fixed_in", "came_back_in")},
            "unchecked": [{"what": bucket.id, "why": reason}] if result == NOT_CHECKED else [],
        }


def _has_come_back(before: Bucket, after: Bucket) -> bool:
    return before.status == "fixed" and after.status != "fixed"


def _line(row: Row) -> str:
    line = f"{row['bucket']}  {row['result']:<11}  {' '.join(row['title'].split())}"
    is_plain = row["skipped"] or (row["result"] == FAILS and not row["alias"] and "original" not in row["reason"])
    if is_plain or not row["reason"]:
        return line
    return f"{line}\n    {row['reason']}" + (
        f"; the id {row['alias']} now leads to this bucket too" if row["alias"] else ""
    )


def _summary(rows: Sequence[Row], new_buckets: Sequence[str], corpus: str) -> str:
    counts = Counter(row["result"] for row in rows)
    words = {FAILS: "failing", _CAME_BACK: "came back", FIXED: "fixed", PASSES: "passing", NOT_CHECKED: "not checked"}
    results = ", ".join(f"{counts[result]:,} {word}" for result, word in words.items() if counts[result])
    lines = [f"{results}." if rows else "No bucket was retested."]
    if skipped := sum(row["skipped"] for row in rows):
        lines.append(f"{counted(skipped, 'result')} came from an earlier retest of this build. --again runs those too.")
    if new_buckets:
        lines.append(f"New: {', '.join(new_buckets)}. To shrink: {command('shrink', corpus=corpus)}")
    return "\n".join(lines)


def _gap(rows: Sequence[Row]) -> str:
    if not rows:
        return "Nothing was checked: the corpus has no bucket for these targets."
    names = [row["bucket"] for row in rows if row["unchecked"] and row["status"] not in ("duplicate", "not-a-bug")]
    return f"Not checked: {', '.join(dict.fromkeys(names))}." if names else ""
