"""Takes the place of a program's own `run`. Unlike that, it goes on after a call that the framework refuses."""

from typing import Any

from fuzzer.targets.child.provided import plain_run
from fuzzer.targets.native.runtime.noise import Refused

ANSWER: list[object] = []


def run(calls: list[Any]) -> list[Any]:
    """Any other error is a fault of the shadows' own code. It ends the program, and there is then no reference."""
    runs = []
    for arguments in calls:
        try:
            results, remarks = plain_run(arguments)
        except Refused as refusal:
            results, remarks = [], {"refusal": str(refusal)}
        runs.append(results)
        ANSWER.append(remarks)
    return runs
