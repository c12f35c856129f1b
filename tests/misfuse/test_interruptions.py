"""Campaigns that are stopped, killed, or left without a reader."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from cluster.coordinator import Coordinator
from cluster.journal import Journal
from cluster.progress import Progress
from cluster.settings.model import Settings
from cluster.worker import Worker
from corpus.store.corpus import Corpus
from corpus.store.finding import Finding
from corpus.triage.bucket_index import BucketIndex
from fuzzer.targets.run.scratch import remove_abandoned
from tests.support.helpers import COMMAND, ROOT, OneWorker, json_lines, misfuse

QUICK = ["run", "-t", "canary:clean", "--graphs", "4", "--no-ray", "--workers", "1"]


def stopped_when(path, is_time, **settings):
    journal = Journal.new(Settings.checked(seed=1, limits={"max_ops": 1}, **settings))
    progress, worker = (
        Progress(BucketIndex(Corpus.for_writing(path)), journal.seconds_left),
        Worker(journal.settings, journal.campaign),
    )

    def watch(event):
        progress.interrupted = progress.interrupted or is_time(event)

    try:
        Coordinator(journal, progress, OneWorker(worker), watch).run()
    finally:
        worker.close()
    return progress


def test_resuming_a_spent_campaign_shrinks_what_it_left(tmp_path):
    progress = stopped_when(
        tmp_path, lambda event: False, targets=["canary:error"], focus=["concat"], graphs=8, minimize=False
    )
    assert progress.done == 8 and not any(bucket.is_shrunk for bucket in progress.buckets())
    [last] = Corpus(tmp_path).checkpoints()
    Corpus(tmp_path).check_in(
        replace(last, run=1, settings=last.settings.replace('"minimize":false', '"minimize":true')), "later"
    )
    assert misfuse("run", "--resume", "--corpus", tmp_path).returncode == 0
    assert [row["minimal"] for row in json_lines(misfuse("list", "--json", "--corpus", tmp_path))] == [True]


def test_a_graph_counts_once_it_has_run_in_every_mode(tmp_path):
    progress = stopped_when(
        tmp_path,
        lambda event: isinstance(event, Finding),
        targets=["canary:clean,error,crash"],
        focus=["concat"],
        graphs=8,
    )
    assert progress.runs_by_mode["canary", "clean"] > progress.done == 0


@pytest.mark.parametrize("command", [QUICK, ["list"]])
def test_a_reader_that_has_gone_changes_no_status(command, planted):
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run([*COMMAND, *command, "--corpus", planted], stdout=writing, stderr=writing).returncode == 0
    os.close(writing)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["numpy", "none"])
def test_a_campaign_that_is_stopped_as_it_starts_exits_0(number, module, tmp_path):
    """The signal comes as that module is imported, or else as the first process is started."""
    program = f"""
import os, sys
sent = []
def hook(event, arguments):
    is_start = event == "subprocess.Popen" and "python" in str(arguments[0])
    if not sent and (is_start or (event == "import" and arguments[0] == {module!r})):
        sent.append(os.kill(os.getpid(), {int(number)}))
sys.addaudithook(hook)
from misfuse.__main__ import main
main()"""
    done = subprocess.run(
        [sys.executable, "-c", program, *QUICK, "--corpus", tmp_path], capture_output=True, text=True, cwd=ROOT
    )
    assert (done.returncode, "Stopped" in done.stdout + done.stderr, "Traceback" in done.stderr) == (0, True, False), (
        done.stderr
    )


def test_what_a_killed_process_left_is_removed_by_the_next(tmp_path):
    program = f"""
import os
from corpus.store.files import Files
from fuzzer.targets.run.scratch import Scratch
print(Scratch("", "/tmp").path, flush=True)
Files({str(tmp_path)!r}).write("findings/a.parquet", lambda file: (file.write(b"half"), file.flush(), os._exit(9)))"""
    folder = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT).stdout.strip()
    assert folder.startswith("/tmp/misfuse-") and list(tmp_path.glob("findings/.*.tmp"))
    remove_abandoned()
    Corpus.for_writing(tmp_path)
    assert not os.path.exists(folder) and not list(tmp_path.glob("findings/.*.tmp"))
