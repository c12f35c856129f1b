"""The project's Markdown pages, as GitHub would read them."""

import re
from collections import Counter
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_of(page):
    """The address of each link and picture."""
    children = [child for token in tokens_of(page) for child in token.children or ()]
    return [address for child in children if (address := child.attrGet("href") or child.attrGet("src"))]


def anchors_of(page):
    tokens, seen, anchors = tokens_of(page), Counter(), set()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors
