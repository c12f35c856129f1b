"""A user's settings, patch, paths, source lines and notes reach no shared table, export or report by default."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from cluster.journal import Journal
from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.export.formats import FORMATS
from corpus.store.corpus import Corpus
from corpus.store.private_text import without_paths, without_source_lines
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.targets.patches.changes import ChangedLine
from fuzzer.targets.patches.hunks import Hunk
from fuzzer.targets.run.signature import signature
from tests.support.helpers import ROOT, misfuse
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
    progress = Progress(BucketIndex(corpus), 10, ())
    progress.accounts["canary@mine"].changes = [ChangedLine("lowering.py", 70, f"return {SECRET}")]
    corpus.check_in(journal.checkpoint(progress, "stopped"), journal.stem)
    corpus.note_tested(journal.tested(progress), journal.stem)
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


@pytest.fixture
def exported(tmp_path):
    """Writes every export of a corpus and its report into one folder, and gives all that is in there."""

    def export(corpus, *flags):
        folder = tmp_path / "exports"
        shutil.rmtree(folder, ignore_errors=True)
        for form in set(FORMATS) - {"onnx"}:
            done = misfuse("export", "--all", "--format", form, "-o", folder / form, "--corpus", corpus, *flags)
            assert done.returncode == 0, done.stderr
        assert misfuse("report", "-o", folder / "report.html", "--corpus", corpus, *flags).returncode == 0
        return everything_in(folder)

    return export


def test_notes_are_exported_only_on_request(planted_findings, exported, tmp_path):
    Corpus.for_writing(tmp_path / "corpus").add(planted_findings("error")[-1])
    misfuse("mark", "--all", "confirmed", "--note", SECRET, "--corpus", tmp_path / "corpus")
    assert SECRET not in exported(tmp_path / "corpus")
    exported(tmp_path / "corpus", "--include", "notes")
    assert [SECRET in everything_in(tmp_path / "exports" / form) for form in ("markdown", "known")] == [True, True]
    assert SECRET in (tmp_path / "exports" / "report.html").read_text()


def test_the_paths_and_source_lines_in_an_old_row_of_a_build_are_not_exported(planted_findings, exported, tmp_path):
    frame = f'  File "/home/{SECRET}/numpy/lib.py", line 5, in lower\n    return {SECRET}(x)\n'
    finding = planted_findings("error")[-1]
    finding = replace(finding, target="canary@mine", log=frame + finding.log, detail=f"{finding.detail}\n{frame}")
    Corpus.for_writing(tmp_path / "corpus").add(finding)
    text = exported(tmp_path / "corpus")
    assert (SECRET in text, '/.../numpy/lib.py", line 5' in text) == (False, True)


def test_a_modes_variables_are_not_stored_and_a_script_asks_for_them(exported, tmp_path):
    config, corpus = tmp_path / "settings.toml", tmp_path / "corpus"
    config.write_text(f'[modes.own]\nframework = "canary"\nbase = "error"\nenvironment.TOKEN = "{SECRET}-token"')
    (tmp_path / "g.graph").write_text('x = input((1,), "float32", values=1)\noutput(concat([x, x]))')
    done = misfuse("minimize", tmp_path / "g.graph", "-t", "canary:own", "--config", config, "--corpus", corpus)
    assert done.returncode == 0, done.stderr
    assert SECRET not in everything_in(corpus) + exported(corpus, "--config", config)
    assert str(ROOT) not in everything_in(corpus)
    command = [sys.executable, *(tmp_path / "exports" / "script").iterdir()]
    assert [subprocess.run(command, env=env, capture_output=True).returncode for env in ({}, {"TOKEN": "1"})] == [2, 1]
    assert SECRET in exported(corpus, "--config", config, "--include", "variables")
