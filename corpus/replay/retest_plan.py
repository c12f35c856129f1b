"""Decides what a retest runs. Each case holds all that it needs, so that any worker can run it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from corpus.store.builds import Build, BuildOrder
from corpus.store.finding import Finding
from corpus.store.history import FAILS, NOT_CHECKED, RETEST, Observation
from corpus.triage.bucket import Bucket
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.history import could_fix
from fuzzer.errors import InputError
from fuzzer.targets.target import Target
from oracles.investigate.records import KnownBug


@dataclass(frozen=True)
class OtherBug:
    """A bug that may be the reason why some bucket's graph still fails. Its own graph shows whether it is there."""

    known: KnownBug
    graph: str
    mode: str
    first_seen: Build | None = None  # None for a bug that only misfuse's list has


@dataclass(frozen=True)
class RetestCase:
    """One bucket, on one of the devices that it was found on."""

    bucket: str
    device: str
    examples: tuple[Finding, ...]  # its best finding on the newest build, and its best of all; none if unreadable
    originals: tuple[Finding, ...]  # those, as they were before shrinking
    signatures: frozenset[str]  # the wordings that its error is known to have
    ids: frozenset[str]  # its own id, and its aliases
    last_failing: Build
    fixed_in: Build | None
    is_on_own_builds_only: bool
    results: Mapping[Build, Observation]  # of the earlier retests that need not be repeated
    others: tuple[OtherBug, ...]  # all of the framework's buckets, and so this one too
    order: BuildOrder

    def why_no_fix(self, build: Build) -> str:
        """Says why a pass on this build would not close the bucket. It is empty if it would."""
        if self.fixed_in and self.order.rank(self.fixed_in) <= self.order.rank(build):
            return f"it was fixed in {self.fixed_in.label}"
        if self.is_on_own_builds_only and not build.name:
            return "only builds of your own have had it"
        if not could_fix(build, self.last_failing, self.order):
            return f"it has failed on {self.last_failing.label}, which is no older"
        return ""


def retest_cases(bucket_index: BucketIndex, target: Target, *, again: bool = False) -> list[RetestCase]:
    """Gives a case for each bucket of the target's framework and modes. With `again`, no earlier result counts."""
    own = [bucket for bucket in bucket_index.buckets() if bucket.framework == target.name]
    order = bucket_index.histories().order
    chosen = {
        (bucket.id, device): bucket.example_ids(device)
        for bucket in own
        for device in dict.fromkeys(one.device for one in bucket.summaries)
    }
    ids = [name for names in chosen.values() for name in names]
    findings = {finding.id: finding for finding in bucket_index.load(ids)}
    first_stages = [one for one in bucket_index.corpus.findings(ids) if one.stage == "confirmed"]
    confirmed = {one.id: one for one in bucket_index.corpus.with_real_values(first_stages)}
    by_id, aliases = {bucket.id: bucket for bucket in own}, bucket_index.aliases()
    others = tuple(_as_other_bugs(list(findings.values()), by_id))
    cases = []
    for (name, device), example_ids in chosen.items():
        bucket = by_id[name]
        if target.mode_names and not set(bucket.modes) & {*target.mode_names, target.framework.baseline.name}:
            continue
        examples = tuple(findings[one] for one in example_ids if one in findings)
        seen = [one for one in bucket.history.observations if one.build.device == device]
        failing = [one.build for one in seen if one.state == FAILS]
        latest = {one.build: one for one in seen if one.source == RETEST and one.build.is_identified and not again}
        # A mark of "fixed" puts the earlier results in doubt, and only a later failure can overrule it.
        marked = [mark.at for mark in bucket.marks if mark.status == "fixed"]
        latest = {build: one for build, one in latest.items() if not (marked and one.at < marked[-1])}
        case = RetestCase(
            bucket=name,
            device=device,
            examples=examples,
            originals=tuple(filter(None, (_original(one, confirmed.get(one.id)) for one in examples))),
            signatures=frozenset([*bucket.other_signatures, *(one.signature for one in examples)]),
            ids=frozenset(aliases[name]),
            last_failing=failing[-1],
            fixed_in=bucket.history.fix.build if bucket.history.fix else None,
            is_on_own_builds_only=all(build.name for build in failing),
            results={build: one for build, one in latest.items() if one.state != NOT_CHECKED},
            others=others,
            order=order,
        )
        cases.append(case)
    # Cases that have the same control follow each other, so that it is started once.
    return sorted(cases, key=lambda case: [one.release for one in case.examples])


def _as_other_bugs(findings: Sequence[Finding], buckets: Mapping[str, Bucket]) -> Iterator[OtherBug]:
    for finding in findings:
        with suppress(InputError):  # a graph that does not parse explains nothing
            yield OtherBug(finding.known(), finding.graph, finding.mode, buckets[finding.bucket].history.first_seen)


def _original(finding: Finding, confirmed: Finding | None) -> Finding | None:
    """Gives the finding as it was first met. A known bug has no row for that, and only the text of its graph."""
    if finding.stage != "shrunk":
        return None
    if confirmed:
        original = replace(confirmed.with_todays_signature(), hits=finding.hits, reruns=finding.reruns)
    else:
        original = replace(finding, graph=finding.original_graph)
    return None if (original.graph, original.mode) == (finding.graph, finding.mode) else original
