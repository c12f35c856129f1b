import json
import os
import subprocess
import sys

from cluster.coordinator import Coordinator
from cluster.progress import Progress
from cluster.settings import Settings
from cluster.worker import Worker
from corpus.catalog import Catalog
from corpus.export import script
from corpus.record import stages
from corpus.store import Corpus
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.parser import parse
from fuzzer.targets.session import Outcome
from fuzzer.targets.target import find_mode, install, parse_targets
from oracles.investigate import confirm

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


def with_x(text):
    return parse('x = input((3, 5), "float32", seed=1)\n' + text)


def evaluated(graph):
    """The plain evaluator's results, as a mode would return them."""
    values = [evaluate(graph, call) for call in graph.calls]
    return Outcome("ran", [[one[name] for name in graph.observed] for one in values])


def result_in(examiner, graph, mode):
    return examiner.alone(examiner.subject(graph), find_mode(examiner.framework, mode), rename=mode == "name_clobber")


def findings_of(examiner, graph, mode):
    return list(stages(examiner, confirm(examiner, result_in(examiner, graph, mode)), "test"))


def run_script(finding, folder, python=sys.executable, edit=lambda text: text):
    path = folder / "repro.py"
    path.write_text(edit(script(finding)))
    return subprocess.run([python, str(path)], capture_output=True, text=True, cwd=folder)


def misfuse(*arguments, cwd=None, env=None):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})})


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


class OneWorker:
    """A Pool in this process."""

    size = 1

    def __init__(self, worker):
        self.worker = worker
        self.events = None

    def submit(self, _worker, block, known, seconds_left):
        self.events = self.worker.work(block, known, seconds_left)

    def poll(self, _timeout):
        if self.events is not None:
            event = next(self.events, None)
            self.events = self.events if event is not None else None
            yield 0, event


def campaign_without_ray(path, target, **settings):
    settings, targets = Settings.checked(**settings), install(parse_targets([target]), {}, "cpu", print)
    corpus, worker = Corpus.for_writing(path), Worker(settings, targets, "test")
    progress = Progress(Catalog.of(corpus), settings.time_limit)
    try:
        worker.prepare()
        Coordinator(settings, targets, corpus, "test", progress).run(OneWorker(worker), lambda _: None)
    finally:
        worker.close()
    return progress
