"""A quick check of a target, so that a broken install is reported once and not as a thousand findings."""

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.text.parser import parse
from fuzzer.targets.framework import Mode
from oracles.examiner import Examiner, JudgedRun

_INPUTS = """
x = input((2, 3), "float32", values=[1, 2, 3, 4, 5, 6])
y = input((2, 3), "float32", values=[6, 4, 2, 0, -2, -4])
"""
_PLAIN = "x * y + x"
# Every compiler does something to this, such as to fuse it or to drop the copy. So every probe must note something.
_FOR_PROBES = "x * x + copy(y)"


def control_graph(expression: str = _PLAIN) -> Graph:
    """A graph that every working mode gets right."""
    return parse(f"{_INPUTS}output({expression})")


def self_test(examiner: Examiner, *, baseline_only: bool = False, probes: bool = False) -> list[str]:
    """Returns the modes that this release no longer has. One that was asked for by name is an error."""
    examiner.session.check_device()
    target, removed = examiner.session.target, []
    for mode in target.modes[:1] if baseline_only else target.modes:
        is_probed = probes and bool(mode.probe) and mode is not examiner.framework.baseline_of(mode)
        expression = _FOR_PROBES if is_probed else _PLAIN
        result = _run(examiner, mode, expression, probe=is_probed)
        if mode.removed and result.judgement.verdict == "unsupported":
            if target.mode_names:
                raise InputError(f"{target.label}: {result.judgement.detail}")
            removed.append(mode.name)
        elif result.judgement.verdict != "ok":
            detail = " ".join(result.judgement.detail.split())[:600]
            raise InputError(
                f"{target.label}:{mode.name} cannot compute {expression}, so its install in {target.python}"
                f" or its compiler is broken: {detail}"
            )
        elif is_probed and not result.outcome.activity:
            examiner.session.warn_of_probe(mode, f"it saw nothing happen to {expression}")
    return removed


def _run(examiner: Examiner, mode: Mode, expression: str, *, probe: bool) -> JudgedRun:
    [result] = examiner.run_pack([examiner.run_baseline(control_graph(expression), mode)], mode, probe=probe)
    return result
