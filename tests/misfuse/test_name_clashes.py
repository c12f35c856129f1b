"""A user's modules may have the names of misfuse's own packages."""

import re
import subprocess
import sys

import pytest

from fuzzer.targets.run.runner import Runners
from tests.support.helpers import ROOT, misfuse

NAMES = ("cluster", "corpus", "fuzzer", "mutators", "oracles")
SCRIPT = """
import corpus.store
import misfuse, misfuse.plugin

found = misfuse.Corpus("misfuse-corpus")
bucket = found.buckets(verdict="error")[0]
assert "<html" in found.report() and "def model" in found.export(bucket.id)
assert misfuse.replay([found.graph(bucket.id)], "canary:error")[0]["error"] == "error"
try:
    misfuse.parse("no graph")
except misfuse.InputError:
    import cluster, fuzzer, mutators, oracles

    print(*(module.OWNER for module in (cluster, corpus.store, fuzzer, mutators, oracles)))
"""


@pytest.fixture
def project(tmp_path):
    """Four modules, and a package that also shares the name of a subpackage."""
    (tmp_path / "corpus").mkdir()
    for file in ("corpus/__init__.py", "corpus/store.py", *(f"{name}.py" for name in NAMES if name != "corpus")):
        (tmp_path / file).write_text("OWNER = 'user'\n")
    return tmp_path


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_a_script_keeps_its_own_modules_before_and_after_it_uses_the_api(project, planted):
    (project / "script.py").write_text(SCRIPT)
    done = python(project, "script.py")
    assert done.stdout.split() == ["user"] * 5, done.stderr


def test_a_campaign_runs_as_a_module_beside_them(project):
    done = python(project, "-m", "misfuse", "run", "-t", "canary:clean", "--graphs", "2", "--workers", "1", "--no-ray")
    assert (done.returncode, "Tested 2 graphs" in done.stdout + done.stderr) == (0, True), done.stderr


def test_a_model_in_a_runner_gets_its_own_fuzzer(project):
    source = f"import sys\nsys.path.insert(0, {str(project)!r})\nfrom fuzzer import OWNER as ANSWER\nrun = list"
    runners = Runners(sys.executable, {})
    answer, _ = runners.run({"programs": [{"source": source, "calls": []}]}, [], 60)
    runners.close()
    assert answer["replies"][0].get("answer") == "user"


def test_a_dependency_that_cannot_be_imported_is_no_finding(tmp_path):
    (tmp_path / "typer.py").write_text("raise ModuleNotFoundError(\"No module named 'typer'\")\n")
    done = python(tmp_path, "-m", "misfuse", "targets")
    assert (done.returncode, "No module named 'typer'" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_a_library_that_only_one_command_needs_is_named_too(planted, monkeypatch):
    monkeypatch.setitem(sys.modules, "tomli_w", None)
    done = misfuse("export", "--format", "known", "--status", "open", "--corpus", planted)
    assert (done.returncode, "lacks: tomli_w" in done.stderr) == (2, True), done.stderr


def test_all_missing_libraries_are_named_at_once(tmp_path):
    done = python(
        tmp_path, "-S", "-c", f"import sys; sys.path[0] = {str(ROOT)!r}; import misfuse.__main__ as m; m.main()"
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert re.search("pip install .*platformdirs .*pydantic", done.stderr)
