"""One step of a bisection: what is searched for, and whether one release or build has it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from corpus.replay.control import passes, tried_again
from corpus.replay.plan import Record, entry_of, recorded_target
from corpus.store.finding import Finding
from corpus.store.passing import find_passing
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, find_mode, install
from oracles.examiner import Examiner
from oracles.investigate.confirm import confirm
from oracles.verdicts import ABORTED, Judgement

GOOD, BAD, SKIPPED = "good", "bad", "skipped"
_MOST_WORDINGS = 50


@dataclass(frozen=True)
class Trial:
    version: str  # a release, or a commit's hash
    state: str  # GOOD, BAD or SKIPPED
    detail: str  # it may quote the user's paths and values, so it is shown and never stored
    verdict: str = ""  # the graph's, or why it did not run
    failure: str = ""  # a digest of the verdict and the error's signature


@dataclass(frozen=True)
class Subject:
    """What a bisection is about: a finding, or a graph that once passed and fails now."""

    record: Record
    bucket: str  # for a passing graph, its own id
    failures: frozenset[str] = frozenset()  # the digests of the ways in which a finding's bug is known to fail

    @staticmethod
    def of(record: Record) -> "Subject":
        if isinstance(record, Finding):
            return Subject(record, record.bucket, frozenset([_failure_of(record)]))
        return Subject(record, record.id)

    def target(self, custom: tuple[CustomMode, ...]) -> Target:
        """Its framework and mode, without a version or a build."""
        recorded = recorded_target(self.record, {}, custom)
        return replace(recorded, version=None, build=None, mode_names=(self.record.mode,))


def find_subject(bucket_index: BucketIndex, given: str) -> Subject:
    """Takes the id of a bucket, a finding or a passing graph, or the start of one."""
    if passing := find_passing(bucket_index.corpus.passing, given):
        subject = Subject.of(passing)
    else:
        bucket, finding = bucket_index.find(given)
        # A release may reword an error, so the bucket's other findings and its history say how else it may read.
        others = bucket_index.load(bucket.findings[:_MOST_WORDINGS]) if finding.signature else []
        wordings = [one.signature for one in others if one.signature and one.verdict == finding.verdict]
        signatures = [finding.signature, *wordings, *bucket.other_signatures]
        subject = Subject(finding, bucket.id, frozenset(digest_of(finding.verdict, one) for one in signatures))
    entry_of(given, subject.record)  # refuses what cannot run, which would otherwise skip every step
    return subject


def tried(subject: Subject, version: str, target: Target, builds: Mapping[str, str], device: str) -> Trial:
    """Installs the target if need be, and runs the graph there. `version` only names the trial."""
    try:
        with Session(install([target], builds, device)[0]) as session:
            session.check_device()
            judgement, state = _judged(subject, Examiner(session))
    except InputError as error:
        return Trial(version, SKIPPED, str(error), "cannot run")
    if judgement.verdict == ABORTED:
        raise MisfuseError(f"{target.name} {version} could not be tried: {judgement.detail}")
    detail = ": ".join(filter(None, [judgement.verdict, judgement.detail]))
    return Trial(version, state, detail, judgement.verdict, _failure_of(judgement) if state == BAD else "")


def _judged(subject: Subject, examiner: Examiner) -> tuple[Judgement, str]:
    """Gives the judgement, and the step's state. Another failure hides whether this one is there."""
    record = subject.record
    if isinstance(record, Finding):
        run = tried_again(examiner, record, record.mode)
        if _failure_of(run.judgement) in subject.failures:
            return run.judgement, BAD
        return run.judgement, GOOD if passes(run, record) else SKIPPED
    graph = entry_of(record.id, record).graph
    assert graph is not None
    result = examiner.examine(graph, find_mode(examiner.framework, record.mode))
    if result.judgement.is_finding and confirm(examiner, result) is not None:
        return result.judgement, BAD
    return result.judgement, GOOD if result.judgement.is_right else SKIPPED


def _failure_of(failed: Finding | Judgement) -> str:
    return digest_of(failed.verdict, failed.signature)


def digest_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:10]
