"""A fault of the machine is named, and is neither a finding nor a pass. A fault of a compiler stays a finding."""

import resource
import shutil
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest

from fuzzer.errors import InputError, MachineError
from fuzzer.targets.mode import Contract, Execution
from fuzzer.targets.native.catalogue import Catalogue
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner
from oracles.selftest import self_test
from tests.support.helpers import with_x

GRAPH = with_x("output(-x)")


@pytest.fixture(scope="module")
def session(canary):
    """One of its own, since some of these faults end its fork server."""
    with Session(canary.session.target) as session:
        yield session


def mode_that(session, statements, **execution):
    """A mode whose compiler runs these statements, and then does no harm."""
    build = f"import errno, os, signal, subprocess\n{statements}\nreturn model"
    return replace(find_mode(session.framework, "clean"), build=build, execution=Execution(**execution))


def outcome_of(session, statements, **more):
    return session.run(GRAPH, mode_that(session, statements, **more))


def hiding(*command):
    """Statements that run a compiler, and raise an error that does not say how it ended."""
    return f"if subprocess.run({list(command)}, capture_output=True).returncode: raise RuntimeError('compile error')"


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@contextmanager
def small_files():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_machine_fault(outcome, cause):
    assert (outcome.status, outcome.is_machine_fault) == ("aborted", True)
    assert cause in outcome.message and "\n" not in outcome.message


@pytest.mark.parametrize("name", ["KILL", "TERM", "HUP", "USR1"])
@pytest.mark.parametrize("body", ["kill -{} $$", "sh -c 'kill -{} $$'; exit $?"])
def test_a_killed_compiler_is_the_machines_fault(name, body, session, tmp_path):
    outcome = outcome_of(session, hiding(script(tmp_path / "cxx", body.format(name))))
    assert_machine_fault(outcome, f"cxx was killed by SIG{name}")
    assert "compile error" in outcome.log


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("part", ["cc1plus", "as", "ld"])
@pytest.mark.parametrize("name", ["TERM", "HUP", "SEGV"])
def test_a_part_of_gcc_that_is_killed_is_told_from_one_that_crashes(part, name, session, tmp_path):
    script(tmp_path / part, f"kill -{name} $$")
    command = ["g++", f"-B{tmp_path}", "-shared", "-xc++", "/dev/null", "-o", str(tmp_path / "out")]
    outcome = outcome_of(session, hiding(*command))
    if name == "SEGV":
        assert outcome.status == "error"
    else:
        assert_machine_fault(outcome, f"{part} was killed by SIG{name}")


@pytest.mark.parametrize("body", ["kill -SEGV $$", "echo '  7 | throw \"out of memory\";'; exit 1"])
def test_a_compiler_that_crashes_or_rejects_its_code_is_a_finding(body, session, tmp_path):
    assert outcome_of(session, hiding(script(tmp_path / "cxx", body))).status == "error"


def test_a_run_that_went_on_without_its_killed_compiler_is_no_pass(session):
    assert_machine_fault(outcome_of(session, "subprocess.run(['sh', '-c', 'kill $$'])"), "killed by SIGTERM")
    assert outcome_of(session, "p = subprocess.Popen(['sleep', '9']); p.kill(); p.wait()").status == "ran"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("OSError(errno.ENOSPC, '')", "is full"),
        ("OSError(errno.EDQUOT, '')", "quota"),
        ("OSError(errno.EROFS, '')", "read-only"),
        ("OSError(errno.EMFILE, '')", "no file handles"),
        ("OSError(errno.EIO, '')", "could not be read"),
        ("MemoryError()", "out of memory"),
    ],
)
def test_the_error_behind_a_frameworks_own_is_seen(error, cause, session):
    statements = f"raise NotImplementedError('lowering failed') from {error}"
    mode = replace(mode_that(session, statements), contract=Contract(refusals="NotImplementedError"))
    assert_machine_fault(session.run(GRAPH, mode), cause)


@pytest.mark.parametrize("statements", ["raise ValueError('protobuf parsing failed')", "os.abort()"])
def test_the_disk_is_looked_at_when_an_error_does_not_mention_it(statements, session):
    assert outcome_of(session, statements).status in ("error", "crash")
    with small_files():
        assert_machine_fault(outcome_of(session, statements), "the scratch folder")


def test_a_scratch_folder_that_was_removed_costs_one_run(session):
    shutil.rmtree(session.start(session.framework.baseline).server.log.parent)
    assert_machine_fault(outcome_of(session, "pass"), "the scratch folder")
    assert outcome_of(session, "pass").status == "ran"


@pytest.mark.parametrize(
    ("size", "expected"), [(2**20, ("aborted", True)), (2**33, ("aborted", False)), (2**60, ("error", False))]
)
def test_a_failed_allocation_is_judged_by_its_size(size, expected, session):
    text = f"you tried to allocate {size} bytes. Error code 12 (Cannot allocate memory)"
    outcome = outcome_of(session, f"raise RuntimeError({text!r})")
    assert (outcome.status, outcome.is_machine_fault) == expected


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP, signal.SIGSTOP])
def test_a_runner_that_is_killed_or_suspended_is_only_aborted(number, session):
    outcome = outcome_of(session, f"os.kill(os.getpid(), {int(number)})", timeout=1)
    assert (outcome.status, outcome.is_machine_fault, outcome.was_killed) == ("aborted", False, True)


def test_a_name_that_the_compiler_lost_is_a_finding(session):
    rewritten = "model.__code__ = (lambda *_: buf3).__code__.replace(co_name='model')"
    assert outcome_of(session, rewritten).status == "error"


def test_a_fault_during_a_warm_up_is_no_broken_install_and_leaves_no_half_of_a_library(canary, tmp_path, monkeypatch):
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path))
    command = [script(tmp_path / "cxx", 'echo half > "$2"; kill -KILL $$'), "-o", str(tmp_path / "probe.so")]
    with Session(canary.session.target) as session:
        with pytest.raises(MachineError, match="cxx was killed by SIGKILL"):
            session.start(mode_that(session, "", warmup=f"import subprocess; subprocess.run({command})"))
        assert not (tmp_path / "probe.so").exists()
        with pytest.raises(InputError, match="cannot start"):
            session.start(mode_that(session, "", warmup="import no_such_module"))
        with pytest.raises(MachineError, match="killed by SIGKILL"):
            session.start(mode_that(session, "", warmup="import os; os.kill(os.getpid(), 9)"))


def test_a_fault_during_a_self_test_is_no_broken_install(session):
    with pytest.raises(MachineError, match="is full"):
        self_test(Examiner(session), mode_that(session, "raise OSError(errno.ENOSPC, '')"))


@pytest.mark.frameworks
def test_a_killed_harvest_of_onnxruntime_is_the_machines_fault_and_is_not_cached(examiner_of, tmp_path, monkeypatch):
    session = examiner_of("onnxruntime").session
    session.version()
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path))
    catalogue = Catalogue(session)
    catalogue.close()
    with pytest.raises(MachineError, match="killed by SIGKILL"):
        catalogue.entries()
    assert not list(tmp_path.rglob("*.json"))
