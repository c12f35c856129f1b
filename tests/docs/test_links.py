"""Every link within the project leads somewhere, and every page can be reached. Other sites are not contacted."""

import re
from functools import cache

from tests.support.helpers import ROOT
from tests.support.pages import PAGES, anchors_of, links_of

PACKAGES = ("misfuse", "cluster", "corpus", "oracles", "mutators", "fuzzer", "benchmarks", "examples")


def local_links(page):
    """Yields each link as it is written, the path that it leads to, and its anchor."""
    for link in links_of(page):
        if not re.match(r"https?://", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(pages):
    anchors = cache(anchors_of)
    return [
        f"{page}: {link}"
        for page in pages
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_no_link_is_broken():
    assert not (broken := broken_links(PAGES)), "\n".join(broken)


def test_a_planted_link_to_a_missing_page_or_heading_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `page`, too\n\n| x |\n|---|\n| [a](gone.md) |\n\n[b](page.md#gone) [c](#a-page-too) ![d](d.png)"
    )
    assert broken_links([page]) == [f"{page}: {link}" for link in ("gone.md", "page.md#gone", "d.png")]


def test_the_manuals_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {target for _, target, _ in local_links(index)}
    assert {page for page in PAGES if page.is_relative_to(index.parent)} - listed == {index}


def test_each_page_that_the_code_names_exists():
    files = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".toml", ".yml")]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named and {name for name in named if not (ROOT / name).exists()} == set()
