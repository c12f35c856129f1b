"""A user's weights and inputs reach no shared table, export or report by default."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import misfuse as api
from corpus.export.formats import FORMATS
from corpus.store.corpus import Corpus
from corpus.store.seeds import USER_SEED, new_seed
from fuzzer.errors import InputError
from fuzzer.graph.data import Data
from fuzzer.graph.stored import among, with_stored_values
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import MAX_ELEMENTS
from misfuse.cli.files import write_graph
from mutators.generate.drawn_values import drawn_like, has_telling_values, without_telling_values
from tests.support.helpers import findings_of, json_lines, misfuse, use_canary_with
from tests.support.privacy import everything_in, traces_of

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
WEIGHTS = np.float32([1234.567, 0.7316283, -2.718345, 31.41592, 5.772156, -0.6931472])
LEAF = f'x0 = input((6,), "float32", values={WEIGHTS.tolist()})\n'
# Each planted fault shows only on the first of the weights.
FAULTS = {
    "wrong-value": "np.where({x} == np.float32(1234.567), {x}, -{x})",
    "error": "refuse('cannot negate %s' % {x}.max()) if ({x} == np.float32(1234.567)).any() else -{x}",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("corpus.store.private_files.cache_dir", lambda: tmp_path / "cache")


def export_all(finding, shared, *flags):
    """Writes every export and the report into `shared`, beside the corpus. Gives the formats that were refused."""
    flags, refused = [*flags, "--corpus", shared / "corpus"], set()
    for form in FORMATS:
        if misfuse("export", finding, "--format", form, "-o", shared / form, *flags).returncode:
            refused.add(form)
    if misfuse("export", finding, "--inputs", shared / "inputs.npz", *flags).returncode:
        refused.add("inputs")
    assert misfuse("report", "-o", shared / "report.html", *flags).returncode == 0
    for name, command in {"shown": ["show", finding], "shown.json": ["show", finding, "--json"]}.items():
        (shared / name).write_text(misfuse(*command, *flags).stdout)
    return refused


def minimized(text, target, tmp_path, *flags):
    """A graph with stored values stands for an imported model."""
    write_graph(with_stored_values(parse(text), 0), tmp_path / "model.graph")
    corpus = tmp_path / "shared" / "corpus"
    done = misfuse("minimize", tmp_path / "model.graph", "-t", target, "--corpus", corpus, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json_lines(done)[0]["id"]


def test_a_finding_that_fails_on_drawn_values_has_only_those(tmp_path):
    finding = minimized(f"{LEAF}output(concat([x0, x0]) + 1)", "canary:error", tmp_path, "--time", "0.001")
    assert export_all(finding, tmp_path / "shared") == {"onnx"}
    assert traces_of(WEIGHTS, everything_in(tmp_path / "shared")) == []
    assert subprocess.run([sys.executable, tmp_path / "shared" / "script"], capture_output=True).returncode == 1


@pytest.mark.parametrize(("verdict", "time"), [("wrong-value", "20"), ("error", "0.001")])
def test_a_finding_that_needs_real_values_keeps_them_with_its_user(verdict, time, tmp_path, monkeypatch):
    use_canary_with(
        monkeypatch, override=lambda call: FAULTS[verdict].format(x=call.x) if call.node.op == "negative" else None
    )
    shared, finding = tmp_path / "shared", minimized(f"{LEAF}output(-x0)", "canary", tmp_path, "--time", time)
    replay = ["replay", finding, "-t", "canary", "--corpus", shared / "corpus"]
    assert misfuse("shrink", "--time", 5, "--corpus", shared / "corpus").returncode == 0
    assert export_all(finding, shared) == {"script", "snippet", "pytest", "graph", "onnx", "inputs"}
    assert traces_of(WEIGHTS, everything_in(shared)) == []
    assert [(one.origin, one.verdict) for one in Corpus(shared / "corpus").findings()] == [("withheld", verdict)] * 2
    assert "--include values" in (shared / "markdown").read_text()
    assert misfuse("list", "--known", shared / "known", "--corpus", shared / "corpus", "--json").stdout == ""
    with pytest.raises(InputError, match="--include values"):
        api.Corpus(shared / "corpus").graph(finding)

    assert export_all(finding, shared, "--include", "values") == {"onnx"}
    assert traces_of(WEIGHTS, (shared / "graph").read_text()) == [float(WEIGHTS[0])]
    assert misfuse(*replay).returncode == 1

    monkeypatch.setattr("corpus.store.private_files.cache_dir", lambda: tmp_path / "another user's")
    for command in (replay, ["export", finding, "--include", "values", "--corpus", shared / "corpus"]):
        done = misfuse(*command)
        assert (done.returncode, "not in the corpus" in done.stderr) == (2, True)


@pytest.mark.parametrize("is_piece", [True, False])
def test_an_old_finding_is_private_if_it_has_the_values_of_a_models_piece(is_piece, canary, tmp_path):
    graph, corpus = parse(f"{LEAF}output(concat([x0, x0]))"), Corpus.for_writing(tmp_path / "corpus")
    finding = replace(findings_of(canary, graph, "error")[0], origin="")
    corpus.add(finding)
    corpus.add_seeds([replace(new_seed(USER_SEED, to_text(graph), "old"), origin="")] if is_piece else [])
    done = misfuse("export", finding.id, "--corpus", corpus.location)
    assert (done.returncode, bool(traces_of(WEIGHTS, done.stdout))) == ((2, False) if is_piece else (0, True))
    shown = misfuse("show", finding.id, "--json", "--corpus", corpus.location).stdout
    assert bool(traces_of(WEIGHTS, shown)) != is_piece
    assert misfuse("export", finding.id, "--include", "values", "--corpus", corpus.location).returncode == 0
    assert [traces_of(WEIGHTS, seed.graph) for seed in Corpus(corpus.location).seeds()] == [[]] * is_piece


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("float32", [0.123, 0.456]), ("float16", [-65000, -3.3]), ("int64", [2023, 30522]), ("int8", [-128, 77])],
)
def test_drawn_values_keep_their_signs_and_the_range_tells_none_of_them(dtype, values):
    drawn = drawn_like(Data.of(values * 20, dtype), seed=0)
    assert not {drawn.distribution.low, drawn.distribution.high} & set(values)
    assert set(np.sign(drawn.array)) - {0} == set(np.sign(values))
    assert dtype.startswith("float") or drawn.array.max() <= max(values)


def test_sizes_and_plain_numbers_are_kept():
    graph = parse(
        'x0 = input((33,), "int64", values=31337)\nc0 = constant((2,), "int64", values=[3, 11])\n'
        'c1 = constant((3,), "float32", values=[-inf, 0.5, 0.044715])\n'
        "v0 = onnx.Reshape(x0, c0)  # -> int64[3, 11]\noutput(v0, c1)"
    )
    drawn = without_telling_values(graph)
    assert to_text(drawn).splitlines()[1:] == to_text(graph).splitlines()[1:]
    assert (has_telling_values(graph), has_telling_values(drawn), "31337" in to_text(drawn)) == (True, False, False)


def test_a_model_past_the_limits_of_a_graph_gets_drawn_values_too():
    weights = Data(np.resize(WEIGHTS, MAX_ELEMENTS + 1), is_stored=True)
    shape = list(weights.type.shape)
    text = f'p0 = constant({weights.type.shape}, "float32", stored="{weights.key}")\n'
    text += f"v0 = torch.neg(p0)  # -> float32{shape}\noutput(v0)"
    drawn = without_telling_values(parse(text, stored=among(lambda: [weights])))
    [stored] = parse(to_text(drawn), stored=among(drawn.stored.values)).stored.values()
    assert (stored.type, np.isin(stored.array[:600], WEIGHTS).any()) == (weights.type, False)


MODEL = """
import sys, onnx, onnx.parser
onnx.save(onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 21]>
small (float[2, 3] x) => (float[3] y) <float[2] w = {%s, %s}, float[3] b = {%s, %s, %s}> {
    t = Transpose<perm = [1, 0]>(x)
    m = MatMul(t, w)
    y = Add(m, b)
}'''), sys.argv[1])
"""


@pytest.mark.frameworks
def test_no_value_of_an_onnxruntime_model_is_shared(examiner_of, tmp_path):
    python, shared = examiner_of("onnxruntime").session.target.python, tmp_path / "shared"
    model, imported, inputs = tmp_path / "small.onnx", tmp_path / "small.graph", WEIGHTS.reshape(2, 3) * 1.37
    subprocess.run([python, "-P", "-c", MODEL % tuple(WEIGHTS[:5]), model], check=True)
    np.savez(tmp_path / "in.npz", x=inputs)
    given, where = ["--inputs", tmp_path / "in.npz"], ["-t", "onnxruntime:all", "--corpus", shared / "corpus"]
    assert misfuse("import", model, "-o", imported, *given).returncode == 0
    assert len(traces_of([*WEIGHTS[:5], *inputs.ravel()], imported.read_text())) == 11
    assert misfuse("minimize", model, *given, "--time", "0.001", *where).returncode == 0
    campaign = ["--from", model, "--from", imported, *given, "--no-minimize", "--graphs", 6, "--seed", 1]
    assert misfuse("run", *campaign, *where).returncode == 0
    assert Corpus(shared / "corpus").seeds()
    assert traces_of([*WEIGHTS, *inputs.ravel()], everything_in(shared)) == []
