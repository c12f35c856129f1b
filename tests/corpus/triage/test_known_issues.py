import codecs

import pytest

import misfuse as api
from cluster.worker.fuzzing import UNSTEERED_EVERY
from corpus.store.corpus import Corpus
from corpus.triage.known_issues import read_known_issues
from fuzzer.graph.text.printer import to_text
from tests.support.helpers import campaign_without_ray, fault_graph, json_lines, misfuse

pytestmark = pytest.mark.usefixtures("reused_fork_servers")


@pytest.fixture
def known(planted, tmp_path):
    corpus, path = api.Corpus(planted), tmp_path / "known.toml"
    [bucket] = corpus.buckets(verdict="wrong-shape")
    corpus.mark(bucket.id, "reported", url="https://tracker.example/1", note='"""\n[[issue]]\\')
    path.write_text("# ours" + corpus.export(bucket.id, "known", include=["notes"]))
    return path


def test_a_known_issue_is_counted_in_a_fresh_corpus(known, tmp_path):
    [issue] = read_known_issues(known)
    progress = campaign_without_ray(
        tmp_path, "canary:kept_axis", [fault_graph("kept_axis")], known=[issue], seed=1, graphs=10, focus=("sum",)
    )
    assert (progress.buckets(), Corpus(tmp_path).findings()) == ([], [])
    assert progress.known_hits()[0][1] > 0


def test_a_known_issue_is_mostly_avoided(known, tmp_path, monkeypatch):
    text = 'x = input((3, 5), "float32", seed={})\noutput(sum(exp(x), axis=1))'
    monkeypatch.setattr("mutators.search.chooser.graph_at", lambda _seed, at, _options: api.parse(text.format(at)))
    progress = campaign_without_ray(tmp_path, "canary:kept_axis", known=read_known_issues(known), seed=1, graphs=20)
    assert (progress.graphs, progress.known_hits()[0][1]) == (20, 20 // UNSTEERED_EVERY)


def test_an_entry_of_only_an_id_silences_its_bucket(known, tmp_path):
    name = read_known_issues(known)[0].bucket
    known.write_text(f'[[issue]]\nbucket = "{name}"')
    (tmp_path / "a.graph").write_text(to_text(fault_graph("kept_axis")))
    flags = ("--graphs", 1, "--from", tmp_path / "a.graph", "--corpus", tmp_path / "new")
    done = misfuse(
        "run", "-t", "canary:kept_axis", *flags, "--known", known, "--fail-on-new", "--allow-unchecked", "--json"
    )
    summary = json_lines(done)[-1]
    assert (done.returncode, summary["buckets"], summary["known"][name] > 0) == (0, 0, True)


def test_list_moves_known_issues_to_a_table_of_hits(known, planted):
    [issue] = read_known_issues(known)
    listed, _, counted = misfuse("list", "--known", known, "--corpus", planted).stdout.partition("KNOWN")
    assert issue.bucket not in listed
    assert counted.splitlines()[1].split()[:2] == [issue.bucket, "1"]
    assert (issue.url, issue.note) == ("https://tracker.example/1", '"""\n[[issue]]\\')


def test_a_file_from_windows_reads_the_same(known):
    clean = read_known_issues(known)
    known.write_bytes(codecs.BOM_UTF8 + known.read_bytes().replace(b"\n", b"\r\n"))
    assert read_known_issues(known) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[[issue]]\nbucket", "[issue]\nbucket", r"starts with a line \[\[issue"),
        ("bucket =", "buckett =", "did you mean 'bucket'"),
        ('bucket = "b', 'bucket = "x', "issue 1: bucket"),
        ("= sum(", "= sun(", "issue 1: graph:2: unknown op 'sun'"),
        ('verdict = "wrong-shape"', 'verdict = "wrong"', "unknown verdict"),
    ],
)
def test_a_mistake_is_named(old, new, message, known):
    known.write_text(known.read_text().replace(old, new, 1))
    with pytest.raises(api.InputError, match=message):
        read_known_issues(known)
