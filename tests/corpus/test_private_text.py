"""A user's settings, patch, paths, source lines and notes reach no shared table, export or report by default."""

import json
from dataclasses import asdict, replace

import pytest

from cluster.journal import Journal
from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.corpus import Corpus
from corpus.store.private_text import without_paths, without_source_lines
from corpus.triage.catalog import Catalog
from fuzzer.errors import InputError
from fuzzer.targets.patches.changes import ChangedLine
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.run.signature import signature
from tests.support.helpers import misfuse
from tests.support.privacy import everything_in

SECRET = "s3cret"
PRIVATE = {
    "builds": {"mine": f"/home/{SECRET}/bin/python"},
    "modes": {"own": {"framework": "canary", "base": "error", "environment": {"TOKEN": f"{SECRET}-token"}}},
    "address": f"{SECRET}.example:6379",
    "diff": [asdict(Hunk(f"/home/{SECRET}/lowering.py", 70, (f"return {SECRET}",), (0,)))],
    "known": [{"bucket": "b00000000", "note": SECRET}],
}


@pytest.fixture
def checked_in(tmp_path, monkeypatch):
    """A corpus with the rows of a campaign that has every private setting. No campaign is run."""
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "cache"))
    journal = Journal.new(Settings.checked(seed=1, targets=["canary@mine:own"], **PRIVATE))
    corpus = Corpus.for_writing(tmp_path / "corpus")
    progress = Progress(Catalog(corpus), 10, ())
    progress.accounts["canary@mine"].changes = [ChangedLine("lowering.py", 70, f"return {SECRET}")]
    journal.write(corpus, progress, "stopped")
    journal.write_tested(corpus, progress)
    return corpus, journal


def test_a_campaigns_private_settings_stay_with_its_user(checked_in, tmp_path, monkeypatch):
    corpus, journal = checked_in
    assert SECRET not in everything_in(corpus.location)
    patch = json.loads(corpus.checkpoints()[0].settings)["withheld"]["diff"]
    assert (len(patch["sha256"]), patch["hunks"]) == (64, [{"file": "/.../lowering.py", "start": 70, "lines": 1}])
    assert Journal.resumed(corpus, {}).settings == journal.settings
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "another user's"))
    for name in PRIVATE:
        with pytest.raises(InputError, match=f"its {name} setting is private"):
            Journal.resumed(corpus, {key: value for key, value in PRIVATE.items() if key != name})
    assert Journal.resumed(corpus, PRIVATE).settings == journal.settings


def test_what_an_earlier_release_stored_is_not_passed_on_and_still_resumes(checked_in, tmp_path):
    corpus, journal = checked_in
    [checkpoint], [tested] = corpus.checkpoints(), corpus.tested()
    corpus.check_in(replace(checkpoint, run=1, settings=journal.settings.model_dump_json(), seal=""), "old")
    changes = [{**change, "text": SECRET} for change in tested.changes]
    corpus._tested.write("old", [{**vars(tested), "run": 1, "changes": changes}])
    assert misfuse("merge", corpus.location, "--corpus", tmp_path / "out").returncode == 0
    assert misfuse("report", "--corpus", corpus.location, "-o", tmp_path / "out" / "report.html").returncode == 0
    assert (
        SECRET not in everything_in(tmp_path / "out") + misfuse("status", "--json", "--corpus", corpus.location).stdout
    )
    trusted = {name: PRIVATE[name] for name in ("builds", "modes", "address")}
    assert Journal.resumed(corpus, trusted).settings == journal.settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/ann/src/torch/work/torch/_inductor/ir.py", line 5', 'File "/.../torch/_inductor/ir.py", line 5'),
        ('File "/Users/Ann Lee/my models/net.py", line 5', 'File "/.../net.py", line 5'),
        ("Error: in /home/ann/.venv/lib/python3.12/site-packages/sympy/core.py:3", "Error: in /.../sympy/core.py:3"),
        ("Error: g++ -I/home/ann/include '/tmp/inductor_ann/a.cpp'", "Error: g++ -I/.../include '/.../a.cpp'"),
        ("Error: no cache in /home/ann", "Error: no cache in /.../...."),
        ("Error: see https://example.org/docs/page", "Error: see https://example.org/docs/page"),
        ("Error: /usr/include/stdio.h has 1/20000000 of it", "Error: /usr/include/stdio.h has 1/20000000 of it"),
    ],
)
def test_a_path_is_cut_to_its_package_and_an_errors_signature_stays(text, expected):
    assert without_paths(text, "torch") == expected
    assert without_paths(without_paths(text, "torch"), "torch") == without_paths(text, "torch")
    if text.startswith("Error"):
        assert signature(without_paths(text, "torch")) == signature(text)


def test_a_traceback_keeps_its_frames_without_their_code():
    frame, error = '  File "/a/ir.py", line 5, in lower', "a.cpp:7:1: error: no such type\nValueError: bad"
    text = f"Traceback:\n{frame}\n    {SECRET}(x)\n    ^^^^^^\n{frame}\n    7 | {SECRET};\n{error}"
    assert without_source_lines(text) == f"Traceback:\n{frame}\n{frame}\n{error}"
