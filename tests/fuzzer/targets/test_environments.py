"""Real uv, on a wheel that the test makes."""

import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cluster.settings.model import Settings
from cluster.worker import Worker
from cluster.worker.targets import Targets
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.install.environments import built_python, ensure_environment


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
    with ThreadPoolExecutor(3) as pool:
        [python] = set(pool.map(lambda _: ensure_environment(tiny, "1", "cpu", notes.append), range(3)))
    assert imports_tiny(python)
    assert sum(note.startswith("Installing") for note in notes) == 1


def test_an_interrupted_build_is_redone(tiny):
    def interrupt(note):
        if "Resolved" in note:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure_environment(tiny, "1", "cpu", interrupt)
    assert built_python(tiny, "1", "cpu") is None
    assert imports_tiny(ensure_environment(tiny, "1", "cpu", print))


def test_a_framework_that_cannot_be_installed_is_an_error_only_if_it_was_named(monkeypatch):
    with pytest.raises(InputError, match="cannot install apache-tvm"):
        list(Targets(Settings(seed=0, targets=["tvm", "canary"]), 0).install())
    monkeypatch.setattr(
        "cluster.settings.model.real_frameworks", lambda: [find_framework("tvm"), find_framework("canary")]
    )
    *notices, ready = Worker(Settings(seed=0), "test").prepare()
    assert notices[0].message.startswith("Leaving out tvm: cannot install apache-tvm")
    assert [offered.target for offered in ready.targets] == [1]
