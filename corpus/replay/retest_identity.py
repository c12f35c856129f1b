"""Tells whether a failure in a retest is the bucket's own bug, that bug in a new form, or another known bug."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from corpus.replay.retest_plan import OtherBug, RetestCase
from corpus.store.builds import build_of
from corpus.store.finding import Finding
from corpus.store.rows import finding_of, shrunk_stage
from corpus.triage.recognition import compared_with_listed, provable_on
from fuzzer.errors import InputError
from fuzzer.graph.patterns import pattern_of
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import ConfirmedFailure, confirm
from oracles.investigate.recognise import recognise, steered
from oracles.investigate.records import KnownBug
from oracles.investigate.switches import is_cured

# One wrong value shows as any of these, depending on what is done with it.
_WRONG_NUMBERS = {"wrong-value", "wrong-gradient", "clobbered-input", "nonfinite", "nondeterministic"}
_SHRINK_SECONDS = 20  # the graph is small already


def is_same_bug(run: JudgedRun, finding: Finding, case: RetestCase) -> bool:
    """Whether the finding's graph has failed as it is known to."""
    verdict, signature = run.judgement.verdict, run.judgement.signature
    recorded = {finding.verdict, finding.verdicts.get(run.mode.name, finding.verdict)}
    if not run.judgement.is_reported or (verdict == "drift" and finding.verdict != "drift"):
        return False
    if verdict in _WRONG_NUMBERS and recorded & _WRONG_NUMBERS:
        return True
    # The wording of an error is recorded only for the finding's own mode.
    is_worded_alike = signature in (finding.signature, *case.signatures) or run.mode.name != finding.mode
    return verdict in recorded and is_worded_alike


def refiled(examiner: Examiner, case: RetestCase, finding: Finding, run: JudgedRun, campaign: str) -> Finding | None:
    """Gives a finding for the same bug if a campaign on this build would give it a new id, and otherwise None.

    That happens when a release rewords an error, or when another pass is to blame for a wrong value.
    """
    is_reworded = run.judgement.verdict == finding.verdict and not is_same_bug(run, finding, case)
    if is_reworded:
        older = [one.known for one in _older_bugs(case, finding)]
        is_other_stage = run.baseline_run.judgement.is_finding != finding.in_baseline
        if is_other_stage or any(bug.signature and bug.signature == run.judgement.signature for bug in older):
            return None
    elif not (is_same_bug(run, finding, case) and _is_blamed_otherwise(examiner, finding, run)):
        return None
    if _fails_beyond_bug(examiner, finding, run) or (failure := confirm(examiner, run)) is None:
        return None
    anew = further_finding(examiner, failure, finding, campaign)
    if shrunk := shrunk_stage(examiner, failure, anew, _SHRINK_SECONDS, is_for_campaign=True):
        anew = compared_with_listed(examiner, shrunk)
    elif not is_reworded:
        return None  # without its blame, it has no lasting id
    is_taken = anew.bucket in case.ids or any(one.known.bucket == anew.bucket for one in _older_bugs(case, finding))
    return None if is_taken and not (is_reworded and anew.bucket in case.ids) else anew


def further_finding(examiner: Examiner, failure: ConfirmedFailure, stored: Finding, campaign: str) -> Finding:
    """Gives the row for a new failure of a stored graph. Its usual id would be taken, on builds of the same version."""
    found = finding_of(failure, examiner.session, campaign, origin=stored.origin)
    identity = "\n".join([found.id, *found.found_on.code, found.verdict, found.signature])
    return replace(found, id="f" + hashlib.sha256(identity.encode()).hexdigest()[:10])


def _older_bugs(case: RetestCase, finding: Finding) -> list[OtherBug]:
    """Gives the other buckets that were there beside this finding. A later one may be its bug under a new id."""
    rank = case.order.rank
    others = [one for one in case.others if one.known.bucket != case.bucket]
    return [one for one in others if one.first_seen and rank(one.first_seen) <= rank(finding.found_on)]


def _is_blamed_otherwise(examiner: Examiner, finding: Finding, run: JudgedRun) -> bool:
    if finding.stage != "shrunk" or finding.signature or finding.is_flaky or finding.verdict in ("drift", "hang"):
        return False
    if build_of(examiner.session).code == finding.found_on.code and finding.found_on.is_identified:
        return False
    if (run.judgement.verdict, run.baseline_run.judgement.is_finding) != (finding.verdict, finding.in_baseline):
        return True
    if not finding.blame.switch_id:
        return False
    switch = next((switch for switch in run.mode.switches if switch.id == finding.blame.switch_id), None)
    return switch is None or not is_cured(examiner.run_mode(run.baseline_run, switch.mode), run)


def _fails_beyond_bug(examiner: Examiner, finding: Finding, run: JudgedRun) -> bool:
    """Whether a graph that was just outside the bug now fails alike. The failure is then a wider one, and new."""
    if not finding.blame.nearest_passing:
        return False
    try:
        nearest = examiner.examine(examiner.parse(finding.blame.nearest_passing), run.mode).judgement
    except InputError:
        return False
    return (nearest.verdict, nearest.signature) == (run.judgement.verdict, run.judgement.signature)


def explaining_bug(examiner: Examiner, case: RetestCase, run: JudgedRun) -> tuple[str, bool] | None:
    """Gives the other bug that a failure is proved to be, and whether the graph is right but for that bug."""
    listed = [OtherBug(bug.known, bug.graph, bug.mode) for bug in provable_on(examiner)]
    others = {one.known: one for one in (*case.others, *listed) if one.known.bucket not in case.ids}
    while isinstance(bug := recognise(examiner, run, list(others)), KnownBug):
        other = others.pop(bug)
        with suppress(InputError):
            graph = examiner.parse(other.graph)
            # A bug that this build does not have explains nothing, however much the graph looks like it.
            if not examiner.examine(graph, find_mode(examiner.framework, other.mode)).judgement.is_finding:
                continue
            if not bug.signature:
                return bug.bucket, True  # its proof has run the graph without it
            rest = steered(run.baseline_run.graph, [replace(bug, pattern=bug.pattern or pattern_of(graph, ()))])
            return bug.bucket, examiner.examine(rest, run.mode).judgement.is_right
    return None
