"""A quick check of a target, so that a broken install is reported once and not as a thousand findings."""

from itertools import islice

from fuzzer.errors import InputError
from fuzzer.graph.text.parser import parse
from oracles.examiner import Examiner

_GRAPH = """
x = input((2, 3), "float32", values=[1, 2, 3, 4, 5, 6])
y = input((2, 3), "float32", values=[6, 4, 2, 0, -2, -4])
output(x * y + x)
"""


def self_test(examiner: Examiner, *, baseline_only: bool = False) -> list[str]:
    """Gives the modes that this release no longer has. One that was asked for by name is an error."""
    examiner.session.check_device()
    target, removed = examiner.session.target, []
    for result in islice(examiner.in_every_mode(parse(_GRAPH)), 1 if baseline_only else None):
        if result.mode.removed and result.judgement.verdict == "unsupported":
            if target.mode_names:
                raise InputError(f"{target.label}: {result.judgement.detail}")
            removed.append(result.mode.name)
        elif result.judgement.verdict != "ok":
            detail = " ".join(result.judgement.detail.split())[:600]
            raise InputError(
                f"{target.label}:{result.mode.name} cannot compute x * y + x, so its install in {target.python}"
                f" or its compiler is broken: {detail}"
            )
    return removed
