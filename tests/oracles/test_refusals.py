"""Eager raises, so compiled code must."""

from dataclasses import replace

import pytest

from corpus.export.snippet.draft import SnippetWriter
from corpus.store.rows import stages
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.mode import Code, Compilation, Mode
from fuzzer.targets.target import find_mode
from oracles.investigate.confirm import confirm
from tests.support.helpers import run_script

pytestmark = pytest.mark.frameworks
X = 'x = input((4, 3), "float32", seed=1)\n'
REFUSED = f"{X}y = torch.mm(exp(x), x)  # -> raises\noutput(y)"
# The planted fault: this mode returns its first argument, whatever the program is.
CARELESS = Mode("careless", "checks nothing", Compilation(Code("lambda *xs: [xs[0]]")))


def test_torch_a_refused_call_is_printed_and_read_back(torch):
    text = to_text(torch.parse(REFUSED))
    assert "# -> raises" in text
    assert to_text(parse(text)) == to_text(torch.parse(text)) == text
    assert not torch.parse(f"{X}y = torch.mm(x.T, x)  # -> raises\noutput(y)").fatal_call
    with pytest.raises(GraphError, match=r"nothing can follow torch\.mm"):
        torch.parse(f"{X}y = torch.mm(x, x)  # -> raises\noutput(y + y)")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (REFUSED, "missing-error"),
        (f"{X}torch.Tensor.add_(x, exp(x).T)  # -> raises\noutput(x)", "missing-error"),
        (f"{X}y = torch.mm(x, x)  # -> raises\noutput(x)", "undefined"),
        (f"{X}y = torch.Tensor.view(x.T, 12)  # -> raises\noutput(y)", "undefined"),
        (f"{X}y = torch.neg(x > 0)  # -> raises\noutput(y)", "undefined"),
    ],
)
def test_torch_a_mode_that_returns_is_a_finding_only_if_it_owes_the_error(torch, text, verdict):
    assert torch.examine(torch.parse(text), CARELESS).judgement.verdict == verdict


def test_torch_a_mode_that_raises_passes(torch):
    mode = find_mode(torch.framework, "aot_eager")
    runs = [torch.run_baseline(torch.parse(text)) for text in (REFUSED, f"{X}output(torch.exp(x))")]
    assert [result.judgement.passed for result in torch.run_pack(runs, mode)] == [True, True]


def test_torch_a_missing_error_is_shrunk_and_exported(examiner_of, tmp_path, monkeypatch):
    torch = examiner_of("torch")
    framework = replace(torch.framework, modes=(torch.baseline, CARELESS))
    for module in ("fuzzer.targets.target", "corpus.export.script"):
        monkeypatch.setattr(f"{module}.with_custom_modes", lambda *_: framework)
    first, shrunk = stages(torch, confirm(torch, torch.examine(torch.parse(REFUSED), CARELESS)), "test")
    assert (first.bucket, shrunk.ops) == (shrunk.bucket, 1)
    assert shrunk.title.startswith("[careless] Missing error from torch.mm on float32: eager raises RuntimeError: mat1")
    snippet = SnippetWriter(shrunk, framework, framework.idiom, CARELESS, is_plain=True, has_eager=True).text()
    assert "assert raises(model)\nassert raises(lambda" in snippet
    monkeypatch.setattr("corpus.export.script.check_mode", lambda *_: None)
    done = run_script(shrunk, tmp_path, torch.session.target.python)
    assert (done.returncode, "REPRODUCED: the compiled program raises nothing" in done.stdout) == (1, True)
