import json
import shutil
import sys
from dataclasses import replace

from corpus.store.corpus import Corpus
from fuzzer.graph.text.parser import parse
from fuzzer.targets.target import find_mode
from oracles.conformance import precision
from tests.support.helpers import json_lines, misfuse


def test_it_installs_nothing_and_says_what_would_be(tmp_path):
    done = misfuse("doctor", env={"MISFUSE_CACHE": str(tmp_path)})
    assert done.returncode == 0
    assert "jax on cpu: not installed" in done.stdout
    assert "pip install jax==" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_broken_build_is_named_with_its_own_error():
    done = misfuse("doctor", "-t", "canary", "-t", "jax@mine", "--build", f"mine={sys.executable}", "--json")
    _, canary, jax = json_lines(done)
    assert (done.returncode, canary["state"], jax["state"]) == (2, "works", "broken")
    assert "No module named 'jax'" in jax["problem"]


def test_a_conformance_run_leaves_one_file_with_each_failures_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("oracles.conformance.OPS", ["tanh", "sin"])
    monkeypatch.setattr("oracles.conformance.rounding_checks", list)
    done = misfuse("doctor", "-t", "canary:clobber", "--device", "cpu", cwd=tmp_path)
    [row] = json.loads((tmp_path / "misfuse-doctor.json").read_text())["targets"]
    assert (done.returncode, row["not_reached"]) == (1, 0)
    assert {(failure["mode"], failure["verdict"]) for failure in row["failures"]} == {("clobber", "clobbered-input")}
    assert all("tanh" in [node.op for node in parse(failure["graph"]).ops] for failure in row["failures"])


def test_checks_that_there_was_no_time_for_are_counted(tmp_path):
    done = misfuse("doctor", "-t", "canary:clean", "--device", "cpu", "--time", "0.001s", cwd=tmp_path)
    assert "the time ran out before 1," in done.stdout
    assert (done.returncode, "canary on cpu: partly checked" in done.stdout) == (4, True)


def test_a_check_that_rounding_would_blind_gets_easier_inputs(tmp_path, monkeypatch):
    """The canary may add float16 in float16, so a sum of 4,096 terms could be half off and still be right."""
    long_sum = [check for check in precision.rounding_checks() if check[0] == "long sum:float16"]
    monkeypatch.setattr("oracles.conformance.OPS", [])
    monkeypatch.setattr("oracles.conformance.rounding_checks", lambda: long_sum)
    assert misfuse("doctor", "-t", "canary:clean", "--device", "cpu", cwd=tmp_path).returncode == 0
    monkeypatch.setattr("oracles.conformance._EASIER_INPUTS", ())
    done = misfuse("doctor", "-t", "canary:clean", "--device", "cpu", cwd=tmp_path)
    assert (done.returncode, "not checked: long sum:float16" in done.stdout) == (4, True)


def test_a_bundle_holds_the_checks_and_a_campaigns_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr("oracles.conformance.OPS", ["sin"])
    monkeypatch.setattr("oracles.conformance.rounding_checks", list)
    monkeypatch.setattr("misfuse.cli.bundle._BUDGET_FLAG", "--graphs=6")
    done = misfuse("doctor", "-t", "canary:clean", "--device", "cpu", "--bundle", "all.zip", "--json", cwd=tmp_path)
    _, target, campaign = json_lines(done)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (0, ["all.zip"])
    assert target["checked"] == {"modes": [2, 2], "portable checks": [4, 4]}
    shutil.unpack_archive(tmp_path / "all.zip", tmp_path)
    assert json.loads((tmp_path / "doctor.json").read_text())["targets"][0]["checked"] == target["checked"]
    assert target["python"] not in (tmp_path / "doctor.json").read_text()
    assert (
        sum(run.checked for run in Corpus(tmp_path / "corpus").tested()) == campaign["devices"]["cpu"]["canary:clean"]
    )


def test_the_checks_of_settings_catch_tf32(canary):
    """As tensor cores take their operands: rounded to 10 bits."""
    rounding = "rounded = lambda x: ((x.view('uint32') + 0x1000) & 0xFFFFE000).view('float32')\n"
    mode = replace(find_mode(canary.framework, "clean"), build=f"{rounding}return lambda *xs: model(*map(rounded, xs))")
    checks = [graph for name, graph in precision.settings_checks() if "TF32" in name]
    assert [canary.examine(graph, mode).judgement.verdict for graph in checks] == ["wrong-value"] * 2
