"""The example workflows are valid, and their own commands do their job on the canary."""

import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.helpers import ROOT, json_lines, misfuse
from tests.support.repository import BUILD, DOUBLES_TANH, CanaryRepository

WORKFLOWS = ROOT / "examples" / "workflows"
SMALL = "[limits]\nmax_ops = 1\n"


@pytest.mark.parametrize("path", sorted(WORKFLOWS.glob("*.yml")), ids=lambda path: path.name)
def test_actionlint_accepts_it_and_catches_a_planted_slip(path, tmp_path):
    actionlint = shutil.which("actionlint") or shutil.which(ROOT / ".venv" / "actionlint" / "bin" / "actionlint")
    if actionlint is None:
        pytest.skip("needs actionlint on PATH, or in .venv/actionlint/bin")
    done = subprocess.run([actionlint, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    (tmp_path / "slip.yml").write_text(path.read_text().replace("cancelled()", "canceled()"))
    assert subprocess.run([actionlint, tmp_path / "slip.yml"], capture_output=True).returncode == 1


def is_run(condition, status, outputs):
    """Evaluates the few kinds of `if:` that the workflows have. Any other is a KeyError."""
    terms = {"success()": not status, "failure()": bool(status), "!cancelled()": True, "always()": True}

    def holds(term):
        if match := re.fullmatch(r"steps\.\w+\.outputs\.(\w+) == '(.*)'", term):
            return f"{match[1]}={match[2]}" in outputs.splitlines()
        return terms[term]

    return all(map(holds, condition.strip("${} ").split(" && ")))


def run_workflow(name, folder, **values):
    """Runs each `run:` as GitHub would, with these `env` values. Gives the job's status, its summary and its output.

    The step that installs misfuse is left out, and this checkout's is put on the PATH in its place.
    """
    workflow = yaml.safe_load((WORKFLOWS / name).read_text())
    assert values.keys() <= workflow["env"].keys()
    command, summary, outputs = folder / "bin" / "misfuse", folder / "summary.md", folder / "outputs"
    command.parent.mkdir(exist_ok=True)
    command.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m misfuse "$@"\n')
    command.chmod(0o755)
    summary.write_text("")
    outputs.write_text("")
    environment = {**os.environ, **workflow["env"], **values, "PATH": f"{command.parent}:{os.environ['PATH']}"}
    environment |= {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(outputs)}
    [job] = workflow["jobs"].values()
    status, log = 0, ""
    for step in job["steps"]:
        if (
            "run" in step
            and step.get("id") != "install"
            and is_run(step.get("if", "success()"), status, outputs.read_text())
        ):
            bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(bash, cwd=folder, env=environment, capture_output=True, text=True)
            assert not (done.returncode and "if" in step), done.stderr
            status, log = status or done.returncode, log + done.stdout + done.stderr
    return status, summary.read_text(), log


@pytest.mark.parametrize(
    ("change", "status", "headline", "failures", "errors"),
    [
        ({"README": "Better words.\n"}, 0, "the gate passed", "0", "0"),
        ({"sitecustomize.py": DOUBLES_TANH}, 1, "the gate failed", "1", "0"),
        ({"kernel.cpp": "int unseen;\n"}, 4, "it could not tell", "0", "1"),
    ],
    ids=["sound", "miscompile", "unseen"],
)
def test_the_gate_on_a_pull_request(change, status, headline, failures, errors, tmp_path):
    repository = CanaryRepository(tmp_path / "mine")
    repository.commit("The pull request", change)
    (tmp_path / "small.toml").write_text(SMALL)
    graphs = 3 if status else 110
    flags = f"--config small.toml --graphs {graphs} --seed 1 --focus tanh --dtypes float32 --workers 1 --no-minimize"
    values = {"FRAMEWORK": "canary", "MODES": "clean", "BUILD": BUILD, "AIM_AT": "*.cpp", "FLAGS": flags}
    its_status, summary, log = run_workflow("gate.yml", tmp_path, **values)
    assert (its_status, f"## misfuse: {headline}\n" in summary) == (status, True), log
    suites = ElementTree.parse(tmp_path / "misfuse.xml").getroot()
    assert (min(suites.get("failures"), "1"), suites.get("errors")) == (failures, errors)
    assert ("kernel.cpp:1" in summary) == (status == 4)
    assert any("`np.tanh`" in path.read_text() for path in tmp_path.glob("reports/*.md")) == (status == 1)


def test_the_nightly_names_its_new_bug_and_keeps_it_for_the_next_night(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    flags = "--config small.toml --graphs 8 --seed 1 --focus concat --workers 1 --no-ray"
    nights = [run_workflow("nightly.yml", tmp_path, TARGET="canary:error", FLAGS=flags) for _ in range(2)]
    assert [status for status, _, _ in nights] == [1, 0], nights
    [bucket] = json_lines(misfuse("list", "--json", cwd=tmp_path))
    assert bucket["id"] in nights[0][1] and bucket["id"] in (tmp_path / "misfuse-report.html").read_text()
    assert nights[1][1] not in ("", nights[0][1])
