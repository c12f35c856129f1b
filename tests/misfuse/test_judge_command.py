import numpy as np
import pytest

from tests.support.helpers import json_lines, misfuse

SUM = 'x = input((16, 1200), "float32", seed=1)\noutput(sum(reshape(x, (16, 15, 8, 10)), axis=2))\n'


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "sum.graph").write_text(SUM)
    assert misfuse("export", "sum.graph", "--inputs", "in.npz", cwd=tmp_path).returncode == 0
    return np.load(tmp_path / "in.npz")["x"].reshape(16, 15, 8, 10)


def judged(folder, *outputs, options=()):
    for number, output in enumerate(outputs):
        np.savez(folder / f"{number}.npz", output)
    done = misfuse("judge", "sum.graph", *(f"{at}.npz" for at in range(len(outputs))), *options, "--json", cwd=folder)
    return done.returncode, json_lines(done)


def test_any_order_of_summing_is_ok(terms, tmp_path):
    in_order = sum(terms[:, :, at] for at in range(8))
    shuffled = sum(terms[:, :, at] for at in (5, 2, 7, 0, 3, 6, 1, 4))
    assert (in_order != shuffled).any()
    status, rows = judged(tmp_path, in_order, shuffled)
    assert (status, [(row["case"], row["mode"], row["verdict"]) for row in rows]) == (
        0,
        [("sum.graph", "0.npz", "ok"), ("sum.graph", "1.npz", "ok")],
    )
    assert "the worst, output" in rows[0]["detail"]


@pytest.mark.parametrize(
    ("change", "verdict", "evidence"),
    [
        (lambda right: right * np.float32(1.0001), "wrong-value", "and must be from"),
        (lambda right: right[:, :, None], "wrong-shape", "should have (16, 15, 10)"),
        (lambda right: right.astype(np.float64), "wrong-dtype", "should be float32"),
    ],
)
def test_a_wrong_result_gets_its_verdict_and_evidence(change, verdict, evidence, terms, tmp_path):
    status, [row] = judged(tmp_path, change(terms.sum(2)))
    assert (status, row["verdict"]) == (1, verdict)
    assert evidence in row["detail"]


def test_the_users_own_inputs_are_used(terms, tmp_path):
    np.savez(tmp_path / "mine.npz", x=np.ones((16, 1200), ">f4"))
    eights = np.full((16, 15, 10), 8, np.float32)
    assert judged(tmp_path, eights, options=("--inputs", "mine.npz"))[0] == 0
    assert judged(tmp_path, eights)[0] == 1


def truncated(path):
    np.savez(path, np.zeros(1000))
    path.write_bytes(path.read_bytes()[:500])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot be read"),
        (truncated, "is truncated"),
        (lambda path: path.write_text("1, 2, 3"), "no .npz file"),
        (lambda path: np.savez(path, np.zeros(1), np.zeros(1)), "holds arr_0, arr_1"),
        (lambda path: np.savez(path, np.array([{}], object)), "pickled"),
        (lambda path: np.savez(path, np.array(["a"])), "not numbers"),
        (lambda path: np.savez_compressed(path, np.zeros(2**23, bool)), "past the limit"),
    ],
)
def test_a_bad_npz_gets_a_clear_error(write, message, tmp_path):
    (tmp_path / "sum.graph").write_text(SUM)
    write(tmp_path / "out.npz")
    done = misfuse("judge", "sum.graph", "out.npz", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: out.npz: ")
    assert message in done.stderr
