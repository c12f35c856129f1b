"""A quick check of a target, so that a broken install is reported once and not as a thousand findings."""

from fuzzer.errors import InputError
from fuzzer.graph.parser import parse
from oracles.examiner import Examiner

_GRAPH = """
x = input((2, 3), "float32", values=[1, 2, 3, 4, 5, 6])
y = input((2, 3), "float32", values=[6, 4, 2, 0, -2, -4])
output(x * y + x)
"""


def self_test(examiner: Examiner) -> None:
    target = examiner.session.target
    for result in examiner.in_every_mode(parse(_GRAPH)):
        if result.judgement.verdict != "ok":
            detail = " ".join(result.judgement.detail.split())[:600]
            raise InputError(
                f"{target.label}:{result.mode.name} cannot compute x * y + x, so its install in {target.python}"
                f" or its compiler is broken: {detail}"
            )
