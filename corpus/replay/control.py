"""The control for a claim that a bug is gone: the build that a finding was recorded on must still fail here.

A graph that passes proves nothing by itself. The bug may need another CPU or a GPU, or may show only by chance.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from corpus.replay.plan import recorded_build
from corpus.store.finding import Finding
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, find_mode, install
from oracles.examiner import Examiner, JudgedRun
from oracles.names import NAME_DEPENDENT, varying_names
from oracles.verdicts import ABORTED

_FLAKY_TRIES = 20
_MOST_RUNNING = 2  # each is a whole framework in memory


def tried_again(examiner: Examiner, finding: Finding, mode_name: str) -> JudgedRun:
    """Runs a finding in one mode. One pass says little of a flaky bug, so that is run in many fresh processes."""
    finding.check_can_run()
    mode = find_mode(examiner.framework, mode_name)
    examiner = varying_names(examiner, finding.verdict == NAME_DEPENDENT)
    result = examiner.examine(finding.parsed, mode)
    for _ in range(_FLAKY_TRIES if finding.is_flaky else 0):
        if result.outcome.status != "ran" or result.judgement.is_reported:
            break
        examiner.refresh(mode)
        result = examiner.examine(finding.parsed, mode)
    return result


def tried_afresh(examiner: Examiner, finding: Finding, mode_name: str) -> JudgedRun:
    """Runs a finding as it was confirmed: in a process that has run nothing else."""
    examiner.refresh(find_mode(examiner.framework, mode_name))
    return tried_again(examiner, finding, mode_name)


def passes(run: JudgedRun, finding: Finding) -> bool:
    """Whether the finding's graph now does as it should. A call that crashed the baseline may rightly be refused."""
    if run.judgement.is_right:
        return True
    is_refused = (
        run.judgement.verdict == "undefined" and run.outcome.status == run.baseline_run.outcome.status == "error"
    )
    return is_refused and finding.in_baseline and finding.verdict in ("crash", "hang")


class Controls(ExitStack):
    """Starts each recorded build when it is first needed. A release that is missing is installed."""

    def __init__(self, builds: Mapping[str, str], custom: tuple[CustomMode, ...]) -> None:
        super().__init__()
        self._builds, self._custom = builds, custom
        self._examiners: dict[tuple[str, str], Examiner | str] = {}  # or else why that build cannot run

    def problem(self, finding: Finding, mode_name: str, device: str) -> str | None:
        """Why a pass of this finding, in this mode and on this device, does not show a fix. None if it does."""
        if device != finding.device:
            return f"it was recorded on {finding.device}, and ran on {device}"
        examiner = self._examiner_for(finding)
        if isinstance(examiner, str):
            return f"{finding.release}, where it was recorded, cannot be run as a control: {examiner}"
        judgement = tried_afresh(examiner, finding, mode_name).judgement
        if judgement.verdict == ABORTED:
            raise MisfuseError(f"the control for {finding.id} could not run: {judgement.detail}")
        if judgement.is_finding or judgement.verdict == finding.verdict:
            return None
        problem = f"{finding.release}, where it was recorded, gives {judgement.verdict} here too"
        if finding.hardware != hardware(device):
            return f"{problem}, so the bug may need the hardware that it was found on, {finding.hardware}"
        if finding.build:
            return f"{problem}; name the build that still has the bug with --build {finding.build}=PYTHON"
        return problem

    def shows(self, finding: Finding, other: Finding) -> bool:
        """Whether the finding gets its own verdict on the build that `other` was recorded on."""
        examiner = self._examiner_for(other)
        if isinstance(examiner, str):
            return False
        return tried_afresh(examiner, finding, finding.mode).judgement.verdict == finding.verdict

    def _examiner_for(self, finding: Finding) -> Examiner | str:
        try:
            target = replace(recorded_build(finding, self._builds, self._custom), mode_names=(finding.mode,))
        except InputError as error:
            return str(error)
        key = target.label, finding.device
        self._examiners[key] = self._examiners.pop(key, "") or self._started(target, finding.device)
        started = [one for one in self._examiners.values() if isinstance(one, Examiner)]
        for least_recent in started[:-_MOST_RUNNING]:
            least_recent.session.close()  # it starts again when it is next used
        return self._examiners[key]

    def _started(self, target: Target, device: str) -> Examiner | str:
        self.callback(self._examiners.clear)  # so that these controls can be used again after they are closed
        try:
            session = self.enter_context(Session(install([target], self._builds, device)[0]))
            session.check_device()
            session.version()
        except InputError as error:
            return " ".join(str(error).split())[:300]
        return Examiner(session)
