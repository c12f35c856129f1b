"""Runs a bucket's graphs on a build, and says what has become of its bug.

A wrong "fixed" loses a bug, so a bucket is fixed only if its shrunk graph passes in every mode that had the bug, its
original graph passes too, and a build that had the bug still fails on this machine.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from corpus.replay.control import Controls, passes, tried_afresh
from corpus.replay.plan import check_mode
from corpus.replay.retest_identity import explaining_bug, further_finding, is_same_bug, refiled
from corpus.replay.retest_plan import RetestCase
from corpus.store.builds import build_of
from corpus.store.finding import Finding
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, PASSES, RETEST, Observation
from corpus.store.private_text import shareable_message
from fuzzer.errors import DeviceError, InputError, MisfuseError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.run.signature import headline
from fuzzer.targets.target import find_builds, find_mode, why_unavailable
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.selftest import RemovedMode, self_test
from oracles.verdicts import ABORTED


@dataclass(frozen=True)
class _Result:
    state: str
    reason: str = ""
    finding: Finding | None = None  # to store: with FAILS the bug in its new form, and otherwise another bug


class Retester:
    """Keeps its controls running from one case to the next, so it must be closed."""

    def __init__(self, builds: Mapping[str, str], custom: tuple[CustomMode, ...], campaign: str = "") -> None:
        self._builds: dict[str, str] = {}
        for name, python in builds.items():
            with suppress(InputError):  # a node may lack a build, which then is no control
                self._builds |= find_builds({name: python})
        self._controls, self._campaign = Controls(self._builds, custom), campaign
        self._private_words = [*self._builds.values(), *(value for mode in custom for _, value in mode.environment)]
        self._working: set[tuple[str, str, str]] = set()  # the targets, devices and modes that passed their self-test

    def close(self) -> None:
        self._controls.close()

    def retest(self, examiner: Examiner, case: RetestCase) -> Iterator[Observation | Finding]:
        """Yields what came of it, and then any finding to store. Yields nothing if this build has a result already."""
        build = build_of(examiner.session)
        if build in case.results:
            return
        try:
            result = self._of_graphs(examiner, case)
            if result.state == PASSES:
                result = self._of_pass(examiner, case, result.reason)
        except DeviceError:
            raise
        except InputError as error:
            result = _Result(NOT_CHECKED, str(error))
        reason = shareable_message(result.reason, [word for word in self._private_words if len(word) >= 8])
        observation = Observation(case.bucket, build, result.state, RETEST, self._campaign, " ".join(reason.split()))
        if result.finding and result.state == FAILS:
            observation = replace(observation, alias=result.finding.bucket, signature=result.finding.signature)
        yield observation
        if result.finding:
            yield result.finding

    def _of_graphs(self, examiner: Examiner, case: RetestCase) -> _Result:
        """Any graph that shows the bug settles it. Otherwise the first that was not checked does."""
        if not case.examples:
            raise InputError("its finding is in a damaged file")
        results = []
        for finding, mode_name, is_original in _trials(examiner, case):
            results.append(self._of_graph(examiner, case, finding, mode_name, is_original=is_original))
            if results[-1].state == FAILS:
                return results[-1]
            if results[-1].state == NOT_CHECKED and results[-1].finding:
                break
        return max(results, key=lambda one: (one.state == NOT_CHECKED, bool(one.finding), bool(one.reason)))

    def _of_graph(
        self, examiner: Examiner, case: RetestCase, finding: Finding, mode_name: str, *, is_original: bool
    ) -> _Result:
        run = tried_afresh(examiner, finding, mode_name)
        judgement, what = run.judgement, f"its {'original ' if is_original else ''}graph"
        if judgement.verdict == ABORTED:
            raise MisfuseError(f"{case.bucket} could not be retested: {judgement.detail}")
        gives = f"{what} gives {judgement.verdict} in {mode_name}"
        is_same = is_same_bug(run, finding, case)
        if is_same and judgement.signature and not is_original:
            return _Result(FAILS, gives)
        if judgement.is_finding and not is_same:
            self._check_works(examiner, run)
        if not (is_same or judgement.is_finding):
            if passes(run, finding) or (mode_name != finding.mode and self._is_removed(examiner, run)):
                return _Result(PASSES)
            return _Result(NOT_CHECKED, f"{gives}: {headline(judgement.detail)[:200]}")
        if (
            not is_original
            and mode_name == finding.mode
            and (anew := refiled(examiner, case, finding, run, self._name))
        ):
            how = "in other words" if judgement.signature else "with another blame"
            return _Result(FAILS, f"{gives}, {how}", anew)
        if is_same and not is_original:
            return _Result(FAILS, gives)
        if explanation := explaining_bug(examiner, case, run):
            other, is_rest_right = explanation
            if is_original and is_rest_right:
                return _Result(PASSES, f"{what} fails only through another bug, {other}")
            return _Result(NOT_CHECKED, f"{gives} through another bug, {other}, which may hide this one")
        if is_same:
            return _Result(FAILS, f"its shrunk graph passes, but {gives}")
        return self._of_other_failure(examiner, finding, run, gives)

    @property
    def _name(self) -> str:
        return self._campaign or RETEST

    def _of_other_failure(self, examiner: Examiner, finding: Finding, run: JudgedRun, gives: str) -> _Result:
        """A failure of another kind may hide this bug, and is a finding of its own."""
        if (failure := confirm(examiner, run)) is None:
            return _Result(NOT_CHECKED, f"{gives}, which is another failure, and did not show again")
        found = further_finding(examiner, failure, finding, self._name)
        return _Result(NOT_CHECKED, f"{gives}, which is another failure, {found.id}, and may hide this one", found)

    def _check_works(self, examiner: Examiner, run: JudgedRun) -> None:
        """Raises InputError for a broken mode, whose one error would otherwise be taken for every bug's new wording."""
        target = examiner.session.target
        if (key := (target.label, target.device, run.mode.name)) not in self._working:
            self_test(examiner, run.mode)
            self._working.add(key)

    def _is_removed(self, examiner: Examiner, run: JudgedRun) -> bool:
        """Whether this release lacks the whole mode. A mode that refuses only this graph may still have the bug."""
        try:
            if run.judgement.verdict == "unsupported":
                self._check_works(examiner, run)
        except RemovedMode:
            return True
        return False

    def _of_pass(self, examiner: Examiner, case: RetestCase, remark: str) -> _Result:
        target = examiner.session.target
        if reason := case.why_no_fix(build_of(examiner.session)):
            return _Result(PASSES, reason)
        # The build that a finding was recorded on may be gone. Any other build that shows the bug will then do.
        stand_ins = [replace(case.examples[0], target=f"{target.name}@{name}") for name in self._builds]
        for finding in case.examples:
            if not (problem := self._controls.problem(finding, finding.mode, target.device)):
                continue
            others = [one for one in (*case.examples, *stand_ins) if one is not finding]
            others = [one for one in others if not (target.build and one.build == target.build)]
            if any(self._controls.shows(finding, other) for other in others):
                continue
            if finding.build and finding.build == target.build:
                problem = "no build that had the bug is here as a control; name one with --build old=PYTHON"
            return _Result(NOT_CHECKED, f"its graphs pass, but {problem}")
        return _Result(FIXED, remark)


def _trials(examiner: Examiner, case: RetestCase) -> Iterator[tuple[Finding, str, bool]]:
    """Yields each graph to run, its mode, and whether it is an original. Raises InputError if one cannot run here."""
    target, framework = examiner.session.target, examiner.framework
    for is_original, findings in ((False, case.examples), (True, case.originals)):
        for finding in findings:
            check_mode(finding, target.custom)
            if reason := why_unavailable(find_mode(framework, finding.mode), target.device):
                raise InputError(f"{finding.mode} {reason}")
            yield finding, finding.mode, is_original
            for name in () if is_original else finding.failing_modes.split():
                mode = framework.mode_named(name)
                if mode and name != finding.mode and not why_unavailable(mode, target.device):
                    yield finding, name, False
