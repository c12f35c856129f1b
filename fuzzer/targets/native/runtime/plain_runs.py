"""Takes the place of a program's own `run`. Unlike that, it goes on after a call that the framework refuses."""

from typing import Any

from fuzzer.targets.child.provided import plain_run

ANSWER: list[object] = []


def run(calls: list[Any]) -> list[Any]:
    runs = []
    for arguments in calls:
        try:
            results, remarks = plain_run(arguments)
        except Exception as error:
            results, remarks = [], {"refusal": f"{type(error).__name__}: {error}"}
        runs.append(results)
        ANSWER.append(remarks)
    return runs
