import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target
from oracles.examiner import Examiner
from tests.support.helpers import corpus_of

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--write-support", action="store_true", help="rewrite docs/support.md from the conformance test")


@pytest.fixture(scope="session")
def examiner_of():
    """Starts each target once. One that cannot be installed fails its tests, and skips none."""
    with ExitStack() as sessions:

        @cache
        def start(target):
            return Examiner(sessions.enter_context(Session(install([parse_target(target)], {}, "cpu", print)[0])))

        yield start


@pytest.fixture(scope="session")
def canary(examiner_of):
    return examiner_of("canary")


@pytest.fixture(scope="session")
def planted_once(examiner_of, tmp_path_factory):
    modes = ("error", "slice_fusion", "kept_axis", "crash", "imprecise")
    return corpus_of(examiner_of(f"canary:{','.join(modes)}"), tmp_path_factory.mktemp("planted"), *modes)


@pytest.fixture
def planted(planted_once, tmp_path):
    """The path of a corpus with five of the canary's faults, for this test to change."""
    return shutil.copytree(planted_once.location, tmp_path / "misfuse-corpus")


@pytest.fixture(scope="session")
def torch(examiner_of):
    return examiner_of("torch")


@pytest.fixture(scope="session")
def tensorflow(examiner_of):
    return examiner_of("tensorflow")
