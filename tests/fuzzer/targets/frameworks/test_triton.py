"""Inductor's Triton kernels in the interpreter, as they are and with slips planted in their text."""

import pytest

from corpus.export.explain import blame_sentences
from corpus.store.rows import finding_of
from fuzzer.graph.text.parser import parse
from fuzzer.targets.install.packages import folder_with
from fuzzer.targets.target import find_mode
from oracles.investigate.confirm import confirm
from tests.support.helpers import run_script, with_x

pytestmark = pytest.mark.frameworks
MIXED = """
x = input((5, 70), "float32", seed=1)
h = input((3, 4), "bfloat16", seed=2)
output(cumulative_sum(softmax(tanh(x), axis=1), axis=0), argmax(x, axis=1), var(h, axis=0), sort(x, axis=1))
"""


def with_slip(torch, old, new):
    """In the text of every kernel."""
    mode = find_mode(torch.framework, "triton_interpreted")
    slip = (
        "from torch._inductor.async_compile import AsyncCompile\n"
        "AsyncCompile.stock = getattr(AsyncCompile, 'stock', AsyncCompile.triton)\n"
        f"AsyncCompile.triton = lambda self, name, text, **_: self.stock(name, text.replace({old!r}, {new!r}))\n"
    )
    return mode.with_setup(slip)


@pytest.mark.slow
def test_reductions_scans_sorts_and_bfloat16_are_right(torch):
    assert torch.examine(parse(MIXED), find_mode(torch.framework, "triton_interpreted")).judgement.verdict == "ok"


@pytest.mark.parametrize(
    ("old", "new", "verdict", "detail"),
    [
        (" * ", " + ", "wrong-value", "must be"),
        ("xindex < xnumel", "xindex <= xnumel", "error", "loads from outside its buffer"),
        ("tl.store(out_ptr0 + (", "tl.store(out_ptr0 + (-1 + ", "error", "stores outside its buffer"),
        ("libdevice.tanh(tmp0)", "libdevice.tanh(tmp0.to(tl.float16))", "error", "cannot compile a kernel for sm_90"),
        # This compiles, and is something that the shims lack.
        ("libdevice.tanh", "libdevice.cbrt", "unsupported", "the interpreter cannot run this kernel"),
    ],
)
def test_what_a_slip_in_a_kernel_gives(torch, old, new, verdict, detail):
    judgement = torch.examine(with_x("output(tanh(x) * x)"), with_slip(torch, old, new)).judgement
    assert (judgement.verdict, detail in judgement.detail) == (verdict, True), judgement.detail


def test_a_finding_says_that_it_was_interpreted_and_its_script_stands_alone(torch, tmp_path, monkeypatch):
    mode = find_mode(torch.framework, "triton_interpreted")
    suspect = torch.examine(parse('x = input((4,), "float32", values=inf)\noutput(x * 0)'), mode)
    finding = finding_of(confirm(torch, suspect), torch.session, "test")
    assert "interpreted on a CPU. No GPU has confirmed it." in blame_sentences(finding)[0]
    monkeypatch.setenv("PYTHONPATH", str(folder_with(mode.needs.packages[0], torch.session.target.python) or ""))
    assert "REPRODUCED" in run_script(finding, tmp_path, torch.session.target.python).stdout
