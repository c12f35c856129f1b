"""The report, in a real browser. The tests share the browser, and most of them share one report."""

import shutil
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import misfuse as api
from corpus.export import report
from corpus.export.report import pages, pastes
from corpus.export.report.drawing import HEIGHT, drawing_of
from corpus.store.bisections import ANSWERED, RELEASES, Bisection
from corpus.store.corpus import Corpus
from corpus.store.history import FAILS, FIXED, NOT_CHECKED, RETEST, Observation
from corpus.store.marks import Mark
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from corpus.triage.digest import digest_of
from corpus.triage.selection import Selection
from oracles.investigate.records import Blame
from tests.support.helpers import ROOT, campaign_without_ray, misfuse, with_x

ODD = '</pre></script><img src=x onerror="document.title=1">"\'&amp;{{ 7 * 7 }}'
LONG_URL = "https://tracker.example/987654/" + "x" * 200
LONG_AGO = datetime(2020, 3, 1, tzinfo=UTC)
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def team(planted_once, tmp_path_factory):
    """A corpus of old bugs, of which a retest has closed one and reopened another, and a campaign that adds one."""
    folder = tmp_path_factory.mktemp("team")
    store, ids = Corpus.for_writing(folder / "corpus"), {}
    for finding in planted_once.findings():
        if finding.stage == "shrunk" and finding.mode != "error":
            ids[finding.mode] = finding.bucket
            store.add(replace(finding, found_at=LONG_AGO, framework_version="0.1"))
    wide = next(one for one in planted_once.findings() if (one.mode, one.stage) == ("slice_fusion", "confirmed"))
    store.add(replace(wide, id="f2", bucket="bwide", found_at=LONG_AGO, framework_version="0.1"))
    store.add_mark(Mark("bwide", "not-a-bug"))
    source = next(one for one in store.findings() if one.bucket == ids["slice_fusion"])
    store.add(replace(source, id="f0ther", ops=9))
    native = {"native": True, "blame": Blame(), "cause": "", "likeness": "", "ops": 1}
    store.add(replace(source, id="f1", bucket="bnative", **native, found_at=LONG_AGO + timedelta(days=9)))
    store.add_mark(Mark(ids["kept_axis"], "duplicate", duplicate_of=ids["slice_fusion"]))
    store.add_mark(Mark(ids["imprecise"], "reported", url=LONG_URL, note="ask the scheduler team"))
    store.add_hits({(ids["crash"], "crash"): 99}, "test")
    campaign_without_ray(store.location, "canary:clean,error", seed=1, graphs=6, focus=("concat",), dtypes=("int8",))

    def retest(mode, version, state, reason=""):
        return Observation(ids[mode], source.found_on._replace(version=version), state, RETEST, reason=reason)

    results = [retest("slice_fusion", "98", FIXED), retest("slice_fusion", "99", FAILS), retest("crash", "99", FIXED)]
    store.add_history([*results, retest("imprecise", "99", NOT_CHECKED, "the mode is broken")])
    ends = {"good": "98", "bad": "99", "last": "98", "first": "99", "change": "bad", "state": ANSWERED}
    store.add_bisection(Bisection(id="s1", bucket=ids["slice_fusion"], framework="canary", over=RELEASES, **ends))
    path, flags = folder / "report.html", ["--include", "notes", "--since", "2021-01-01"]
    assert misfuse("report", "-o", path, "--corpus", store.location, *flags).returncode == 0
    return SimpleNamespace(**ids, source=source, index=BucketIndex(store), location=store.location, url=path.as_uri())


@pytest.fixture(scope="module")
def tab(browser):
    context, complaints = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page = context.new_page()
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: "report.html" in request.url or complaints.append(request.url))
    return page, complaints


@pytest.fixture
def page(tab, team):
    """Has the team's report open, offline. It must raise nothing, and load nothing else."""
    page, complaints = tab
    complaints.clear()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(team.url)
    yield page
    assert not complaints


def open_report(page, corpus, folder, *flags, address=""):
    assert misfuse("report", "-o", folder / "report.html", "--corpus", corpus, *flags).returncode == 0
    page.goto((folder / "report.html").as_uri() + address)


def listed(page):
    return page.locator("#list tbody tr:visible td > code")


def view(page):
    return page.locator(".view:visible")


def test_it_opens_on_the_digest_and_each_count_leads_to_its_buckets(page, team):
    digest = digest_of(team.index, datetime(2021, 1, 1, tzinfo=UTC))
    assert ([one.id for one in digest.returned + digest.fixed], len(digest.new)) == ([team.slice_fusion, team.crash], 1)
    expect(page.locator(".card[data-state='not checked']")).to_contain_text("on 99, the mode is broken")
    sections = [digest.returned, digest.new, digest.to_file, digest.fixed, digest.not_checked]
    for state, buckets in zip(
        ("came back", "new", "worth filing", "newly fixed", "not checked"), sections, strict=True
    ):
        page.get_by_role("link", name=f"{len(buckets)} {state}", exact=True).click()
        assert sorted(listed(page).all_inner_texts()) == sorted(one.id for one in buckets)
        page.go_back()


def test_a_filter_takes_several_values_and_back_undoes_each(page, team):
    page.get_by_role("link", name="Buckets").click()
    page.locator("[data-name=state] summary").press("Enter")
    page.get_by_role("checkbox", name="came back").press("Space")
    page.get_by_role("checkbox", name="newly fixed").press("Space")
    page.keyboard.press("Escape")
    expect(page.locator("[data-name=state] summary")).to_be_focused()
    expect(listed(page)).to_have_text([team.slice_fusion, team.crash])
    page.get_by_label("Search").press_sequentially("crash")
    for ids in ([team.crash], [team.slice_fusion, team.crash], [team.slice_fusion]):
        expect(listed(page)).to_have_text(ids)
        page.go_back()
    expect(listed(page)).to_have_count(7)
    page.locator("[data-name=date] summary").click()
    page.get_by_label("From").fill("2020-03-02")
    page.get_by_label("To", exact=True).fill("2020-03-10")
    expect(listed(page)).to_have_text(["bnative"])


def test_a_value_that_no_bucket_has_shows_none(page, team):
    page.goto(f"{team.url}?status=confirmed")
    expect(page.locator("#nothing")).to_be_visible()
    expect(page.locator("[data-name=status] summary")).to_contain_text("confirmed")
    page.get_by_role("button", name="Clear").click()
    expect(listed(page)).to_have_count(7)


def test_campaigns_and_modes_lead_to_their_buckets_and_agree_with_the_other_commands(page, team):
    counts = Counts(team.index)
    [campaign] = counts.campaigns
    page.goto(f"{team.url}?status=fixed#campaigns")
    for place in (page.locator("#totals"), view(page)):
        expect(place).to_contain_text(counts.graphs.text)
    page.get_by_role("link", name="1 added").click()
    expect(listed(page)).to_have_text([one.id for one in campaign.buckets])
    page.get_by_role("link", name="Tested").click()
    for text in ("clean: ran clean", "hang: not run", "never checked", "no campaign has tested: ", counts.graphs.text):
        expect(view(page)).to_contain_text(text)
    page.get_by_role("link", name="crash: 1 bucket").click()
    expect(listed(page)).to_have_text([team.crash])


def test_search_finds_passes_ids_notes_and_links(page, team):
    page.goto(f"{team.url}#buckets")
    searches = {"team ask": team.imprecise, "#987654": team.imprecise, "F0TH": team.slice_fusion}
    for words, name in {**searches, f"{team.source.blame.switch} f0th": team.slice_fusion}.items():
        page.get_by_label("Search").fill(words)
        expect(listed(page)).to_have_text([name])


def test_a_bucket_has_its_history_its_evidence_and_its_duplicates(page, team):
    page.goto(f"{team.url}#{team.slice_fusion}")
    expect(view(page).locator(".history b")).to_have_text(["0.1", "98", "99"])
    expect(view(page).locator(".history span")).to_have_text(["fails", "fixed", "fails"])
    expect(view(page).locator(".bisection")).to_contain_text("The first bad release is canary 99")
    expect(view(page).locator(".graph .wrong")).to_contain_text(team.source.blame.first_node)
    wrong, size = view(page).locator(".map .wrong").count(), view(page).locator(".map i").count()
    assert f"({wrong} of {size} elements wrong)" in team.source.detail
    assert page.title().startswith(team.slice_fusion)
    expect(view(page).locator(".duplicates")).to_contain_text("f0ther")
    view(page).locator(".duplicates li a").click()
    expect(view(page)).to_have_id(team.kept_axis)
    view(page).get_by_role("link", name=team.slice_fusion).first.click()
    for name, form in (("Markdown", "markdown"), ("Script", "script")):
        (button := view(page).get_by_role("button", name=f"Copy {name}")).click()
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == api.Corpus(team.location).export(
            team.slice_fusion, form
        )
    expect(button).to_have_text("Copy")


def test_a_native_finding_is_set_apart_and_a_missing_cause_is_named(page, team):
    page.goto(f"{team.url}?status=open")
    expect(listed(page).last).to_have_text("bnative")
    expect(page.locator("[data-id=bnative]")).to_contain_text("the baseline may be at fault")
    page.locator("[data-id=bnative] a").click()
    for text in ("the framework's own baseline", "No cause was looked for"):
        expect(view(page)).to_contain_text(text)


def test_any_id_leads_to_its_bucket_and_another_finding_is_not_passed_off_as_the_best(page, team):
    for alias in (team.source.id, team.slice_fusion.upper(), team.slice_fusion[:5], "f0ther"):
        page.goto(f"{team.url}#{alias}")
        expect(view(page)).to_have_id(team.slice_fusion)
        expect(page.get_by_role("alert")).to_have_count(int(alias == "f0ther"))
    expect(page.get_by_role("alert")).to_contain_text("misfuse export f0ther")
    page.goto(f"{team.url}#b0000")
    expect(page.get_by_role("alert")).to_contain_text("No bucket")


def test_back_restores_the_order_the_position_and_the_focus(page, team):
    page.set_viewport_size(PHONE)
    page.goto(f"{team.url}#buckets")
    page.get_by_role("button", name="Hits").press("Enter")
    names, last = listed(page).all_inner_texts(), page.locator("#list a").last
    last.focus()
    position = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(view(page).locator("h1")).to_be_focused()
    page.goto("about:blank")
    page.go_back()
    page.go_back()
    expect(last).to_be_focused()
    assert (names[0], listed(page).all_inner_texts()) == (team.crash, names)
    assert page.evaluate("scrollY") == position > 0


def test_on_a_phone_nothing_overflows_or_shrinks_or_needs_a_hover(page, team):
    page.set_viewport_size(PHONE)
    for name in page.locator(".view").evaluate_all("views => views.map(view => view.id)"):
        page.goto(f"{team.url}#{name}")
        expect(view(page)).to_have_id(name)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], name
    page.goto(f"{team.url}#bwide")
    assert view(page).locator(".graph rect").first.bounding_box()["height"] >= HEIGHT
    cells = view(page).locator(".map i")
    assert cells.count() > 1
    cells.first.click()
    expect(view(page).locator("output")).to_have_text(cells.first.get_attribute("title"))
    page.keyboard.press("ArrowRight")
    expect(view(page).locator("output")).to_have_text(cells.nth(1).get_attribute("title"))


def test_a_real_corpus_offers_an_untried_snippet_first_and_runs_nothing(page, tmp_path, monkeypatch):
    bucket_index = BucketIndex(Corpus(shutil.copytree(ROOT / "examples" / "corpus", tmp_path / "corpus")))
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "Popen")
        (tmp_path / "report.html").write_text(report.html_report(bucket_index))
    page.goto(f"{(tmp_path / 'report.html').as_uri()}#bf32eff60")
    expect(view(page).locator(".paste h3")).to_contain_text(["Snippet", "Markdown", "Script"])
    expect(view(page).locator(".paste").first).to_contain_text("has not been tried")
    expect(view(page).locator(".paste pre:visible")).to_contain_text("torch.compile(model)(x0)")
    page.get_by_role("link", name="Buckets").first.click()
    for words in ("scatter", "max", "wrong-value in inductor", "vectorization"):
        page.get_by_label("Search").fill(words)
        by_list = {one.id for one in Selection(search=words).of(bucket_index.buckets())}
        assert by_list <= set(listed(page).all_inner_texts())
    assert "bf32eff60" in listed(page).all_inner_texts()


def test_text_stays_text_known_issues_stand_apart_and_a_broken_finding_costs_no_other(page, planted, tmp_path):
    store, corpus = Corpus(planted), api.Corpus(planted)
    error = corpus.mark(corpus.buckets(verdict="error")[0].id, "confirmed").id
    (tmp_path / "known.toml").write_text(corpus.export(error, "known"))
    finding = next(one for one in store.findings() if one.mode == "slice_fusion" and one.stage == "confirmed")
    fields = dict.fromkeys(("title", "detail", "log", "hardware", "graph"), ODD)
    blame = replace(finding.blame, switch=ODD, kernel=ODD)
    store.add(replace(finding, id="f1", bucket="b1", **fields, blame=blame, hits=1, reruns=3))
    store.add_mark(Mark("b1", "reported", url="javascript:alert(1)", note=ODD))
    store.add(replace(finding, id="f2", bucket="b2", framework=ODD, failing_modes=ODD))
    open_report(page, planted, tmp_path, "--include", "notes", "--known", tmp_path / "known.toml", address="#buckets")
    expect(page.locator(".damage").first).to_contain_text("f2")
    expect(listed(page)).to_have_count(5)
    expect(page.locator("#known")).to_contain_text("confirmed")
    page.locator("[data-id=b1] a").click()
    for part in ("h1", ".mark", ".detail"):
        expect(page.locator(f"#b1 {part}")).to_contain_text(ODD)
    expect(page.locator("#b1 h1")).to_contain_text("(flaky, not fully shrunk")
    assert (page.title()[:3], page.locator("img, a[href^=javascript]").count()) == ("b1 ", 0)


def test_a_drop_in_coverage_is_on_the_first_view(team, tmp_path):
    store = Corpus(shutil.copytree(team.location, tmp_path / "corpus"))
    [run] = store.tested()
    verdicts = [row | {"verdict": "unsupported"} if row["mode"] == "clean" else row for row in run.verdicts]
    store.note_tested([replace(run, campaign="later", verdicts=verdicts, at=datetime.now(UTC))], "later")
    text = report.html_report(BucketIndex(store))
    assert "Coverage fell" in text and "0 graphs were checked in clean" in text


def test_what_has_no_room_is_named_and_what_needs_attention_gets_room_first(team, monkeypatch):
    monkeypatch.setattr(report, "MOST_BUCKETS", 3)
    monkeypatch.setattr(pages, "ROOM_FOR_WHOLE_PAGES", 1)
    monkeypatch.setattr(pastes, "MOST_SCRIPT_CHARACTERS", 100)
    text = report.html_report(team.index)
    assert "no room for 4 buckets" in text and text.count("no room for its graph") == 2
    assert f"misfuse export {team.slice_fusion} --format markdown" in text and "too long for this page" in text


def test_an_empty_corpus_has_a_report(page, tmp_path):
    open_report(page, Corpus.for_writing(tmp_path / "corpus").location, tmp_path)
    expect(view(page)).to_contain_text("holds no findings")


def test_a_write_is_drawn_after_what_came_before_it_and_points_at_later_reads():
    drawing = drawing_of(with_x("v = x[0]\nu = exp(sin(x))\nv *= 2\nw = x + u\noutput(w)"), "")
    boxes = {box.text: box for box in drawing.boxes}
    assert boxes["u = exp(v2)"].y < boxes["v *= 2"].y < boxes["w = x + u"].y
    assert any(
        arrow.startswith(f"M{boxes['v *= 2'].x:.0f} {boxes['v *= 2'].y + HEIGHT:.0f}") for arrow in drawing.arrows
    )
