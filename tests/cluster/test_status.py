"""What `status` tells an operator of jobs and workers, and what the corpus may hold for that."""

import logging
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from cluster import roster
from cluster.campaign import progress_of
from cluster.jobs import TargetModes
from cluster.journal import Journal
from cluster.messages import Activity, InternalError, Ready, Report, WorkerDied
from cluster.placement import Machine
from cluster.settings.model import Settings
from cluster.supervisor import Supervisor
from cluster.writer import Writer
from corpus.store.corpus import Corpus, Submission
from corpus.store.private_text import shareable_message
from fuzzer.errors import DeviceError, InputError
from fuzzer.targets.patches.hunks import Hunk
from misfuse.cli.jobs import exit_line
from misfuse.cli.launch import launch
from tests.support.helpers import campaign_without_ray, json_lines, misfuse
from tests.support.privacy import everything_in

READY = Ready("cuda", (TargetModes(0, ("plain", "clean")),))
SECRET = "s3cret"


class ScriptedCluster:
    """Two nodes with two GPUs each. It is the transport of a real supervisor, and its workers say what a test wants."""

    def __init__(self, folder, **settings):
        self.machines = [Machine(name, name, cpus=2, gpus=2, memory=2**40) for name in ("left", "right")]
        self.slots, self.reports, self.ended = {}, [], []
        journal = Journal.new(Settings.checked(**{"seed": 1, "targets": ["canary"], "address": "auto", **settings}))
        progress = progress_of(journal, Corpus.for_writing(folder))
        self.supervisor = Supervisor(journal.settings, journal.campaign, self, progress.roster)
        self.writer = Writer(journal, progress)
        self.hear({})
        self.hear({worker: [READY] for worker in self.slots})

    def hear(self, messages):
        self.reports = [(worker, Report(its_messages)) for worker, its_messages in messages.items()]
        list(self.supervisor.poll(0))
        self.writer.check_in("running")

    def nodes(self):
        return self.machines

    def start(self, worker, slot, _arguments):
        self.slots[worker] = slot

    def gpu_of(self, worker):
        return str(self.slots[worker].number)

    def send(self, _worker, _order):
        pass

    def receive(self, _timeout):
        return self.reports

    def end(self, workers):
        self.ended += [list(workers)] if workers else []


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch, tmp_path):
    monkeypatch.setattr("cluster.supervisor.CHECK_EVERY_SECONDS", -1)
    monkeypatch.setenv("MISFUSE_CACHE", str(tmp_path / "cache"))


def status(corpus, *flags):
    return json_lines(misfuse("status", "--json", "--corpus", corpus, *flags))


def test_each_worker_is_shown_with_its_place_its_task_and_what_went_wrong_there(tmp_path):
    cluster = ScriptedCluster(tmp_path)
    cluster.hear({0: [Activity("shrinking", "f1"), WorkerDied("out of memory")], 2: [DeviceError("it adds wrongly")]})
    cluster.hear({4: [READY, Activity("fuzzing", "canary:clean")]})
    del cluster.machines[1]
    cluster.hear({})
    columns = ("worker", "node", "gpu", "state", "task", "restarts", "last_error")
    assert [tuple(row[name] for name in columns) for row in status(tmp_path, "--workers")] == [
        (5, "left", "0", "working", "fuzzing canary:clean", 1, "out of memory"),
        (2, "right", "0", "lost", None, 0, "a worker was lost with its node"),
        (3, "left", "1", "retired", None, 0, "it adds wrongly"),
        (4, "right", "1", "lost", None, 0, "a worker was lost with its node"),
    ]
    assert cluster.ended == [[0], [1, 3]]  # the workers of a lost node cost the driver one wait
    assert "fuzzing canary:clean  0 s ago" in misfuse("status", "--workers", "--corpus", tmp_path).stdout
    log = [(entry["worker"], entry["text"]) for entry in status(tmp_path, "--logs") if entry["slot"] == 1]
    assert log[2:5] == [(1, "Its last task was shrinking f1."), (1, "out of memory"), (5, "Starting.")]


def test_logs_are_bounded_and_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(roster, "MOST_VACANT_SLOTS", 3)
    cluster = ScriptedCluster(tmp_path)
    errors = [InternalError(f"first {number}\n{'x' * 9000}\nlast \x1b[2J") for number in range(100)]
    cluster.hear({0: errors, 1: [InternalError("the same")] * 100})
    entries = status(tmp_path, "--logs")
    long = [entry["text"] for entry in entries if entry["worker"] == 1]
    assert (len(long), long[-1][:8], max(map(len, long)) < 2100) == (roster.MOST_LOG_ENTRIES, "first 99", True)
    assert [entry["count"] for entry in entries if entry["text"] == "the same"] == [100]
    text = misfuse("status", "--logs", "--corpus", tmp_path).stdout
    assert ("\x1b" in text, "\nlast" in text, "\n    last" in text) == (False, False, True)
    for number in range(5):
        cluster.machines = [Machine(str(number), str(number), cpus=2, gpus=2, memory=2**40)]
        cluster.hear({})
    assert [row["state"] for row in status(tmp_path, "--workers")] == ["lost"] * 3 + ["starting"] * 2


def test_nothing_private_reaches_a_log_or_a_reason_and_a_merge_leaves_the_workers_behind(tmp_path):
    private = {
        "builds": {"mine": f"../{SECRET}/python"},
        "modes": {"own": {"framework": "canary", "base": "error", "environment": {"TOKEN": f"{SECRET}-token"}}},
        "address": f"{SECRET}.example:6379",
        "diff": [asdict(Hunk("lowering.py", 70, (f"    return {SECRET}",), (0,)))],
    }
    message = (
        f'  File "/home/{SECRET}/plugin.py", line 3, in lower\n    {SECRET}()\n'
        f"../{SECRET}/python, {SECRET}-token, {SECRET}.example:6379, `return {SECRET}`, https://{SECRET}.test/simple"
    )
    cluster = ScriptedCluster(tmp_path / "corpus", **private)
    record = logging.makeLogRecord({"msg": message})
    cluster.hear({0: [record], 1: [InternalError(message)], 2: [DeviceError(message)], 3: [WorkerDied(message)]})
    cluster.writer.close("failed", message)
    assert sum("plugin.py" in entry["text"] for entry in status(tmp_path / "corpus", "--logs")) == 4
    assert "plugin.py" in status(tmp_path / "corpus")[0]["reason"]
    assert SECRET not in everything_in(tmp_path / "corpus")
    assert misfuse("merge", tmp_path / "corpus", "--corpus", tmp_path / "shared").returncode == 0
    assert not Corpus(tmp_path / "shared").workers()


def test_addresses_are_left_out_of_a_message_and_versions_and_times_are_not():
    message = "ip: 10.1.2.3, 10.1.2.3:6379, [fd00:1:2::3]:80 and 10.1.2.3. At 12:30:01, on x==1.2.3.4 and torch 2.13.0"
    masked = "ip: <address>, <address>:6379, [<address>]:80 and <address>. At 12:30:01, on x==1.2.3.4 and torch 2.13.0"
    assert shareable_message(message) == masked


def test_a_job_is_pending_until_it_fails_with_a_reason_or_its_campaign_checks_in(tmp_path):
    corpus, manner = Corpus.for_writing(tmp_path), {"given": [], "allow_unchecked": False, "as_json": False}
    corpus.add_submission(Submission(job="old", state="pending", at=datetime.now(UTC) - timedelta(hours=1)))
    corpus.add_submission(Submission(job="new", state="pending"))
    assert [(row["job"], row["state"]) for row in status(tmp_path)] == [("old", "silent"), ("new", "pending")]
    with pytest.raises(InputError):
        launch({}, str(tmp_path), resume=True, job="new", **manner)
    shown = misfuse("status", "--campaign", "new", "--corpus", tmp_path)
    assert ("has no campaign to resume" in shown.stdout, "--resume" in shown.stderr) == (True, False)
    journal = Journal(Settings.checked(seed=1, targets=["canary"]), "night", job="old")
    corpus.check_in(journal.checkpoint(progress_of(journal, corpus), "stopped"), journal.stem)
    assert [(row["job"], row["campaign"], row["state"]) for row in status(tmp_path)] == [
        ("new", None, "failed"),
        ("old", "night", "stopped"),
    ]
    assert "misfuse submit --resume" in misfuse("status", "--corpus", tmp_path).stderr
    assert misfuse("status", "--campaign", "other", "--corpus", tmp_path).returncode == 2


def test_a_campaign_that_fails_says_why(tmp_path, monkeypatch):
    def fail(_worker):
        raise InputError("there is no release 1.99.0")
        yield

    monkeypatch.setattr("cluster.worker.Worker.prepare", fail)
    with pytest.raises(InputError):
        campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=1)
    assert [(row["state"], row["reason"]) for row in status(tmp_path)] == [("failed", "there is no release 1.99.0")]


@pytest.mark.parametrize(("ending", "expected"), [(0, 0), (1, 1), (4, 4), ("ModuleNotFoundError: numpy", 3)])
def test_waiting_gives_the_campaigns_status_and_never_passes_a_job_without_one(ending, expected, tmp_path, monkeypatch):
    def output(_address, name):
        return ['{"graphs": 7}', "a note", exit_line(name, ending) if isinstance(ending, int) else ending]

    monkeypatch.setattr("misfuse.cli.jobs.submit_job", lambda *_, **__: None)
    monkeypatch.setattr("misfuse.cli.jobs.follow_job", output)
    Corpus.for_writing(tmp_path)
    done = misfuse("submit", "-t", "canary", "--wait", "--json", "--corpus", tmp_path, "--address", "http://127.0.0.1")
    assert (done.returncode, json_lines(done)[1:], "a note" in done.stderr) == (expected, [{"graphs": 7}], True)
    state = "failed" if expected == 3 else "pending"
    assert [(row["job"], row["state"]) for row in status(tmp_path)] == [(json_lines(done)[0]["job"], state)]


def test_the_corpus_may_come_from_a_variable_which_a_flag_and_a_settings_file_override(tmp_path):
    (tmp_path / "run.toml").write_text('corpus = "from-file"')
    where = {"cwd": tmp_path, "env": {"MISFUSE_CORPUS": "from-variable"}}
    for flags in ((), ("--config", "run.toml"), ("--corpus", "from-flag")):
        assert misfuse("run", "-t", "canary:clean", "--graphs", 1, *flags, **where).returncode == 0
    assert [len(status(tmp_path / f"from-{name}")) for name in ("variable", "file", "flag")] == [1, 1, 1]
    assert json_lines(misfuse("status", "--json", **where)) == status(tmp_path / "from-variable")
    assert misfuse("list", **where).returncode == 0
    assert not (tmp_path / "misfuse-corpus").exists()


def test_hosts_keys_and_paths_with_spaces_are_left_out_of_a_message(monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "swordfish")
    message = "/srv/acme labs/lib.so: gpu7.acme.internal:27000 (fd00::7) refused eve@acme.com with swordfish"
    assert shareable_message(message) == "/.../lib.so: <host> (<address>) refused <host> with <withheld>"
    kept = "at::native::add in ir.py:120, torch@mine:inductor, c10::Half and test.ops.py:31"
    assert shareable_message(kept) == kept
