"""The report, in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import misfuse as api
from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from corpus.triage.catalog import Catalog
from tests.support.helpers import misfuse

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ODD = '</pre></script><img src=x onerror="document.title=1">"\'&amp;{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        # The page is a file. With no name resolving, the browser's own services reach nothing either.
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, planted, tmp_path):
    """Writes the report and opens it offline. The page must raise nothing, and load nothing else."""
    context, complaints = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    path, page = tmp_path / "report.html", context.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))

    def open_report():
        assert misfuse("report", "-o", path, "--corpus", planted).returncode == 0
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert not complaints


def listed(page):
    return page.locator("#buckets tbody tr:visible code")


def test_the_table_sorts_and_filters(opened, planted):
    corpus = api.Corpus(planted)
    crash, error = (corpus.buckets(verdict=verdict)[0].id for verdict in ("crash", "error"))
    Corpus(planted).add_hits({(crash, "crash"): 9, (error, "error"): 8}, "test")
    page = opened()
    expect(listed(page)).to_have_text([bucket.id for bucket in corpus.buckets()])
    page.get_by_role("button", name="Hits").dblclick()
    assert listed(page).all_inner_texts()[:2] == [crash, error]
    page.get_by_label("search").fill("CONCAT")
    expect(listed(page)).to_have_text([error])
    page.get_by_role("button", name="Clear").click()
    expect(listed(page)).to_have_count(5)
    page.locator("#matrix [data-mode=crash]").click()
    expect(listed(page)).to_have_text([crash])
    expect(page.locator("#timeline")).to_contain_text("5 buckets")


def test_a_bucket_shows_where_it_goes_wrong_and_its_script_is_copied(opened, planted):
    catalog, page = Catalog(Corpus(planted)), opened()
    name = api.Corpus(planted).buckets(mode="slice_fusion")[0].id
    finding = catalog.find(name)[1]
    page.get_by_role("link", name=name).click()
    section = page.locator(".bucket:visible")
    expect(section.locator(".graph .wrong")).to_contain_text(finding.blame.first_node)
    wrong, size = section.locator(".map .wrong").count(), section.locator(".map i").count()
    assert f"({wrong} of {size} elements wrong)" in finding.detail
    section.get_by_role("button", name="Copy").click()
    expect(section.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == api.Corpus(planted).export(name)
    page.go_back()
    expect(listed(page)).to_have_count(5)


def test_text_stays_text_and_a_broken_finding_costs_no_other(opened, planted):
    store = Corpus(planted)
    finding = store.findings()[-1]
    fields = dict.fromkeys(("title", "detail", "log", "hardware", "failing_modes", "framework", "graph"), ODD)
    store.add(replace(finding, id="f1", bucket="b1", **fields, blame=replace(finding.blame, switch=ODD, kernel=ODD)))
    store.add_mark(Mark("b1", "reported", url="javascript:alert(1)", note=ODD))
    page = opened()
    expect(listed(page)).to_have_count(6)
    page.get_by_role("link", name="b1", exact=True).click()
    for part in ("h1", ".mark", ".wrapped"):
        expect(page.locator(f"#b1 {part}")).to_contain_text(ODD)
    assert (page.title(), page.locator("img, a[href^=javascript]").count()) == ("misfuse report", 0)


def test_an_empty_corpus_has_a_report(tmp_path):
    assert "holds no findings" in api.Corpus(Corpus.for_writing(tmp_path).location).report()
