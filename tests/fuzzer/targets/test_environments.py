"""Real uv, on a wheel that the test makes."""

import base64
import logging
import os
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cluster.settings.model import Settings
from cluster.worker import Worker
from cluster.worker.targets import Targets
from fuzzer.errors import InputError, MachineError
from fuzzer.log import logging_to
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.install import machine
from fuzzer.targets.install.environments import built_python, ensure_environment
from fuzzer.targets.install.releases import releases


@pytest.fixture(autouse=True)
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))


@pytest.fixture
def tiny(tmp_path):
    path = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return replace(find_framework("jax"), name="tiny", requirements=lambda *_: [str(path)])


def imports_tiny(python):
    return subprocess.run([python, "-c", "import tiny"]).returncode == 0


def test_builds_at_the_same_time_make_one_environment(tiny):
    notes = []
    with logging_to(notes.append), ThreadPoolExecutor(3) as pool:
        [python] = set(pool.map(lambda _: ensure_environment(tiny, "1", "cpu"), range(3)))
    assert imports_tiny(python)
    assert sum(note.getMessage().startswith("Installing") for note in notes) == 1


def test_an_interrupted_build_is_redone(tiny):
    def interrupt(note):
        if "Resolved" in note.getMessage():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), logging_to(interrupt, logging.DEBUG):
        ensure_environment(tiny, "1", "cpu")
    assert built_python(tiny, "1", "cpu") is None
    assert imports_tiny(ensure_environment(tiny, "1", "cpu"))


def test_an_install_that_the_machine_ends_is_its_fault_and_leaves_nothing(tiny, tmp_path, monkeypatch):
    (uv := tmp_path / "killed-uv").write_text("#!/bin/sh\nkill -KILL $$\n")
    uv.chmod(0o755)
    monkeypatch.setattr("uv.find_uv_bin", lambda: str(uv))
    with pytest.raises(MachineError, match="uv was killed by SIGKILL"):
        ensure_environment(tiny, "1", "cpu")
    assert [path.suffix for path in (tmp_path / "cache/environments").iterdir()] == [".lock"]


@pytest.fixture
def private_index(tiny, tmp_path, monkeypatch):
    """Serves the wheel on loopback to whoever has the password. Only the section [install] of pip's file names it."""
    [wheel] = tmp_path.glob("*.whl")
    pages = {
        "/simple/tiny/": f'<a href="/{wheel.name}">{wheel.name}</a>'.encode(),
        f"/{wheel.name}": wheel.read_bytes(),
    }

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'sesame1:sesame2').decode()}"
            page = pages.get(self.path, b"") if is_known else b""
            self.send_response(200 if page else 404 if is_known else 401)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page if self.command == "GET" else b"")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Index) as server:
        address = f"http://sesame1:sesame2@127.0.0.1:{server.server_port}/simple"
        (tmp_path / "pip.conf").write_text(f"[install]\nindex-url = {address}\n")
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_")) and name != "UV_CACHE_DIR"]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield replace(tiny, requirements=lambda version, _: [f"tiny=={version}"], tested_version="1")
        server.shutdown()


def test_one_index_is_listed_and_installed_from_and_its_password_stays_private(private_index, monkeypatch):
    shown, start = [], subprocess.Popen.__init__
    monkeypatch.setattr(
        subprocess.Popen, "__init__", lambda self, words, **how: shown.append(words) or start(self, words, **how)
    )
    assert releases(private_index, "cpu") == ["1"]
    with logging_to(lambda record: shown.append(record.getMessage()), logging.DEBUG):
        assert imports_tiny(ensure_environment(private_index, "1", "cpu"))
        with pytest.raises(InputError, match="cannot install tiny==2") as refusal:
            ensure_environment(private_index, "2", "cpu")
    assert "sesame" not in str([*shown, refusal.value])


def test_an_address_that_uv_cannot_read_is_shown_without_its_password(tiny, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:open/sesame@127.0.0.1/simple?token=sesame")
    with pytest.raises(InputError, match="/simple") as refusal:
        ensure_environment(tiny, "1", "cpu")
    assert "sesame" not in str(refusal.value)


def test_arm_cpus_are_told_apart(monkeypatch):
    fields = {"Features": "fp asimd sve", "CPU implementer": "0x41", "CPU part": "0xd40"}
    monkeypatch.setattr(machine, "_cpu_field", lambda name: fields.get(name, ""))
    assert machine.hardware.__wrapped__("cpu") == "Arm 0x41:0xd40 (sve)"


def test_a_framework_that_cannot_be_installed_is_an_error_only_if_it_was_named(monkeypatch, warnings_logged):
    with pytest.raises(InputError, match="cannot install apache-tvm"):
        list(Targets(Settings(seed=0, targets=["tvm", "canary"]), 0).install())
    monkeypatch.setattr(
        "cluster.settings.model.real_frameworks", lambda: [find_framework("tvm"), find_framework("canary")]
    )
    *_, ready = Worker(Settings(seed=0), "test").prepare()
    assert warnings_logged[0].startswith("Leaving out tvm: cannot install apache-tvm")
    assert [offered.target for offered in ready.targets] == [1]
