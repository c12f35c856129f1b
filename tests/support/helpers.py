import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, nullcontext, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

from cluster.campaign import progress_of
from cluster.coordinator import Coordinator
from cluster.journal import Journal
from cluster.messages import Done
from cluster.settings.model import Settings
from cluster.worker import Worker
from corpus.export.script import script
from corpus.store.corpus import Corpus
from corpus.store.rows import stages
from corpus.store.seeds import USER_SEED, new_seed
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import cast
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.target import find_mode
from misfuse.cli.main import main
from oracles.investigate.confirm import confirm
from oracles.names import varying_names

ROOT = Path(__file__).parents[2]
CORPORA = ROOT / "tests" / "corpora"
COMMAND = [sys.executable, "-m", "misfuse"]

# For each of the canary's faults: its verdict, and a graph that shows it among ops that have nothing to do with it.
FAULTS = {
    "slice_fusion": ("wrong-value", "u = exp(x)\noutput(tanh(u[:, :-1] * u[:, 1:]) + 1)"),
    "crash": ("crash", "output(cumulative_sum(x * 2, axis=-1) - x)"),
    "hang": ("hang", 'output(roll(astype(x, "int32"), -1))'),
    "error": ("error", "u = x + 1\noutput(sin(concat([u, x, u])))"),
    "kept_axis": ("wrong-shape", "output(sum(abs(x), axis=1), x + x)"),
    "widened": ("wrong-dtype", 'u = astype(x, "int16")\noutput(u @ u.mT)'),
    "clobber": ("clobbered-input", "output(tanh(x) * 3)"),
    "wrong_gradient": ("wrong-gradient", "y = tanh(2 - x * x)\noutput(y, grad(y, x))"),
    "unordered_sum": ("nondeterministic", "output(sum(tan(x * 7), axis=0))"),
    "name_clobber": ("name-dependent", "v = x * x\ny = sin(v)\noutput(grad(y, x))"),
    "imprecise": ("wrong-value", "output(1 + x / sqrt(abs(x)))"),
}


def fault_graph(mode):
    return with_x(FAULTS[mode][1])


def with_x(text):
    return parse('x = input((3, 5), "float32", seed=1)\n' + text)


def evaluated(graph):
    """The plain evaluator's results, as a mode would return them."""
    values = [evaluate(graph, call) for call in graph.calls]
    return Outcome("ran", [[one[name] for name in graph.observed] for one in values])


def outcome_of(graph, *outputs):
    """As if the first call had given these, and left its inputs alone."""
    arrays = [
        output if isinstance(output, np.ndarray) else cast(output, graph.type_of(name).dtype)
        for name, output in zip(graph.outputs, outputs, strict=True)
    ]
    return Outcome("ran", [[*arrays, *(data.array for data in graph.calls[0].values())]])


def check_table(request, page, rows):
    """That these are the rows of the table which ends the page. With `--write-docs`, they are written there."""
    path = ROOT / "docs" / "reference" / page
    head = re.match(r"(?s).*\n(\|---)+\|\n", path.read_text())[0]
    text = head + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if request.config.getoption("--write-docs"):
        path.write_text(text)
    assert path.read_text() == text


def result_in(examiner, graph, mode):
    return varying_names(examiner, mode == "name_clobber").examine(graph, find_mode(examiner.framework, mode))


def findings_of(examiner, graph, mode):
    return list(stages(examiner, confirm(examiner, result_in(examiner, graph, mode)), "test"))


def corpus_of(examiner, path, *modes):
    """With the canary's fault of each of these modes."""
    corpus = Corpus.for_writing(path)
    for mode in modes:
        for finding in findings_of(examiner, fault_graph(mode), mode):
            corpus.add(finding)
    return corpus


def run_script(finding, folder, python=sys.executable, edit=lambda text: text, flags=()):
    path = folder / "repro.py"
    path.write_text(edit(script(finding)))
    return subprocess.run([python, str(path), *flags], capture_output=True, text=True, cwd=folder)


def misfuse(*arguments, cwd=None, env=None):
    """Runs a command in this process, which saves a second of imports. A campaign gets one worker, and no Ray."""
    argv = ["misfuse", *map(str, arguments)]
    with (
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        chdir(cwd or "."),
        mock.patch.dict(os.environ, env or {}),
        mock.patch.object(sys, "argv", argv),
        mock.patch("misfuse.cli.launch.run_campaign", _run_on_one_worker),
        mock.patch("misfuse.cli.launch.stdout_to_ourselves", nullcontext),
    ):
        with pytest.raises(SystemExit) as exit_:
            main()
        for stream in (stdout, stderr):
            stream.seek(0)
        return subprocess.CompletedProcess(argv, exit_.value.code, stdout.read(), stderr.read())


def misfuse_process(*arguments, cwd=None, env=None):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})})


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


class OneWorker:
    """Stands in for a Supervisor, with one worker in this process."""

    size = 1

    def __init__(self, worker):
        self.worker = worker
        self.events = worker.prepare()

    def submit(self, _worker, task, seconds_left):
        self.events = chain(self.worker.work(task, seconds_left), [Done()])

    def teach(self, known):
        self.worker.learn(known)

    def poll(self, _timeout):
        return [(0, event) for event in islice(self.events, 1)]


def _run_on_one_worker(journal, progress, watch):
    with closing(Worker(journal.settings, journal.campaign)) as worker:
        Coordinator(journal, progress, OneWorker(worker), watch).run()


def run_without_ray(path, journal):
    progress = progress_of(journal, Corpus.for_writing(path))
    _run_on_one_worker(journal, progress, lambda _: None)
    return progress


def campaign_without_ray(path, target, starting_from=(), **settings):
    """Its graphs are small, so that it is quick, and so that an op in focus meets its planted fault in most of them."""
    journal = Journal.new(Settings.checked(targets=[target], **{"limits": {"max_ops": 1}, **settings}))
    Corpus.for_writing(path).add_seeds(new_seed(USER_SEED, to_text(graph), journal.campaign) for graph in starting_from)
    return run_without_ray(path, journal)


def use_canary_with(monkeypatch, **clean_mode_fields):
    """Until the test ends, the target `canary` has only its baseline and its clean mode, changed in this way."""
    canary = find_framework("canary")
    changed = replace(canary, modes=(canary.baseline, replace(find_mode(canary, "clean"), **clean_mode_fields)))
    monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: changed)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.25)
    return value


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes):
    deadline = time.monotonic() + 30
    while (alive := [one for one in processes if is_alive(one)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return alive


def plugin_site(folder, entry_points, module):
    """Puts a plug-in into a folder as pip would, and gives the environment in which it is found."""
    info = folder / "example-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    lines = [f"{name} = {value}" for name, value in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[misfuse.frameworks]", *lines]))
    shutil.copy(module, folder)
    return {"PYTHONPATH": str(folder)}
