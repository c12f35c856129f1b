"""Makes a plain run of each of a program's calls. It goes on after a call that the framework refuses."""

from typing import Any

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.native.runtime.noise import Refused


def plain_runs(shadows: Any, calls: list[Any]) -> list[Any]:
    """Any other error is a fault of the shadows' own code. It ends the program, and there is then no reference."""
    runs, PROGRAM.ANSWER = [], []
    for arguments in calls:
        try:
            results, remarks = shadows.plain_run(arguments)
        except Refused as refusal:
            results, remarks = [], {"refusal": str(refusal)}
        runs.append(results)
        PROGRAM.ANSWER.append(remarks)
    return runs
