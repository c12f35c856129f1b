"""The other frameworks, for a second opinion when a baseline disagrees with the reference."""

import atexit
from collections.abc import Iterator
from functools import cache
from itertools import islice

from fuzzer.targets.frameworks import QUICKEST_FIRST, real_frameworks
from fuzzer.targets.run.resources import Resources
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, Target, device_for, existing_python
from oracles.examiner import Examiner

# Starting a framework takes seconds, and two opinions settle who is wrong.
MOST_WITNESSES = 2


def witnesses(accused: Examiner) -> Iterator[Examiner]:
    """Yields some installed frameworks. Each starts when it is first asked, and ends with this process."""
    for target in islice(_peers(accused.session.target), MOST_WITNESSES):
        yield Examiner(_session(target, accused.session.resources)).until(accused.session.request.deadline)


@cache
def _session(target: Installed, resources: Resources) -> Session:
    session = Session(target, resources)
    atexit.register(session.close)
    return session


def _peers(accused: Installed) -> Iterator[Installed]:
    names = dict.fromkeys([*QUICKEST_FIRST, *(framework.name for framework in real_frameworks())])
    for target in () if accused.framework.planted else map(Target, names):
        device = device_for(target.framework, accused.device)
        if target.name != accused.name and (python := existing_python(target, device)):
            yield Installed(target.name, python=python, device=device)
