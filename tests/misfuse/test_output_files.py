"""No command writes over one of its inputs, or into a corpus."""

import os
import shutil

import numpy as np
import pytest

from fuzzer.graph.text.printer import to_text
from tests.support.helpers import CORPORA, fault_graph, misfuse

REPLAY = ["replay", "g.graph", "-t", "canary:error", "--config", "settings.toml", "--junit"]
MINIMIZE = ["minimize", "g.graph", "-t", "canary:error", "--config", "settings.toml", "-o"]
WRITERS = {
    "replay": REPLAY,
    "minimize": MINIMIZE,
    "report": ["report", "--known", "known.toml", "-o"],
    "export": ["export", "b00000001", "--config", "settings.toml", "-o"],
    "export inputs": ["export", "g.graph", "--inputs"],
    "coverage": ["coverage", "--lcov"],
    "import": ["import", "model.py:case", "--inputs", "in.npz", "-o"],
    "doctor": ["doctor", "--device", "cpu", "-t", "canary", "--build", "mine=./python", "-o"],
    "onnx": ["replay", "model.onnx", "--junit"],
    "model": ["replay", "model.py:case", "--junit"],
}
INPUTS = {
    "replay": ["g.graph", "g.graph.npz", "settings.toml", "known.toml"],
    "minimize": ["g.graph"],
    "report": ["known.toml"],
    "export": ["settings.toml"],
    "export inputs": ["g.graph", "in.npz"],
    "import": ["in.npz"],
    "doctor": ["python"],
    "onnx": ["model.onnx"],
    "model": ["model.py"],
}


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(CORPORA / "v2", tmp_path / "misfuse-corpus")
    texts = {
        "g.graph": to_text(fault_graph("error")),
        "settings.toml": 'known = "known.toml"',
        "known.toml": "# none yet",
        "model.onnx": "location weights.bin",
        **dict.fromkeys(("g.graph.npz", "model.py", "layers.py", "weights.bin", "python"), "precious"),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "python").chmod(0o755)
    np.savez(tmp_path / "in.npz", x=np.ones(3))
    return tmp_path


def check_is_refused(command, output, folder):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    done = misfuse(*WRITERS[command], output, cwd=folder)
    assert done.returncode == 2, done.stderr
    assert any(words in done.stderr for words in ("would overwrite", "in a table of", "is a link")), done.stderr
    assert contents() == before


@pytest.mark.parametrize(("command", "name"), [(command, name) for command in INPUTS for name in INPUTS[command]])
def test_an_input_is_not_overwritten_under_any_name(command, name, folder):
    (folder / "soft").symlink_to(name)
    os.link(folder / name, folder / "hard")
    for output in (name, folder / name, "soft", "hard"):
        check_is_refused(command, output, folder)


@pytest.mark.parametrize(("command", "name"), [("onnx", "weights.bin"), ("model", "layers.py")])
def test_nor_is_a_file_that_a_model_reads(command, name, folder):
    check_is_refused(command, name, folder)


@pytest.mark.parametrize("command", WRITERS)
def test_nothing_is_written_into_a_corpus_or_through_a_link_in_it(command, folder):
    (folder / "soft").symlink_to("misfuse-corpus/marks/schema.parquet")
    (folder / "misfuse-corpus" / "out").symlink_to("../weights.bin")
    for output in ("misfuse-corpus/findings/schema.parquet", "misfuse-corpus/hits/new", "soft", "misfuse-corpus/out"):
        check_is_refused(command, output, folder)


@pytest.mark.parametrize("command", ["export", "export inputs", "coverage"])
def test_a_command_may_replace_its_own_output(command, folder):
    assert [misfuse(*WRITERS[command], "out", cwd=folder).returncode for _ in range(2)] == [0, 0]
