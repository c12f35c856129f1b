"""Reads a user's git repository, and builds its commits in a clone of misfuse's own.

Nothing here writes to the user's repository. The clone and the logs are in the private part of misfuse's cache.
"""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from corpus.replay.bisect_trials import digest_of
from corpus.store.private_files import make_private_folder, private_path
from fuzzer.errors import InputError, MachineError
from fuzzer.targets import faults
from fuzzer.targets.install.environments import cache_folder
from fuzzer.targets.run.fork_server import environment_for

DEFAULT_PYTHON = ".venv/bin/python"
DEFAULT_BUILD_HOURS = 6
_END_OF_LOG_BYTES = 4000


@dataclass(frozen=True)
class BuildCommand:
    """How a checkout becomes an interpreter. It comes only from the user, and never from a corpus."""

    command: str  # for the shell, in the root of the checkout
    python: str = DEFAULT_PYTHON  # the interpreter that it leaves, counted from that root
    seconds: float = DEFAULT_BUILD_HOURS * 3600


class DoesNotBuild(Exception):
    """The message says how the build failed, and where its output is."""


@cache
def _variables_of_a_repository() -> frozenset[str]:
    if not shutil.which("git"):
        raise InputError("bisecting commits needs git, which is not on the PATH")
    return frozenset(subprocess.check_output(["git", "rev-parse", "--local-env-vars"], text=True).split())


def _environment() -> dict[str, str]:
    """In a git hook, variables such as GIT_DIR would turn a checkout in the clone on the user's own repository."""
    return {name: value for name, value in environment_for({}).items() if name not in _variables_of_a_repository()}


def _git(folder: Path, *arguments: str, may_find_nothing: bool = False) -> str:
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(
        command, env=_environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode and not (may_find_nothing and done.returncode == 1):
        if fault := faults.fault_in_text(done.stderr, [cache_folder()]):
            raise MachineError(fault)
        raise InputError(f"`git {arguments[0]}` failed in {folder}: {' '.join(done.stderr.split())[:500]}")
    return done.stdout.strip()


class Repository:
    """The user's repository, which is only read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.git_folder = (folder / _git(folder, "rev-parse", "--git-common-dir")).resolve()

    def commit(self, revision: str) -> str:
        question = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not (commit := _git(self._folder, *question, may_find_nothing=True)):
            raise InputError(f"{self._folder} has no commit {revision!r}")
        return commit

    def subject(self, commit: str) -> str:
        return _git(self._folder, "log", "-1", "--no-show-signature", "--format=%s", commit, "--")

    def merge_base(self, one: str, other: str) -> str:
        if not (base := _git(self._folder, "merge-base", one, other, may_find_nothing=True)):
            raise InputError(f"--good and --bad have no history in common; if {self._folder} is shallow, fetch more")
        return base

    def suspects(self, newest: str, cleared: list[str]) -> list[str]:
        """The ancestors of `newest` that are no ancestors of a cleared commit. Those that halve them best are first."""
        lines = _git(self._folder, "rev-list", "--bisect-all", newest, "--not", *cleared, "--").splitlines()
        return [line.split()[0] for line in lines]

    def just_before(self, newest: str, cleared: list[str]) -> list[str]:
        """The parents of those suspects that are no suspects themselves, the newest first."""
        lines = _git(self._folder, "rev-list", "--boundary", newest, "--not", *cleared, "--").splitlines()
        return [line[1:] for line in lines if line.startswith("-")]


class Checkout:
    """A clone in which one commit after another is built. What a build leaves stays, so the next is incremental."""

    def __init__(self, repository: Repository, build: BuildCommand) -> None:
        self._repository, self._build = repository, build
        self._folder = private_path("bisect") / digest_of(str(repository.git_folder), build.command)
        self.tree = self._folder / "tree"
        self._checked_out_at = 0.0

    @contextmanager
    def locked(self) -> Iterator[None]:
        with faults.machine_errors(cache_folder()):
            make_private_folder()
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = (self._folder / "lock").open("w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another bisection is building in {self.tree}; wait for it to end") from None
            yield

    def remove(self) -> None:
        """Deletes the clone and what was built in it. The logs of the builds that failed stay."""
        (self._folder / "cloned").unlink(missing_ok=True)
        shutil.rmtree(self.tree, ignore_errors=True)

    def built(self, commit: str) -> str:
        """Gives the interpreter of this commit. Raises DoesNotBuild, or MachineError if the commit is not to blame."""
        self._check_out(commit)
        log, python = self._folder / f"{commit[:12]}.log", self.tree / os.path.expanduser(self._build.python)
        problem = self._run_build(log)
        if not problem and not shutil.which(python):
            problem = f"the build left no interpreter at {self._build.python}, which --python names"
        if problem:
            raise DoesNotBuild(f"{problem}; its output is in {log}")
        log.unlink()
        return str(python)

    def _check_out(self, commit: str) -> None:
        if not ((self._folder / "cloned").exists() and self.tree.exists()):
            self.remove()
            _git(
                self._folder, "clone", "--quiet", "--shared", "--no-checkout", str(self._repository.git_folder), "tree"
            )
            (self._folder / "cloned").touch()
        # Python takes a file for unchanged if its size is the same, and its time is the same to the second.
        if int(now := time.time()) == int(self._checked_out_at):
            time.sleep(1.02 - now % 1)
        (self.tree / ".git" / "index.lock").unlink(missing_ok=True)  # a search that was killed may have left it
        _git(self.tree, "checkout", "--quiet", "--force", "--detach", commit)
        self._checked_out_at = time.time()

    def _run_build(self, log: Path) -> str:
        """Gives what went wrong, or an empty text."""
        with faults.machine_errors(cache_folder()), log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = psutil.Popen(self._build.command, shell=True, cwd=self.tree, env=_environment(), **streams)
        try:
            status = process.wait(self._build.seconds)
        except psutil.TimeoutExpired:
            return f"the build did not end within --build-timeout, {self._build.seconds:g} s"
        finally:
            _end_with_children(process)
        if not status:
            return ""
        if signal_name := faults.outside_signal(status):
            raise MachineError(faults.killed("the build", signal_name))
        with log.open("rb") as output:
            output.seek(max(log.stat().st_size - _END_OF_LOG_BYTES, 0))
            if fault := faults.fault_in_text(output.read().decode(errors="replace"), [cache_folder()]):
                raise MachineError(f"{fault}; the build's output is in {log}")
        return f"the build exited with status {status}"


def _end_with_children(process: psutil.Popen) -> None:
    if process.returncode is not None:
        return
    with suppress(psutil.Error):
        for one in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                one.kill()
        process.wait()
