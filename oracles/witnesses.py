"""The other frameworks, for a second opinion when a baseline disagrees with the reference."""

from collections.abc import Iterator

from fuzzer.targets.frameworks import FRAMEWORKS
from fuzzer.targets.session import Session
from fuzzer.targets.target import Installed, Target, existing_python
from oracles.examiner import Examiner


def witnesses(accused: Examiner) -> Iterator[Examiner]:
    """Those that are installed already. Each runs only while it is asked, which is seldom."""
    target = accused.session.target
    for name, framework in FRAMEWORKS.items():
        is_peer = name != target.name and not framework.planted and not target.framework.planted
        if is_peer and (python := existing_python(Target(name), target.device)):
            with Session(Installed(name, python=python, device=target.device)) as session:
                session.deadline = accused.session.deadline
                yield Examiner(session)
