"""What a person reads after a model's check: the lines, the overall verdict, and the page."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from corpus.replay.models import FirstFault
from corpus.replay.plan import Entry
from corpus.replay.run import Replayed
from corpus.replay.sign_off import sign_off_page
from corpus.replay.wording import lines_of_compared, overall
from fuzzer.targets.models.model import Origin
from fuzzer.targets.target import install, parse_target
from oracles.resolution import percentage
from oracles.verdicts import Compared, Judgement, Unchecked

ODD = '</code><img src=x onerror="document.title=1">{{ 7 * 7 }}'
GRADIENTS = tuple(Compared(f"layer{at}.weight.grad", "gradient", "ok", at * 1e-5) for at in range(1, 21))
PASSED = Judgement(
    "ok", compared=(Compared("logits", "output", "ok", 3e-5), Compared(ODD, "buffer", "ok", 0), *GRADIENTS)
)
WRONG = Judgement(
    "wrong-value",
    "parameter fc.weight[3] is 31.337421, but eager gives 17.654321, and rounding permits from 17.65 to 17.66",
    compared=(Compared("logits", "output", "ok", 3e-5), Compared("parameter fc.weight", "parameter", "wrong-value")),
)
BLIND = Judgement(
    "inconclusive",
    "two runs differ: ids[0] is 48271, and 48272 in an equal run; name is 'secret', in /home/someone/work/net.py",
    unchecked=(Unchecked("hidden", "rounding alone could move it by 400%"),),
)


@pytest.fixture
def result(tmp_path):
    (path := tmp_path / "net.py").write_text("")
    entry = Entry(f"{path}:case", None, model=SimpleNamespace(file=SimpleNamespace(path=path), reference=None))
    [target] = install([parse_target("canary:clean")], {}, "cpu")
    return lambda judgement, **more: replace(Replayed(entry, target, "1.2.3", "clean", judgement), **more)


def verdict_on(results, refused=(), gap=None):
    return overall(results, lambda one: one.judgement.is_finding, refused, gap)


@pytest.mark.parametrize(("share", "text"), [(3e-5, "0.003%"), (0.0456, "4.6%"), (4, "400%"), (1e-15, "0.00001%")])
def test_a_resolution_is_a_plain_percentage(share, text):
    assert percentage(share) == text


def test_each_thing_has_a_line_and_many_of_a_kind_share_one():
    assert lines_of_compared(PASSED.compared) == [
        "ok: logits, checked to 0.003%",
        f"ok: {ODD}, checked exactly",
        "ok: 20 gradients, checked to 0.02%; the least sharp is layer20.weight.grad",
    ]
    assert lines_of_compared(WRONG.compared)[-1] == "wrong-value: parameter fc.weight"


def test_the_overall_verdict_passes_only_what_was_wholly_checked(result):
    passed = result(PASSED, resolution=2e-4)
    assert str(verdict_on([passed])).startswith("Overall: passed. Every result was checked to 0.02% in canary:clean.")
    assert verdict_on([passed, result(WRONG)], refused=["other.py:case"]).word == "failed"
    assert verdict_on([passed], refused=["other.py:case"]).word == "could not tell"
    assert verdict_on([passed, result(BLIND)], gap="Not checked: net.").word == "could not tell"
    assert verdict_on([passed, result(Judgement("aborted", "the disk is full"))]).word == "could not tell"
    assert "not checked" in verdict_on([passed, result(Judgement("unsupported", "no"), mode="error")]).reason


def test_the_page_holds_no_values_or_paths_unless_asked(result, tmp_path):
    fault = FirstFault("torch.mul(x, 31.337421)", Origin("fc", f"{tmp_path}/net.py:12"))
    results, refused = [result(WRONG, first_fault=fault), result(BLIND)], {"a.py:case": f"{tmp_path}/a.py is missing"}
    page = sign_off_page(results, verdict_on(results), refused, with_values=False).decode()
    for private in ("31.337", "17.65", "48271", "48272", "secret", "someone", str(tmp_path)):
        assert private not in page
    for public in (
        "parameter fc.weight is wrong",
        "torch.mul in fc",
        "net.py:12",
        "move it by 400%",
        "a.py is missing",
    ):
        assert public in page
    page = sign_off_page(results, verdict_on(results), refused, with_values=True).decode()
    assert "31.337421" in page
    assert str(tmp_path) not in page


def test_the_page_has_only_the_type_of_an_exception_and_no_path_that_names_an_output(result):
    keyed = Judgement("ok", compared=(Compared("output['/home/jane/scans/one.dcm']", "output", "ok", 0),))
    raised = Judgement("error", "RuntimeError: the token is abcdef", "the token is abcdef")
    results = [result(keyed), result(raised), result(Judgement("undefined", "eager raises Unpaid: Jane's 4141"))]
    page = sign_off_page(results, verdict_on(results), {"a.py:f": "it raises ValueError: Jane"}, with_values=False)
    assert [word for word in (b"jane", b"Jane", b"abcdef", b"4141") if word in page] == []
    assert all(word in page for word in (b"one.dcm", b"RuntimeError", b"raises Unpaid", b"ValueError"))


def test_the_page_opens_on_the_verdict_and_fits_a_phone(browser, result, tmp_path):
    results = [result(PASSED, resolution=2e-4), result(BLIND), result(WRONG)]
    (path := tmp_path / "page.html").write_bytes(sign_off_page(results, verdict_on(results), {}, with_values=False))
    with browser.new_context(offline=True, viewport={"width": 375, "height": 700}) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        expect(page.locator("#overall h2")).to_have_text("Failed")
        expect(page.locator("#summary .chip")).to_have_text(["failed", "not checked", "passed"])
        expect(page.locator("#versions")).to_contain_text("1.2.3, on cpu")
        expect(page.get_by_text(ODD)).to_be_visible()
        expect(page.get_by_text("layer7.weight.grad")).to_be_hidden()
        page.get_by_text("20 gradients").press("Enter")
        expect(page.get_by_text("layer7.weight.grad")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("getComputedStyle(overall).backgroundColor") != "rgba(0, 0, 0, 0)"
