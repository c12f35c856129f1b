"""Whatever text enters a script, TOML, Markdown, XML or HTML comes back as that text, and as nothing else."""

import ast
import re
import tomllib
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from corpus.export.disclosure import Disclosure
from corpus.export.formats import Exporter
from corpus.export.report import html_report
from corpus.export.text import printable
from corpus.replay.junit import junit
from corpus.replay.plan import Entry
from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from corpus.triage.bucket_index import BucketIndex
from oracles.verdicts import Judgement

PIECES = [
    "`",
    "```",
    "\n",
    "\r\n",
    '"""',
    "'",
    "\\",
    "-->",
    "</pre>",
    "<b>",
    "&amp;",
    "{{ 1 }}",
    "|",
    "#",
    "]]>",
    "coding: utf-7",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map(lambda parts: f"a{''.join(parts)}z")
EXPORTER = Exporter(disclosure=Disclosure(notes=True))
PEOPLES = "a\xa0\u3000\U0001f469\u200d\U0001f4bb\u200c\xadz"


@pytest.fixture(scope="module")
def with_text(planted_once):
    """From a text to a bucket and a finding that have it in every field that is free."""
    bucket_index = BucketIndex(Corpus(planted_once.location))
    bucket, finding = next(
        pair for pair in bucket_index.examples(bucket_index.buckets()) if pair[1].mode == "slice_fusion"
    )

    def pair(text):
        fields = dict.fromkeys(("title", "detail", "log", "hardware", "system", "commit"), text)
        blame = replace(finding.blame, switch=text, kernel=text, parts=[text], passes_on=text)
        return replace(bucket, marks=[Mark(bucket.id, "", note=text)]), replace(finding, **fields, blame=blame)

    return pair


def test_only_control_characters_are_escaped():
    assert printable(PEOPLES) == PEOPLES
    assert printable("\x1b\x85\u202e") == r"\u001b\u0085\u202e"


@given(text=TEXTS)
def test_in_a_script(with_text, text):
    def code(text):
        return ast.dump(ast.parse(EXPORTER.text(*with_text(text), "script").encode()))

    assert code(text) == code("word")


@given(text=TEXTS)
@example(text=PEOPLES)
def test_in_toml(with_text, text):
    [issue] = tomllib.loads(printable(EXPORTER.text(*with_text(text), "known")))["issue"]
    assert (issue["title"], issue["note"]) == (text, text)


@given(text=TEXTS)
@example(text=PEOPLES)
def test_in_markdown(with_text, text):
    def tokens(text):
        parsed = MarkdownIt().enable("table").parse(EXPORTER.text(*with_text(text), "markdown"))
        return [one for token in parsed for one in (token, *(token.children or ()))]

    assert [one.type for one in tokens(text)] == [one.type for one in tokens("word")]
    assert f"{printable(text)}\n" in [one.content for one in tokens(text)]
    assert re.sub(r"[ \t\n]+", " ", printable(text)) in [one.content for one in tokens(text)]


@given(text=TEXTS)
def test_in_xml(text):
    where = {"target": SimpleNamespace(label="canary"), "version": text, "mode": "clean", "change": ""}
    result = SimpleNamespace(entry=Entry(text, None), judgement=Judgement("error", text), **where)
    root = ElementTree.fromstring(junit([result], lambda _: True))
    assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
    assert root[0][0].get("name") == root[0][0][0].text == printable(text)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, text):
        self.texts.append(text)


@settings(max_examples=25)
@given(text=TEXTS)
@example(text=PEOPLES)
def test_in_html(with_text, tmp_path_factory, text):
    def page(text):
        (bucket, finding), corpus = with_text(text), Corpus(tmp_path_factory.mktemp("corpus"))
        corpus.add(finding)
        corpus.add_mark(bucket.marks[0])
        return Page(html_report(BucketIndex(corpus), disclosure=EXPORTER.disclosure))

    odd = page(text)
    assert odd.tags == page("word").tags
    assert printable(text) in odd.texts
