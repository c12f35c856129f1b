"""Finds the pass or option without which a failure vanishes."""

from fuzzer.log import log
from fuzzer.targets.mode import Mode, Switch
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import is_same_failure
from oracles.investigate.records import Blame
from oracles.selftest import control_for
from oracles.verdicts import ABORTED


def find_switch(examiner: Examiner, failure: JudgedRun, found: Blame) -> None:
    """Fills in `found` as it goes, so that a deadline loses only the switches that were not tried yet."""
    if failure.baseline_run.judgement.is_finding:
        return  # no optimisation is to blame
    for switch in failure.mode.switches:
        if examiner.session.target.device not in switch.mode.devices:
            continue
        if switch.matters_for and not switch.matters_for(failure.baseline_run.graph):
            continue
        # A switch that changes its process gets a fresh one. The warm runner that screens must not be that one.
        is_lasting = switch.mode.compilation.process_state != failure.mode.compilation.process_state
        trial = (examiner.screening(False) if is_lasting else examiner).run_mode(failure.baseline_run, switch.mode)
        if is_cured(trial, failure):
            found.switches_tried.append(switch.label)
            found.switch, found.switch_id = switch.label, switch.id
            return
        if _is_broken(examiner, switch, is_suspect=not is_same_failure(trial, failure)):
            found.switches_broken.append(switch.label)
        elif trial.judgement.is_reported:
            found.switches_tried.append(switch.label)


def is_cured(trial: JudgedRun, failure: JudgedRun) -> bool:
    """Whether the trial ran, and its values are inside the bounds that the failure's were outside."""
    if trial.outcome.status != "ran" or trial.judgement.verdict == ABORTED:
        return False
    return not (trial.judgement.is_finding if failure.judgement.is_finding else trial.judgement.is_reported)


def _is_broken(examiner: Examiner, switch: Switch, *, is_suspect: bool) -> bool:
    """Whether this version of the framework rejects the switch, or does not know it. The user is told once."""
    problems = examiner.session.switch_problems
    if switch.id not in problems:
        problems[switch.id] = unknown_switch_problem(examiner, switch)
    if is_suspect and not problems[switch.id]:
        # The trial failed in a new way. If a trivial graph does too, then it is the switch that fails.
        problems[switch.id] = _control_problem(examiner, switch.mode)
    if problem := problems[switch.id]:
        message = f"Blame cannot turn off {switch.label} in this version of {examiner.session.target.label}"
        log.warning(f"{message}: {problem}")
    return problem is not None


def unknown_switch_problem(examiner: Examiner, switch: Switch) -> str | None:
    if not switch.check:
        return None
    baseline = examiner.framework.baseline_of(switch.mode)
    return _control_problem(examiner, baseline.with_setup(switch.check))


def _control_problem(examiner: Examiner, mode: Mode) -> str | None:
    outcome = examiner.session.plain().run(control_for(mode), mode)
    return None if outcome.status == "ran" else " ".join(outcome.message.split())[:200] or outcome.status
