"""The report, in a real browser."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import misfuse as api
from corpus.export.report.drawing import HEIGHT, drawing_of
from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from corpus.triage.bucket_index import BucketIndex
from tests.support.helpers import campaign_without_ray, misfuse, with_x

ODD = '</pre></script><img src=x onerror="document.title=1">"\'&amp;{{ 7 * 7 }}'


@pytest.fixture
def opened(browser, planted, tmp_path):
    """Writes the report and opens it offline. The page must raise nothing, and load nothing else."""
    context, complaints = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    path, page = tmp_path / "report.html", context.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or complaints.append(request.url))

    def open_report(*flags):
        assert misfuse("report", "-o", path, "--corpus", planted, *flags).returncode == 0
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
    bucket_index, page = BucketIndex(Corpus(planted)), opened()
    name = api.Corpus(planted).buckets(mode="slice_fusion")[0].id
    finding = bucket_index.find(name)[1]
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
    fields = dict.fromkeys(("title", "detail", "log", "hardware", "graph"), ODD)
    store.add(replace(finding, id="f1", bucket="b1", **fields, blame=replace(finding.blame, switch=ODD, kernel=ODD)))
    store.add_mark(Mark("b1", "reported", url="javascript:alert(1)", note=ODD))
    store.add(replace(finding, id="f2", bucket="b2", framework=ODD, failing_modes=ODD))
    page = opened("--include", "notes")
    expect(page.locator("#overview .warning").first).to_contain_text("f2")
    expect(listed(page)).to_have_count(6)
    page.get_by_role("link", name="b1", exact=True).click()
    for part in ("h1", ".mark", ".wrapped"):
        expect(page.locator(f"#b1 {part}")).to_contain_text(ODD)
    assert (page.title(), page.locator("img, a[href^=javascript]").count()) == ("misfuse report", 0)


def test_an_empty_corpus_has_a_report(tmp_path):
    assert "holds no findings" in api.Corpus(Corpus.for_writing(tmp_path).location).report()


def test_filters_order_and_position_survive_a_visit_to_a_bucket_and_elsewhere(opened):
    page = opened()
    page.set_viewport_size({"width": 700, "height": 300})
    page.get_by_label("verdict").select_option("wrong-value")
    page.get_by_role("button", name="Title").dblclick()
    names = listed(page).all_inner_texts()
    assert (len(names), "verdict=wrong-value" in page.url) == (2, True)
    assert page.locator("#buckets td.text:visible").first.bounding_box()["width"] > 200
    listed(page).last.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    listed(page).last.click()
    page.goto("about:blank")
    page.go_back()
    page.go_back()
    expect(listed(page)).to_have_text(names)
    expect(page.get_by_label("verdict")).to_have_value("wrong-value")
    assert page.evaluate("scrollY") == position > 0


def test_any_id_of_a_bucket_leads_to_it(opened, planted):
    page, finding = opened(), next(one for one in Corpus(planted).findings() if one.mode == "slice_fusion")
    name, address = api.Corpus(planted).bucket(finding.id).id, page.url
    for alias in (finding.id, finding.bucket, name[:5].upper()):
        page.goto(f"{address}#{alias}")
        expect(page.locator(".bucket:visible")).to_have_id(name)
    page.goto(f"{address}#b0000")
    expect(page.get_by_role("alert")).to_contain_text("No bucket")


def test_search_finds_words_of_notes_and_links_and_a_duplicate_links_to_its_original(opened, planted):
    corpus = api.Corpus(planted)
    crash, error = (corpus.buckets(verdict=verdict)[0].id for verdict in ("crash", "error"))
    corpus.mark(error, "reported", url="https://tracker.example/987654", note="ask the scheduler team")
    corpus.mark(crash, "duplicate", of=error)
    page = opened("--include", "notes")
    for words in ("canary operand", "team ask", "#987654"):
        page.get_by_label("search").fill(words)
        expect(listed(page)).to_have_text([error])
    page.goto(f"{page.url}#{crash}")
    page.locator(".bucket:visible").get_by_role("link", name=error).click()
    expect(page.locator(".bucket:visible")).to_have_id(error)


def test_known_issues_are_listed_apart_with_their_status(opened, planted, tmp_path):
    corpus = api.Corpus(planted)
    error = corpus.mark(corpus.buckets(verdict="error")[0].id, "confirmed").id
    (tmp_path / "known.toml").write_text(corpus.export(error, "known"))
    page = opened("--known", tmp_path / "known.toml")
    expect(listed(page)).to_have_count(4)
    expect(page.locator("#overview")).to_contain_text("Buckets: 4.")
    expect(page.locator("#known tr").last).to_contain_text("confirmed")


def test_a_finding_that_is_flaky_or_not_shrunk_says_so(opened, planted):
    store = Corpus(planted)
    store.add(replace(store.findings()[0], id="f1", bucket="b1", hits=1, reruns=3))
    page = opened()
    page.get_by_role("link", name="b1", exact=True).click()
    expect(page.locator("#b1 h1")).to_contain_text("(flaky, not fully shrunk)")
    expect(page.locator("#b1 h2").first).to_have_text("Graph, not fully shrunk")


def test_a_mode_that_ran_clean_is_told_from_one_that_did_not_run(opened, planted):
    campaign_without_ray(planted, "canary:clean", seed=1, graphs=8)
    page = opened()
    expect(page.locator("#matrix")).to_contain_text("clean: ran clean")
    expect(page.locator("#matrix")).to_contain_text("hang: not run")
    expect(page.locator(".tested .modes")).to_contain_text("ran clean")


def test_a_write_is_drawn_after_what_came_before_it_and_points_at_later_reads():
    drawing = drawing_of(with_x("v = x[0]\nu = exp(sin(x))\nv *= 2\nw = x + u\noutput(w)"), "")
    boxes = {box.text: box for box in drawing.boxes}
    assert boxes["u = exp(v2)"].y < boxes["v *= 2"].y < boxes["w = x + u"].y
    assert any(
        arrow.startswith(f"M{boxes['v *= 2'].x:.0f} {boxes['v *= 2'].y + HEIGHT:.0f}") for arrow in drawing.arrows
    )
