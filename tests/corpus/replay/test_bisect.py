"""Bisections over commits and over releases: their answers, what is stored of them, and what stays untouched."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import psutil
import pytest

from corpus.replay import bisect
from corpus.replay.bisect_checkout import BuildCommand, Checkout, DoesNotBuild, Repository
from corpus.replay.bisect_commits import search_commits
from corpus.replay.bisect_record import Boundary, Manner
from corpus.replay.bisect_trials import Trial, digest_of, find_subject
from corpus.store.bisections import RUNNING
from corpus.store.corpus import Corpus
from corpus.store.history import FAILS, RETEST, Observation
from corpus.store.passing import Passing
from corpus.triage.bisected import answers_by_bucket
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import CouldNotTell, InputError, MachineError
from tests.support.builds import canary_build
from tests.support.helpers import json_lines, misfuse, survivors
from tests.support.repository import BUILD, DOUBLES_TANH, RAISES_ON_TANH, SOUND_SCRIPT, CanaryRepository

GRAPH = 'x = input((3,), "float32", values=[1, 2, 3])\noutput(tanh(x))\n'


def unfinished_searches(bucket_index):
    latest = {row.id: row for row in bucket_index.corpus.bisections()}
    return [row for row in latest.values() if row.state == RUNNING]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "cache"))
    return CanaryRepository(tmp_path / "private-repository")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_planted_regression_is_bisected_to_its_commit_and_the_answer_is_kept(repository, tmp_path):
    repository.commit("Tidy up")
    repository.commit("Put the next commit in the middle, where the search starts")
    broken = repository.commit("Break the build", {"build.sh": "exit 7"})
    last = repository.commit("Mend the build", {"build.sh": SOUND_SCRIPT})
    culprit = repository.commit("A secret speed-up", {"sitecustomize.py": DOUBLES_TANH})
    repository.commit("Tidy up again")
    (repository.path / "sitecustomize.py").write_text("# work that is not committed")
    (tmp_path / "tanh.graph").write_text(GRAPH)
    mine = ["-t", "canary@mine:clean", "--build", f"mine={canary_build(tmp_path / 'mine', addition=DOUBLES_TANH)}"]
    [finding] = json_lines(
        misfuse("minimize", "tanh.graph", *mine, "--corpus", "misfuse-corpus", "--json", cwd=tmp_path)
    )
    before = files_in(repository.path)
    # The second build is killed once, as a lack of memory would do it.
    count = tmp_path / "builds"
    build = f'echo secret >> {count}; test "$(wc -l < {count})" != 2 || kill -KILL $$; {BUILD}'
    command = ["bisect", finding["bucket"], "--repo", repository.path, "--good", "main~6", "--bad", "main"]
    command += ["--build-command", build]
    hook = {"GIT_DIR": str(repository.path / ".git"), "GIT_WORK_TREE": str(repository.path)}
    assert misfuse(*command, cwd=tmp_path, env=hook).returncode == 3
    done = misfuse(*command, cwd=tmp_path, env=hook)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"{culprit} A secret speed-up"), done.stderr
    assert done.stdout.count("from an earlier run") == 1
    assert f"{broken[:12]}  skipped  the build exited with status 7" in done.stdout
    assert files_in(repository.path) == before and not list(tmp_path.glob("cache/private/bisect/*/tree"))
    sentence = f"The first bad commit is {culprit[:12]}, and the last good one is {last[:12]}."
    assert sentence in misfuse("show", finding["id"], cwd=tmp_path).stdout
    report = misfuse("export", finding["id"], "--format", "markdown", cwd=tmp_path).stdout
    assert f"**Regression:** {sentence}" in report.partition("\n## ")[0].replace("`", "")
    stored = repr(Corpus(tmp_path / "misfuse-corpus").bisections())
    assert not any(word in stored for word in ("secret", "private", "build.sh", str(tmp_path)))


def test_a_passing_graph_is_bisected_to_the_failure_that_its_bad_end_has(repository, tmp_path):
    other_failure = repository.commit("Raise", {"sitecustomize.py": RAISES_ON_TANH})
    culprit = repository.commit("Double", {"sitecustomize.py": DOUBLES_TANH})
    where = {"framework": "canary", "framework_version": "1", "target": "canary", "mode": "clean", "device": "cpu"}
    passing = Passing(id="p0123456789", **where, hardware="a\nCPU", graph=GRAPH, campaign="c", at=datetime.now(UTC))
    Corpus.for_writing(tmp_path / "misfuse-corpus").add_passing([passing])
    flags = ["--repo", repository.path, "--good", repository.root, "--bad", "HEAD", "--build-command", BUILD]
    found = json_lines(misfuse("bisect", "p0123", *flags, "--json", cwd=tmp_path))[-1]
    assert (found["last"], found["first"], found["skipped"]) == (repository.root, culprit, [other_failure])
    shown = misfuse("show", passing.id, cwd=tmp_path).stdout
    assert f"could not be tried: {other_failure[:12]}" in shown
    assert [line for line in shown.splitlines() if not line.startswith("#")] == GRAPH.splitlines()
    assert "no passing graph has the id" in misfuse("show", "p9999", cwd=tmp_path).stderr


def probe_of(repository, is_bad, broken=()):
    """`is_bad` gets the commits that one contains."""

    def probe(commit):
        contained = repository.git("rev-list", commit).split()
        return Trial(commit, "skipped" if commit in broken else "bad" if is_bad(contained) else "good", "")

    return probe


def test_a_search_follows_merges_and_forks(repository):
    fork = repository.commit("Fork")
    repository.git("checkout", "--quiet", "-b", "side")
    side = [repository.commit(f"Side {number}") for number in range(4)]
    repository.git("checkout", "--quiet", "main")
    main = [repository.commit(f"Main {number}") for number in range(3)]
    repository.git("merge", "--quiet", "--no-ff", "--no-edit", "side")
    head, reader = repository.commit("After"), Repository(repository.path)

    def search(good, bad, is_bad, broken=()):
        return search_commits(reader, good, bad, probe_of(repository, is_bad, broken))

    assert search(fork, head, lambda has: side[2] in has) == Boundary("bad", side[1], side[2], ())
    assert search(head, fork, lambda has: side[2] not in has) == Boundary("fixed", side[1], side[2], ())
    assert search(side[3], main[2], lambda has: main[1] in has) == Boundary("bad", main[0], main[1], ())
    assert search(side[3], main[2], lambda has: side[1] not in has) == Boundary("fixed", side[0], side[1], ())
    assert search(fork, head, lambda has: side[1] in has, [side[1]]) == Boundary("bad", side[0], side[2], (side[1],))
    assert search(fork, main[2], lambda _: True, [fork]).assumed == (fork,)
    with pytest.raises(CouldNotTell, match="nothing shows the bug"):
        search(fork, head, lambda _: False, [head])
    with pytest.raises(InputError, match=r"--good \w+ is bad"):
        search(fork, head, lambda _: True)


def test_a_build_that_hangs_or_leaves_no_interpreter_is_skipped(repository, tmp_path):
    def problem(build):
        checkout = Checkout(Repository(repository.path), build)
        with checkout.locked(), pytest.raises(DoesNotBuild) as raised:
            with pytest.raises(InputError, match="another bisection"), checkout.locked():
                pass
            checkout.built(repository.root)
        return str(raised.value)

    assert "left no interpreter" in problem(BuildCommand("true"))
    assert "--build-timeout" in problem(BuildCommand("sleep 600 & wait", seconds=0.3))
    left = psutil.process_iter(["cwd"])
    assert not survivors([one for one in left if (one.info["cwd"] or "").startswith(str(tmp_path / "cache"))])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--repo", "private-repository"], "needs a --build-command"),
        (["--build-command", "true"], "go with --repo"),
        (["--repo", "missing", "--build-command", "true"], "failed in missing"),
        (["--repo", "private-repository", "--build-command", "true"], "has no commit '--all'"),
    ],
)
def test_bad_flags_are_refused(flags, message, repository, planted, tmp_path):
    name = BucketIndex(Corpus(planted)).buckets()[0].id
    done = misfuse("bisect", name, "--good=--all", "--bad", "HEAD", *flags, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.fixture
def on_releases(planted_findings, tmp_path, monkeypatch):
    """A corpus with a bug of JAX's releases 1.3 to 1.6, its bucket, and the list of the releases that get tried."""
    finding = replace(planted_findings("error")[-1], framework="jax", target="jax", mode="jit", framework_version="1.4")
    corpus, versions = Corpus.for_writing(tmp_path / "corpus"), []
    corpus.add(finding)

    def tried(_subject, version, *_):
        versions.append(version)
        return Trial(version, "bad" if "1.3" <= version <= "1.6" else "good", "")

    monkeypatch.setattr(bisect, "releases", lambda *_: [f"1.{minor}" for minor in range(10)])
    monkeypatch.setattr(bisect, "tried", tried)
    return BucketIndex(corpus), finding.bucket, versions


def test_an_unattended_bisection_goes_on_and_is_not_run_twice(on_releases, tmp_path):
    bucket_index, name, versions = on_releases

    def fail_at_third(_):
        if len(versions) == 3:
            raise MachineError("the disk is full")

    ends = {"good": "1.0", "bad": "1.5+cpu"}
    assert bisect.bisect_change(bucket_index, name, **ends, manner=Manner(deadline=0)).state == "running"
    with pytest.raises(MachineError):
        bisect.bisect_change(bucket_index, name, **ends, manner=Manner(watch=fail_at_third))
    assert (len(unfinished_searches(bucket_index)), answers_by_bucket(bucket_index)) == (1, {})
    assert [bisect.bisect_change(bucket_index, name, **ends).first for _ in range(2)] == ["1.3", "1.3"]
    assert len(versions) == len(set(versions)) and not unfinished_searches(bucket_index)
    assert bisect.bisect_change(bucket_index, name, good="1.4", bad="1.5").good_has_it_too
    assert bisect.bisect_change(bucket_index, name, good="1.4", bad="main") is None
    bisect.bisect_change(bucket_index, name, good="1.9", bad="1.5")
    merged = Corpus.for_writing(tmp_path / "merged")
    merged.merge(bucket_index.corpus)
    merged.compact()
    answers = answers_by_bucket(BucketIndex(merged))[name]
    assert [(one.change, one.first) for one in answers] == [("bad", "1.3"), ("fixed", "1.7")]


def test_an_error_that_a_release_has_reworded_is_still_searched_for(on_releases):
    bucket_index, name, _ = on_releases
    reworded = digest_of("error", "in other words")
    assert reworded not in find_subject(bucket_index, name).failures
    bucket_index.observe(
        Observation(name, bucket_index.find(name)[1].found_on, FAILS, RETEST, signature="in other words")
    )
    assert reworded in find_subject(bucket_index, name).failures


def test_a_corpus_that_cannot_be_written_is_still_bisected(on_releases, tmp_path):
    _, name, _ = on_releases
    shutil.rmtree(table := tmp_path / "corpus" / "bisections")
    table.symlink_to(tmp_path / "nowhere")
    done = misfuse("bisect", name, "--good", "1.0", "--bad", "1.5", "--corpus", tmp_path / "corpus")
    assert (done.returncode, "jax 1.3" in done.stdout, done.stderr.count("not being stored")) == (0, True, 1)
