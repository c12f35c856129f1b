import sys

import pytest

import misfuse as api
from fuzzer.graph.ops import OPS
from tests.support.helpers import FAULTS, json_lines, misfuse

X = 'x = input((3, 5), "float32", seed=1)\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "good.graph").write_text(X + "output(x + 1)")
    (tmp_path / "faulty.graph").write_text(X + FAULTS["slice_fusion"][1])
    (tmp_path / "bad.graph").write_text(X + "output(sun(x))")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -t troch", "did you mean 'torch'"),
        ("run -t torch:inducter", "did you mean 'inductor'"),
        ("run -t torch@mine", "--build mine=PYTHON"),
        ("run -t canary --time soon", "such as 90s"),
        ("run -t canary --time 0s", "--time: input should be greater than 0"),
        ("run -t canary --pack 0", "--pack"),
        ("run -t canary --focus matmull", "did you mean 'matmul'"),
        ("run -t canary --dtypes float23", "unknown dtype"),
        ("run -t canary --corpus good.graph/inside", "cannot write to the corpus"),
        ("run -t torch:inductor --device cpu", "needs a C++ compiler"),
        ("run -t canary --resume", "is no corpus"),
        ("run -t canary --corpus ftp://example/x", "a folder or an s3:// URI"),
        ("run -t canary --workers-per-gpu 0", "--workers-per-gpu"),
        ("run --config missing.toml", "missing.toml: cannot be read"),
        ("submit -t canary --address http://127.0.0.1:1", "must be an absolute path or a URI"),
        ("stop job --address 127.0.0.1:6379", "the cluster's dashboard"),
        ("status", "is no corpus"),
        ("replay bad.graph -t torch", "bad.graph:2: unknown op 'sun'"),
        ("replay missing.graph -t canary", "missing.graph: cannot be read"),
        ("replay -t canary", "or else give --all"),
        ("minimize good.graph -t canary", "nothing to minimize"),
        ("show b1234", "is no corpus"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(arguments, message, folder):
    done = misfuse(
        *arguments.split(), cwd=folder, env={"CXX": "no-such-compiler", "MISFUSE_CACHE": str(folder / "cache")}
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert all(path.suffix == ".graph" for path in folder.iterdir())


def test_replay_runs_the_good_files_and_then_exits_2(folder):
    done = misfuse("replay", "bad.graph", "./faulty.graph", "-t", "canary:slice_fusion", "--json", cwd=folder)
    assert done.returncode == 2
    assert [(row["case"], row["framework"], row["mode"], row["verdict"]) for row in json_lines(done)] == [
        ("./faulty.graph", "canary", "plain", "ok"),
        ("./faulty.graph", "canary", "slice_fusion", "wrong-value"),
    ]


def test_replay_runs_a_named_build(folder):
    done = misfuse("replay", "good.graph", "-t", "canary@mine:clean", "--build", f"mine={sys.executable}", cwd=folder)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "good.graph  canary@mine:clean  ok")


def test_minimize_prints_a_graph_and_stores_it_on_request(folder):
    done = misfuse("minimize", "faulty.graph", "-t", "canary", "--corpus", "kept", cwd=folder)
    assert done.returncode == 0
    assert api.replay([api.parse(done.stdout)], "canary:slice_fusion") == [
        {"plain": "ok", "slice_fusion": "wrong-value"}
    ]
    assert [row["ops"] for row in json_lines(misfuse("list", "--json", "--corpus", "kept", cwd=folder))] == [2]
    assert misfuse("replay", "--all", "--corpus", "kept", cwd=folder).returncode == 1
    unknown = misfuse("export", "b0000", "--corpus", "kept", cwd=folder)
    assert (unknown.returncode, "no finding or bucket has the id" in unknown.stderr) == (2, True)


def test_targets_says_why_a_mode_is_not_available(folder):
    rows = json_lines(misfuse("targets", "--json", "--device", "cpu", env={"CXX": "no-such-compiler"}))
    reasons = {(row["framework"], row["mode"]): row["reason"] for row in rows}
    assert reasons["torch", "eager"] is None
    assert "C++ compiler" in reasons["torch", "inductor"]


def test_ops_gives_each_frameworks_name():
    rows = {row["op"]: row["frameworks"] for row in json_lines(misfuse("ops", "--json"))}
    assert rows.keys() == OPS.keys()
    assert (rows["max"]["torch"], rows["max"]["onnxruntime"]) == ("torch.amax", "ReduceMax")
    assert (rows["hypot"]["tvm"], rows["elu"]["tvm"]) == (None, "(spelled out)")
