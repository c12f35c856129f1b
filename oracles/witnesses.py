"""The other frameworks, for a second opinion when a baseline disagrees with the reference."""

from collections.abc import Iterator
from itertools import islice

from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.session import Session
from fuzzer.targets.target import Installed, Target, device_for, existing_python
from oracles.examiner import Examiner

# Starting a framework takes seconds, and two opinions settle who is wrong.
MOST_WITNESSES = 2
_QUICKEST_FIRST = ("onnxruntime", "jax", "torch")


def witnesses(accused: Examiner) -> Iterator[Examiner]:
    """Some that are installed already. Each runs only while it is asked, which is seldom."""
    for target in islice(_peers(accused.session.target), MOST_WITNESSES):
        with Session(target) as session:
            session.deadline = accused.session.deadline
            yield Examiner(session)


def _peers(accused: Installed) -> Iterator[Installed]:
    names = dict.fromkeys([*_QUICKEST_FIRST, *(framework.name for framework in real_frameworks())])
    for target in () if accused.framework.planted else map(Target, names):
        device = device_for(target.framework, accused.device)
        if target.name != accused.name and (python := existing_python(target, device)):
            yield Installed(target.name, python=python, device=device)
