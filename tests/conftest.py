import copy
import gc
import logging
import os
import re
import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from fuzzer.log import logging_to
from fuzzer.targets.frameworks import BUILT_IN
from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target
from oracles.examiner import Examiner
from tests.support import caching_compiler
from tests.support.fork_servers import KeptForkServers
from tests.support.helpers import corpus_of, fault_graph, findings_of

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--write-docs", action="store_true", help="rewrite the generated pages under docs/")
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    """Puts a g++ that caches what it builds on the PATH. The xdist workers inherit that PATH."""
    os.environ.pop("MISFUSE_CORPUS", None)  # no test may write to a developer's own corpus
    if sys.platform == "linux" and shutil.which("g++") and not hasattr(config, "workerinput"):
        folder = caching_compiler.install(cache_dir() / "test-compiles")
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keeps each framework's tests in one process, since starting a framework and its modes takes long."""
    # Any other -m, such as "not frameworks", must not start a download of 25 GB.
    if "cuda_wheels" not in config.getoption("markexpr"):
        items[:] = [item for item in items if not item.get_closest_marker("cuda_wheels")]
    runs_slow_tests = config.getoption("--slow") or config.getoption("--write-docs")
    for item in items:
        if item.get_closest_marker("slow") and not runs_slow_tests:
            item.add_marker(pytest.mark.skip(reason="runs only with --slow"))
        words = re.findall(r"[a-z]+", " ".join([item.name, *item.fixturenames]))
        framework = next((word for word in words if word in BUILT_IN and word != "canary"), None)
        if framework and item.get_closest_marker("frameworks"):
            item.add_marker(pytest.mark.xdist_group(framework))


def pytest_collection_finish():
    """What has been imported and collected stays to the end, so the garbage collector need not go through it."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def warnings_logged():
    messages = []
    with logging_to(lambda record: messages.append(record.getMessage()), logging.WARNING):
        yield messages


@pytest.fixture(scope="session")
def kept_fork_servers():
    with closing(KeptForkServers()) as kept:
        yield kept


@pytest.fixture
def reused_fork_servers(kept_fork_servers, monkeypatch):
    """Lets commands in this process hand their fork servers on. It is not for tests that plant a fault in one."""
    monkeypatch.setattr("fuzzer.targets.run.resources.Runners", kept_fork_servers.runners)


@pytest.fixture(scope="session")
def examiner_of():
    """Starts each framework once, whichever of its modes are named. One that cannot be installed fails its tests."""
    with ExitStack() as stack:

        @cache
        def session_of(name):
            return stack.enter_context(Session(install([parse_target(name)], {}, "cpu")[0]))

        def examiner(text):
            target = parse_target(text)
            session = copy.copy(session_of(target.name))  # the copy shares its runners
            session.target = replace(session.target, mode_names=target.mode_names)
            return Examiner(session)

        yield examiner


@pytest.fixture(scope="session")
def canary(examiner_of):
    return examiner_of("canary")


@pytest.fixture(scope="session")
def planted_findings(canary):
    """From the name of one of the canary's faults to its confirmed and shrunk findings, each worked out once."""
    return cache(lambda mode: findings_of(canary, fault_graph(mode), mode))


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


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # The pages are files. With no name resolving, the browser's own services reach nothing either.
        browser = playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser
        browser.close()
