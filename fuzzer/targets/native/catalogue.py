"""Each environment's own samples of its ops, as graph text. They are harvested once, and cached.

A framework may have several harvesters. Each has a file of its own in the cache, so that a change to one repeats only
that one's work.
"""

import hashlib
import json
import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path
from typing import Any

from fuzzer.errors import MachineError, MisfuseError
from fuzzer.targets import faults
from fuzzer.targets.child import start
from fuzzer.targets.emit.program import environment_of
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.framework import NativeSupport
from fuzzer.targets.install.environments import cache_folder
from fuzzer.targets.native.names import catalogue_folder
from fuzzer.targets.pulse import PULSE
from fuzzer.targets.run.fork_server import environment_for
from fuzzer.targets.run.session import Session

# From the name of each entry, such as "nn.functional.interpolate.bicubic", to its samples.
Entries = dict[str, list[str]]
SAMPLES = "harvest"  # the harvester that every framework with a catalogue has
_IMPORT = re.compile(r"^from [\w.]+\.runtime\.(\w+) import", re.MULTILINE)


def _native(session: Session) -> NativeSupport:
    assert session.framework.native is not None
    return session.framework.native


def _harvester_text(native: NativeSupport, harvester: str) -> str:
    """Gives its source, and that of the files beside it that it imports."""
    texts: dict[str, str] = {}
    names = ["names", harvester]
    for name in names:
        path = files(native.package) / "runtime" / f"{name}.py"
        if name not in texts and path.is_file():
            texts[name] = path.read_text(encoding="utf-8")
            names += _IMPORT.findall(texts[name]) if harvester != SAMPLES else []
    return "".join(texts.values())


def _path(session: Session, suffix: str, harvester: str = SAMPLES) -> Path:
    """Another release, commit or harvester gets other files."""
    native, version = _native(session), session.version()
    source = _harvester_text(native, harvester)
    key = hashlib.sha256(f"{version} {session.commit()} {source}".encode()).hexdigest()[:16]
    with faults.machine_errors(cache_folder()):
        catalogue_folder(native).mkdir(parents=True, exist_ok=True)
    return catalogue_folder(native) / f"{key}{suffix}"


def live_names(session: Session) -> list[str]:
    source = f"answer = sorted({runtime_module(_native(session).package, 'names')}.tensor_ops())"
    return list(session.start(session.framework.baseline).prepare(source))


def learn_names(session: Session) -> None:
    """After this, the tensor ops of the session's own release can be named."""
    if not (path := _path(session, ".names")).exists():
        names, unfinished = live_names(session), path.with_suffix(f".{os.getpid()}")
        with faults.machine_errors(cache_folder()):
            try:
                unfinished.write_text("\n".join(names))
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)


class Catalogue:
    """Harvesting takes most of a minute, in a process of its own. A campaign can run portable graphs meanwhile."""

    def __init__(self, session: Session, harvester: str = SAMPLES) -> None:
        learn_names(session)
        self._path, self._label = _path(session, ".json", harvester), session.target.label
        self._log_start = 0
        self._harvester = None if self._path.exists() else self._start_harvester(session, harvester)

    def _start_harvester(self, session: Session, harvester: str) -> "subprocess.Popen[bytes]":
        framework = session.framework
        store = f"{runtime_module(__package__, 'store_catalogue')}.store"
        harvest = f"{runtime_module(_native(session).package, harvester)}.harvest"
        with faults.machine_errors(cache_folder()), self._path.with_suffix(".log").open("ab") as log:
            self._log_start = log.tell()  # what is before it comes from earlier harvests
            return subprocess.Popen(
                [session.target.python, start.__file__, f"{store}({harvest}, {str(self._path)!r})"],
                env=environment_for(environment_of(framework, framework.baseline, "cpu")),
                cwd=self._path.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def is_ready(self) -> bool:
        return self._harvester is None or self._harvester.poll() is not None

    def entries(self) -> Entries:
        return Entries(self.contents())

    @PULSE.waiting()
    def contents(self) -> Any:
        """Waits for the harvest. Raises MisfuseError if that failed, and MachineError if the machine is to blame."""
        with faults.machine_errors(cache_folder()):
            if self._harvester and self._harvester.wait():
                raise self._failure(self._harvester.returncode)
            return json.loads(self._path.read_bytes())

    def _failure(self, status: int) -> MisfuseError:
        problem = f"the catalogue of {self._label} cannot be harvested"
        if signal_name := faults.outside_signal(status):
            return MachineError(f"{problem}: {faults.killed('its process', signal_name)}")
        log = self._path.with_suffix(".log").read_bytes()[self._log_start :].decode(errors="replace")
        last = log.strip().rpartition("\n")[2]
        folders = [cache_folder(), faults.scratch_folder()]
        if fault := faults.fault_in_text(last, folders) or faults.fault_of_disk(cache_folder()):
            return MachineError(f"{problem}: {fault}")
        return MisfuseError(f"{problem}: {last[:300]}")

    def close(self) -> None:
        if self._harvester:
            self._harvester.kill()
            self._harvester.wait()
