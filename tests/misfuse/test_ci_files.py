"""`run --junit` and `--summary`, however a campaign ends. tests/test_workflows.py has them in a whole gate."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from corpus.store.corpus import Corpus
from corpus.store.marks import Mark
from fuzzer.errors import MachineError
from tests.support.helpers import json_lines, misfuse

pytestmark = pytest.mark.usefixtures("reused_fork_servers")
FILES = ["--junit", "out.xml", "--summary", "out.md"]
ERRORS = ["run", "-t", "canary:error", "--focus", "concat", "--seed", "1", "--graphs", "8", "--no-minimize", *FILES]
ODD = "a`` <img src=x> [b](c) | \x1b ]]>\n# z"


def totals(folder):
    root = ElementTree.parse(folder / "out.xml").getroot()
    return int(root.get("failures")), int(root.get("errors"))


def test_only_what_fails_a_gate_is_a_failure_and_titles_stay_text(tmp_path):
    assert (misfuse(*ERRORS, cwd=tmp_path).returncode, totals(tmp_path)) == (0, (0, 0))
    [bucket] = json_lines(misfuse("list", "--json", cwd=tmp_path))
    Corpus(tmp_path / "misfuse-corpus").add_mark(Mark(bucket["id"], "", title=ODD))
    assert (misfuse(*ERRORS, "--fail-on-any", cwd=tmp_path).returncode, totals(tmp_path)) == (1, (1, 0))
    assert ODD.replace("\x1b", "\\u001b") in ElementTree.parse(tmp_path / "out.xml").find(".//failure").text
    page = MarkdownIt().enable("table").render((tmp_path / "out.md").read_text())
    assert "the campaign has ended" in page and "the gate failed" in page  # the second summary was appended
    assert "&lt;img" in page and not any(tag in page for tag in ("<img", "<a ", "<h1", "\x1b"))


def test_an_error_is_written_without_the_users_paths(tmp_path):
    done = misfuse("run", "-t", "canary@mine", "--build", "mine=/secret/folder/python", *FILES, cwd=tmp_path)
    assert (done.returncode, totals(tmp_path)) == (2, (0, 1))
    for text in ((tmp_path / name).read_text() for name in ("out.xml", "out.md")):
        assert "is not a program that can be run" in text and "secret" not in text


def test_a_run_that_dies_leaves_no_pass(tmp_path, monkeypatch):
    def fail(*_, **__):
        assert totals(tmp_path) == (0, 1)  # what a SIGKILL would leave
        raise MachineError("the disk is full")

    (tmp_path / "out.xml").write_text('<testsuites failures="0" errors="0"/>')
    monkeypatch.setattr("misfuse.cli.launch._run", fail)
    assert (misfuse(*ERRORS, "--fail-on-any", cwd=tmp_path).returncode, totals(tmp_path)) == (3, (0, 1))
    assert "the disk is full" in (tmp_path / "out.md").read_text()


@pytest.mark.parametrize("flags", [["--junit", "c.toml"], ["--summary", "c.toml"], ["--junit", "a", "--summary", "a"]])
def test_no_input_is_overwritten(flags, tmp_path):
    (tmp_path / "c.toml").write_text("seed = 1\n")
    done = misfuse("run", "-t", "canary", "--config", "c.toml", *flags, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "c.toml").read_text()) == (2, "seed = 1\n")
