"""What people type is read like the plain form, or refused with a message that helps."""

import io
import subprocess
import zipfile

import numpy as np
import pytest

from cluster.settings.config import read_config
from cluster.settings.flags import parse_duration
from fuzzer.errors import InputError
from fuzzer.graph.data import Data
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.target import parse_targets
from oracles.npz import read_arrays
from tests.support.helpers import COMMAND, json_lines, misfuse, with_x

LARGE = 'x = input((4194304,), "float32", values=1)\n'


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("cumsum(x)", "'cumulative_sum'"),
        ("mul(x, x)", "'multiply'"),
        ("sub(x, x)", "'subtract'"),
        ("unsqueeze(x, 0)", "'expand_dims'"),
        ("gather(x, x)", "'take"),
        ("Relu(x)", "'relu'"),
        ("x.view(15)", r"write reshape\(x"),
        ("sigmiod(x)", "'sigmoid'"),
        ("logcumsumexp(x)", "lists them"),
    ],
)
def test_a_hint_keeps_the_meaning(typed, hint):
    with pytest.raises(InputError, match=hint):
        with_x(f"output({typed})")


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("output(sum(x, dim=1, keepdim=True))", "output(sum(x, axis=1, keepdims=True))"),
        ("output(x * (1/4))", "output(x * 0.25)"),
        ("n = 5\noutput(reshape(x, (n, n - 2))[: n // 2])", "output(reshape(x, (5, 3))[:2])"),
        (
            'shape = (5, 3)\nkind = "int8"\noutput(astype(reshape(x, shape), kind))',
            'output(astype(reshape(x, (5, 3)), "int8"))',
        ),
        ("sum = 2\nn = 3\nn = sum(x)\noutput(n * sum)", "n = sum(x)\noutput(n * 2)"),
        (
            'output(constant((2, 2), "int8", values=[[1, 2], [3, 4]]))',
            'output(constant((2, 2), "int8", values=[1, 2, 3, 4]))',
        ),
    ],
)
def test_graph_text_reads_like_its_plain_form(typed, plain):
    assert to_text(with_x(typed)) == to_text(with_x(plain))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("output(x * (1/0))", "has no value"),
        ("output(x * 9 ** 9 ** 9)", "has no value"),
        ('output(constant((2, 2), "int8", values=[[1, 2, 3], [4]]))', "not nested as the shape"),
        ('output(input((2,), "int8", seed=1, kind=s_[1:]))', "kind is a word"),
        ("() = pad(x, 1)\noutput(x)", "several results"),
        (
            'output(conv2d(input((1, 64, 128, 128), "float32", values=1), input((64, 64, 3, 3), "float32", values=1)))',
            "its windows together hold",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(typed, message):
    with pytest.raises(InputError, match=message):
        with_x(typed)


def test_a_few_bytes_cannot_ask_for_gigabytes(monkeypatch):
    with pytest.raises(InputError, match="past the limit"):
        parse(f"{LARGE}output({'x, ' * 2000})")
    made, seeded = [], Data.seeded
    monkeypatch.setattr(Data, "seeded", lambda *given: made.append(given) or seeded(*given))
    inputs = ", ".join(f'a{at}=input((4194304,), "int8", seed=2)' for at in range(300))
    with pytest.raises(InputError, match="a0 is not an input"):
        parse(f"{LARGE}output(x)\nagain({inputs})")
    assert len(made) == 1


def test_durations_targets_and_ids(planted):
    assert list(map(parse_duration, ["2 min", "1h 30m", "1 Hour", "90 seconds"])) == [120, 5400, 3600, 90]
    plain = parse_targets(["torch:inductor,export", "tensorflow", "jax:jit"])
    assert parse_targets(["TORCH:Inductor,export,tensorflow, jax:jit"]) == plain
    assert parse_targets(["torch,tensorflow"]) == parse_targets(["torch", "tensorflow"])
    name = json_lines(misfuse("list", "--json", "--corpus", planted))[0]["id"]
    assert misfuse("show", name[:5].upper(), "--corpus", planted).returncode == 0


def test_outputs_go_by_the_name_that_was_written_or_come_as_one_array(tmp_path):
    (tmp_path / "g.graph").write_text('x = input((2,), "int8", values=1)\nh = x + 1\nh = h * 2\noutput(h)')
    np.savez(tmp_path / "out.npz", h=np.full(2, 4, "int8"))
    np.save(tmp_path / "out.npy", np.full(2, 5, "int8"))
    assert [misfuse("judge", "g.graph", name, cwd=tmp_path).returncode for name in ("out.npz", "out.npy")] == [0, 1]


def test_inputs_are_not_written_over_their_graph(tmp_path):
    (tmp_path / "g.graph").write_text(text := to_text(with_x("output(-x)")))
    done = misfuse("export", "g.graph", "--inputs", "./g.graph", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "g.graph").read_text()) == (2, text)


@pytest.mark.parametrize("key", ["from", "known", "corpus", "diff"])
def test_a_path_with_a_nul_is_refused(key, tmp_path):
    (tmp_path / "c.toml").write_text(f'{key} = "\\u0000"')
    with pytest.raises(InputError, match=f"{key}.*should be a path"):
        read_config(tmp_path / "c.toml")


def test_an_empty_array_with_an_impossible_size_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (0, 10**30)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("arr_0.npy", header.getvalue())
    with pytest.raises(InputError, match="past the limit"):
        read_arrays(tmp_path / "a.npz")


def test_a_full_disk_gets_one_message(planted):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "list", "--corpus", planted], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot write to stdout: No space left on device\n")
