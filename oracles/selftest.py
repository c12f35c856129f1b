"""A quick check of a mode, so that a broken install is reported once and not as a thousand findings."""

from dataclasses import replace

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import GraphError
from fuzzer.targets.framework import Mode
from oracles.examiner import Examiner, JudgedRun
from oracles.verdicts import Result

_INPUTS = """
x = input((2, 3), "float32", values=[1, 2, 3, 4, 5, 6])
y = input((2, 3), "float32", values=[6, 4, 2, 0, -2, -4])
"""
_PLAIN = "x * y + x"
# Every compiler does something to this, such as to fuse it or to drop the copy. So every probe must note something.
_FOR_PROBES = "x * x + copy(y)"
# For a mode that is about layers, and refuses a graph that has none.
_LAYER = """
x = input((1, 2, 2, 2), "float32", values=[1, 2, 3, 4, 5, 6, 7, 8])
y = input((2, 2), "float32", values=[2, 0, 1, -1])
output(relu(x @ y))
"""
# In float32, the first is three roundings, which only working shadows allow. The second must be caught.
_ROUNDING_ERROR, _PLANTED_ERROR = 4e-7, 1e-4


class RemovedMode(InputError):
    """This release of the framework no longer has the mode."""


class WrongResult(InputError):
    """The mode ran, and got the control graph wrong."""


def control_graph(expression: str = _PLAIN) -> Graph:
    """A graph that every working mode gets right."""
    return parse(f"{_INPUTS}output({expression})")


def control_for(mode: Mode, expression: str = _PLAIN) -> Graph:
    return parse(_LAYER) if mode.why_refused(control_graph(expression)) else control_graph(expression)


def self_test(examiner: Examiner, mode: Mode, *, probes: bool = False) -> None:
    """Raises InputError if the mode does not work. If only its probe or its short cuts do not, the session warns."""
    session, target = examiner.session, examiner.session.target
    is_baseline = mode is examiner.framework.baseline_of(mode)
    if is_baseline:
        session.check_device()
    is_probed = probes and bool(mode.instruments.probe) and not is_baseline
    expression = _FOR_PROBES if is_probed else _PLAIN
    result = _run(examiner, mode, expression, probe=is_probed)
    if result.outcome.is_screened and result.judgement.verdict != "ok":
        screened, result = result, _run(examiner.screening(False), mode, expression, probe=is_probed)
        if result.judgement.verdict == "ok":
            session.give_up_short_cuts(mode, screened.judgement.detail)
    if mode.contract.removed and result.judgement.verdict == "unsupported":
        raise RemovedMode(f"{target.label}: {result.judgement.detail}")
    if result.judgement.verdict != "ok":
        detail = " ".join(result.judgement.detail.split())[:600]
        raise (WrongResult if result.outcome.status == "ran" else InputError)(
            f"{target.label}:{mode.name} cannot compute {expression}, so its install in {target.python}"
            f" or its compiler is broken: {detail}"
        )
    if is_probed and not result.outcome.activity:
        session.warn_of_probe(mode, f"it saw nothing happen to {expression}")
    if is_probed and examiner.framework.installation.covered_modules and not session.covered:
        session.warn_of_probe(mode, "no line of the compiler was seen to run")


def _run(examiner: Examiner, mode: Mode, expression: str, *, probe: bool) -> JudgedRun:
    [result] = examiner.asking(probes=probe).run_pack(
        [examiner.run_baseline(control_for(mode, expression), mode)], mode
    )
    result.outcome.check_machine()
    return result


def self_test_reference(examiner: Examiner) -> None:
    """Raises InputError unless the reference for native calls tells rounding from a wrong value.

    That reference relies on private names of its framework, which any release may change.
    """
    if examiner.framework.native is None:
        return
    try:
        x = 'x = input((2, 3), "float32", values=[0.3, -1.2, 2.1, 0.7, 1.6, -0.4])'
        problem = _reference_problem(examiner, examiner.parse(f"{x}\noutput({examiner.framework.native.control})"))
    except GraphError as error:
        problem = str(error)
    if problem:
        raise InputError(
            f"misfuse's reference for native calls does not work on this version of {examiner.session.target.label}:"
            f" {' '.join(problem.split())[:600]}. A campaign can do without it, with --catalogue portable"
        )


def _reference_problem(examiner: Examiner, control: Graph) -> str | None:
    run = examiner.run_baseline(control)
    run.outcome.check_machine()
    if not run.judgement.passed:
        return f"the control graph is {run.judgement.verdict}: {run.judgement.detail}"
    for error, expected in ((_ROUNDING_ERROR, Result.PASSED), (_PLANTED_ERROR, Result.FAILED)):
        calls = [[output * np.float32(1 + error), *inputs] for output, *inputs in run.outcome.calls]
        judgement = examiner.judged(run, run.mode, replace(run.outcome, calls=calls)).judgement
        if judgement.result is not expected:
            return f"a relative error of {error:.0e} is {judgement.verdict}: {judgement.detail}"
    return None
