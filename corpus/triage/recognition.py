"""Applies the list of known bugs to a running target: which to look for, and what to store when one is met."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from corpus.store.finding import Finding
from corpus.store.rows import finding_of
from corpus.triage.keys import with_bucket
from corpus.triage.listed import ListedBug, all_listed, listed_bug_of
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.against import base_of
from oracles.investigate.confirm import ConfirmedFailure, verdicts_of
from oracles.investigate.recognise import could_cause, recognise
from oracles.investigate.records import Blame, KnownBug


def _listed_on(examiner: Examiner) -> list[ListedBug]:
    """With a base there are none, since then only the same failure on the base explains one here."""
    target = examiner.session.target
    bugs = [bug for bug in all_listed() if bug.framework == target.name]
    if not bugs or base_of(examiner):
        return []
    version = examiner.session.version()
    return [bug for bug in bugs if bug.is_known_on(version, target.label, target.device)]


def provable_on(examiner: Examiner) -> list[ListedBug]:
    """Gives the listed bugs that this target is known to have, and that a failure can be proved to be."""
    return [bug for bug in _listed_on(examiner) if bug.has_proof]


def unproved_on(examiner: Examiner) -> list[KnownBug]:
    """Gives the listed bugs that this target is known to have, and that are known only by their ids."""
    return [bug.known for bug in _listed_on(examiner) if not bug.has_proof]


def not_listed(known: Sequence[KnownBug], listed: Sequence[ListedBug]) -> list[KnownBug]:
    """Leaves out the stored findings of these listed bugs, whose own proof is stronger than a finding's."""
    ids = {name for bug in listed for name in bug.ids}
    return [bug for bug in known if bug.bucket not in ids]


def listed_finding(examiner: Examiner, suspect: JudgedRun, bug: ListedBug, campaign: str) -> Finding | None:
    """Gives the row for a failure that is proved to be a listed bug. Its graph is the bug's own, which is minimal.

    That graph runs here first, with stock settings in a fresh runner. There is no row if it does not fail.
    """
    session = examiner.session
    mode = next((mode for mode in session.target.modes if mode.name == bug.mode), suspect.mode)
    examiner = examiner.screening(False)
    examiner.refresh(mode)
    result = examiner.examine(bug.parsed, mode)
    if (result.judgement.verdict, result.judgement.signature) != (bug.verdict, bug.signature):
        return None
    label = next((switch.label for switch in mode.switches if switch.id == bug.switch), "")
    blame = Blame(label, switch_id=bug.switch if label else "", parts=list(bug.parts), known_bug=bug.id)
    example = ConfirmedFailure(result, 1, 1, True, verdicts_of(result), bug.incidental, blame)
    return finding_of(example, session, campaign, finding_of(ConfirmedFailure(suspect, 1, 1), session, campaign))


def compared_with_listed(examiner: Examiner, shrunk: Finding) -> Finding:
    """Tries the listed bugs' proofs on a shrunk finding, which may turn out to be one of them.

    It may also have a listed bug's id and be another bug, as a new one in the same op does. It then gets a new id.
    """
    listed = provable_on(examiner)
    if not listed or shrunk.verdict in ("drift", "hang", "name-dependent"):
        return shrunk
    with suppress(OutOfTime):
        result = examiner.examine(shrunk.parsed, find_mode(examiner.framework, shrunk.mode))
        if result.judgement.verdict != shrunk.verdict:
            return shrunk
        proved = recognise(examiner, result, [bug.known for bug in listed])
        if isinstance(proved, KnownBug):
            return with_bucket(replace(shrunk, blame=replace(shrunk.blame, known_bug=proved.bucket)))
        if (namesake := listed_bug_of(shrunk)) and _would_be_proved(namesake, result):
            return with_bucket(replace(shrunk, blame=replace(shrunk.blame, ruled_out=[namesake.id])))
    return shrunk


def _would_be_proved(bug: ListedBug, result: JudgedRun) -> bool:
    """Whether the bug's proof works whatever the graph's ops are, so that its failing says that this is another bug."""
    if bug.signature:
        return bug.signature == result.judgement.signature
    return bool(bug.mend and result.mode.instruments.parts) and could_cause(bug.known, result.judgement.verdict)
