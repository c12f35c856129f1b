"""A quick check of a target, so that a broken install is reported once and not as a thousand findings."""

from dataclasses import replace

from fuzzer.errors import InputError
from fuzzer.graph.parser import parse
from fuzzer.targets.environments import Notify
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.session import Session
from fuzzer.targets.target import Installed, Target, install, resolve_device
from oracles.examiner import Examiner

_GRAPH = """
x = input((2, 3), "float32", values=[1, 2, 3, 4, 5, 6])
y = input((2, 3), "float32", values=[6, 4, 2, 0, -2, -4])
output(x * y + x)
"""


def self_test(examiner: Examiner) -> None:
    examiner.session.check_device()
    target = examiner.session.target
    for result in examiner.in_every_mode(parse(_GRAPH)):
        if result.judgement.verdict != "ok":
            detail = " ".join(result.judgement.detail.split())[:600]
            raise InputError(
                f"{target.label}:{result.mode.name} cannot compute x * y + x, so its install in {target.python}"
                f" or its compiler is broken: {detail}"
            )


def working_targets(device: str, notify: Notify) -> list[Installed]:
    """Every real framework. Nobody asked for one by name, so one that cannot run here is reported and left out."""
    device, targets = resolve_device(device), []
    notify("No -t was given, so using every framework.")
    for framework in real_frameworks():
        try:
            [target] = install([Target(framework.name)], {}, device, notify)
            with Session(replace(target, mode_names=(framework.baseline.name,))) as session:
                self_test(Examiner(session))
            targets.append(target)
        except InputError as error:
            notify(f"Leaving out {framework.name}: {error}")
    if not targets:
        raise InputError("no framework can run here, for the reasons above")
    return targets
