import pytest
from hypothesis import HealthCheck, settings

from fuzzer.targets.session import Session
from fuzzer.targets.target import install, parse_target
from oracles.examiner import Examiner

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _examiner(target):
    with Session(install([parse_target(target)], {}, "cpu", print)[0]) as session:
        yield Examiner(session)


@pytest.fixture(scope="session")
def canary():
    yield from _examiner("canary")


@pytest.fixture(scope="session")
def torch():
    yield from _examiner("torch")


@pytest.fixture(scope="session")
def tensorflow():
    yield from _examiner("tensorflow")
