"""Runs the commands of the README, the tutorial and the guides, and compares their output with what the pages show.

Each test lists its stand-ins. They replace what takes minutes, installs into this environment, or needs other machines.
"""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

from fuzzer.targets.target import install, parse_target
from tests.support.helpers import ROOT, misfuse, misfuse_process, plugin_site
from tests.support.loopback import Cluster
from tests.support.planting import copy_of
from tests.support.walkthrough import follow

GUIDES = ROOT / "docs" / "guides"
INSTALLING = {
    "python3 -m venv venv": "true",
    ". venv/bin/activate": "true",
    "pip install ./misfuse": f"test -f {ROOT}/pyproject.toml",
}


@pytest.mark.parametrize(
    ("commands", "complaint"),
    [
        ("$ misfuse ops --no-such-option", "exited 2"),
        ("$ misfuse ops tanh\n...\n$ echo $?\n1", "exited 0"),
        ("$ misfuse ops tanh\n...\nsigmoid ...", "does not print"),
    ],
)
def test_a_planted_stale_page_is_caught(commands, complaint, tmp_path):
    (tmp_path / "page.md").write_text(f"```console\n$ misfuse ops tanh\n...\ntanh ...\n{commands}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(tmp_path / "page.md", tmp_path)


def test_every_guide_is_followed():
    assert [page.name for page in GUIDES.glob("*.md") if f'"{page.name}"' not in Path(__file__).read_text()] == []


@pytest.mark.frameworks
@pytest.mark.xdist_group("manual")
@pytest.mark.usefixtures("reused_fork_servers")
class TestPages:
    def test_the_readme(self, tmp_path):
        shutil.copytree(ROOT / "examples" / "corpus", tmp_path / "examples" / "corpus")
        stand_ins = {
            "-t torch -t tensorflow --time 2m": "-t torch:eager -t tensorflow:eager --graphs 2",
            "bin/test": f"test -x {ROOT}/bin/test",
            "pip install .": f"test -f {ROOT}/pyproject.toml",
        }
        follow(ROOT / "README.md", tmp_path, stand_ins)

    def test_the_tutorial(self, tmp_path, monkeypatch):
        monkeypatch.setattr("corpus.export.variants.untried_variants", lambda *_: [])  # six more compiles
        follow(ROOT / "docs" / "tutorial.md", tmp_path, {**INSTALLING, " --check-newest": ""})
        assert "tracker.example/123" in (tmp_path / "misfuse-report.html").read_text()

    def test_checking_a_model(self, tmp_path):
        follow(GUIDES / "check-a-model.md", tmp_path)
        assert "passed" in (tmp_path / "sign-off.html").read_text().lower()

    def test_gating_a_patch(self, tmp_path):
        [stock] = install([parse_target("pytensor")], {}, "cpu")
        with copy_of("pytensor", "guide") as copy:  # `patch` writes a new file, and so leaves the stock one alone
            stand_ins = {
                "python3 -m venv mine": f"ln -s {Path(copy.python).parents[1]} mine",
                "mine/bin/pip install pytensor==3.0.7": "test -d mine/lib/python3*/site-packages/pytensor-3.0.7.*",
                "--time 2m": "--graphs 125 --dtypes float32",
                # The same build plays the part of PyTorch.
                "git -C pytorch diff main...": "cat fixed.patch",
                "torch@mine --build mine=pytorch/.venv": "pytensor@mine:rewritten --graphs 2 --build mine=mine",
                "torch@base --build base=pytorch-base/.venv/bin/python": (
                    f"pytensor@base --build base={stock.python} --allow-unchecked"
                ),
            }
            follow(GUIDES / "gate-a-patch.md", tmp_path, stand_ins)


@pytest.mark.frameworks
@pytest.mark.ray
def test_running_every_night(tmp_path):
    """The head is started by the guide's own script, on loopback. test_hosts.py joins other hosts with it."""
    with Cluster(jobs=True) as cluster:

        def run_misfuse(*words, cwd, env):
            if "--submit" in words:
                return misfuse_process(*words, cwd=cwd, env={**cluster.environment, **env})
            return misfuse(*words, cwd=cwd, env=env)

        stand_ins = {
            "pip install './misfuse[cluster]'": f"grep -q '^cluster = ' {ROOT}/pyproject.toml",
            "YOUR_SECRET": cluster.environment["RAY_AUTH_TOKEN"],
            "misfuse/examples/cluster/start-node.sh head": lambda: None,
            "misfuse/examples/cluster/start-node.sh 10.0.0.1:6379": lambda: cluster.add_node(1),
            "s3://bucket/nightly": str(tmp_path / "nightly"),
            "-t torch==latest --time 6h": "-t canary:clean --graphs 4",
            "http://10.0.0.1:8265": cluster.dashboard,
        }
        follow(GUIDES / "run-every-night.md", tmp_path, stand_ins, run_misfuse)
    assert "canary" in (tmp_path / "misfuse-report.html").read_text()


@pytest.mark.frameworks
def test_adding_a_framework(tmp_path):
    (site := tmp_path / "site").mkdir()

    def install_plugin():
        points = tomllib.loads((tmp_path / "plugin" / "pyproject.toml").read_text())["project"]["entry-points"]
        plugin_site(site, points["misfuse.frameworks"], tmp_path / "plugin" / "misfuse_numba.py")

    def run_misfuse(*words, cwd, env):
        without_ray = ("--no-ray", "--workers", "1", "--no-minimize") if words[0] == "run" else ()
        return misfuse_process(*words, *without_ray, cwd=cwd, env={"PYTHONPATH": f"{site}{os.pathsep}{ROOT}"})

    stand_ins = {"pip install -e ./plugin": install_plugin, "--time 20s": "--time 1s", "--time 1m": "--time 1s"}
    follow(GUIDES / "add-a-framework.md", tmp_path, stand_ins, run_misfuse)
