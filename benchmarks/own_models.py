"""What it costs to check a pretrained model, and to minimize a miscompiled one.

Usage: python benchmarks/own_models.py check PYTHON NAME[+gradients]...
       python benchmarks/own_models.py onnx MODEL.onnx
       python benchmarks/own_models.py fault PYTHON [MODE]
       python benchmarks/own_models.py minimize
       python benchmarks/own_models.py minifier

PYTHON is an interpreter with PyTorch and transformers, which fetches the models from Hugging Face. NAME is
resnet, gpt2 or smollm. MODEL.onnx is onnx/model.onnx of Xenova/all-MiniLM-L6-v2. `fault` plants an error of 5% in one
layer of SmolLM2. `minifier` gives PyTorch's own minifier the model that `minimize` has.
"""

import json
import math
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import table

from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.program import ONE_THREAD
from fuzzer.targets.run.resources import bytes_with_children
from fuzzer.targets.target import install, parse_target

CASES = Path(__file__).parent / "models" / "cases.py"
MISFUSE = [sys.executable, "-m", "misfuse"]
COST_HEADINGS = ["Model", "Verdict", "Resolution", "CPU seconds", "Plainly", "Ratio", "GiB"]
MINIFIER_SECONDS = 600
PLAIN_ONNX = """import sys, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options)
session.run(None, {value.name: np.ones((1, 16), "int64") for value in session.get_inputs()})"""


class Run(NamedTuple):
    output: str
    cpu: float
    gibibytes: float  # the most that all its processes held at once, as proportional set size


def measured(command, cwd=None, seconds=3600, **variables):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    environment = {**os.environ, **ONE_THREAD, "TORCHINDUCTOR_COMPILE_THREADS": "1", **variables}
    before, most, ends_at = cpu(), 0, time.monotonic() + seconds
    with tempfile.TemporaryFile("w+") as output:
        with psutil.Popen(list(map(str, command)), stdout=output, env=environment, cwd=cwd) as process:
            while process.poll() is None and time.monotonic() < ends_at:
                with suppress(psutil.Error):
                    most = max(most, bytes_with_children(process))
                time.sleep(0.5)
            with suppress(psutil.NoSuchProcess):
                process.kill()
        output.seek(0)
        return Run(output.read(), cpu() - before, most / 2**30)


def python_of(framework):
    return install([parse_target(framework)], {}, "cpu")[0].python


def replayed(*arguments):
    """Gives the run, and its JSON line for each case of the last mode."""
    run = measured([*MISFUSE, "replay", *arguments, "--device", "cpu", "--json"])
    lines = [json.loads(line) for line in run.output.splitlines()]
    lines = [line for line in lines if line["mode"] == lines[-1]["mode"]]
    for line in lines:
        print(line["case"], line["verdict"], line["detail"], *line["unchecked"][:20], file=sys.stderr, flush=True)
    return run, lines


def cost_row(name, ours, lines, plain):
    verdicts = ", ".join(f"`{line['verdict']}`" for line in lines)
    resolution = max(line["resolution"] or 0 for line in lines)
    cost = [f"{ours.cpu:.0f}", f"{plain.cpu:.1f}", f"{ours.cpu / plain.cpu:.1f}", f"{ours.gibibytes:.1f}"]
    return [name, verdicts, f"{resolution:.0e}", *cost]


def check(python, *names):
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        # Inductor's probes of the CPU and its header are compiled once for a machine, and misfuse has them too.
        measured([python, CASES, "warm_up"], TORCHINDUCTOR_CACHE_DIR=cache)
        for name in names:
            function, *gradients = name.split("+")
            target = ["--build", f"hf={python}", "-t", "torch@hf:inductor", *([] if gradients else ["--no-gradients"])]
            ours, lines = replayed(f"{CASES}:{function}", *target)
            plain = measured([python, CASES, function, *gradients], TORCHINDUCTOR_CACHE_DIR=cache)
            rows.append(cost_row(name, ours, lines, plain))
    table(COST_HEADINGS, rows)


def onnx(path):
    plain = measured([python_of("onnxruntime"), "-c", PLAIN_ONNX, path])
    table(COST_HEADINGS, [cost_row("MiniLM", *replayed(path, "-t", "onnxruntime:all"), plain)])


def fault(python, mode="inductor"):
    target = ["--build", f"hf={python}", "-t", f"torch@hf:{mode}", "--no-gradients"]
    run, [line] = replayed(f"{CASES}:smollm_with_fault", *target)
    table(["Verdict", "Module", "CPU seconds"], [[line["verdict"], line.get("module"), f"{run.cpu:.0f}"]])


def minimize():
    run = measured([*MISFUSE, "minimize", f"{CASES}:hidden_bug", "-t", "torch:inductor", "--device", "cpu", "--json"])
    graph = parse(json.loads(run.output)["graph"])
    elements = sum(node.type.size for node in graph.nodes if node.is_leaf)
    table(
        ["Tool", "Ops left", "Input elements", "CPU seconds"], [["misfuse", len(graph.ops), elements, f"{run.cpu:.0f}"]]
    )


def minifier():
    """In accuracy mode, at each of the two stages where it can cut in. Its last checkpoint counts if time runs out."""
    python, rows = python_of("torch"), []
    for stage in ("aot", "dynamo"):
        with tempfile.TemporaryDirectory() as folder:
            cache = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache"}
            asked = {"TORCHDYNAMO_REPRO_AFTER": stage, "TORCHDYNAMO_REPRO_LEVEL": "4", **cache}
            cpu = measured([python, CASES.absolute(), "hidden_bug"], folder, **asked).cpu
            for launcher in Path(folder).rglob("minifier_launcher.py"):
                cpu += measured([python, launcher], folder, MINIFIER_SECONDS, **cache).cpu
            left = sorted(Path(folder).rglob("repro.py"), key=lambda path: path.stat().st_mtime)
            rows.append(
                [f"minifier, after `{stage}`", *(size_of(left[-1]) if left else ["no result", ""]), f"{cpu:.0f}"]
            )
    table(["Tool", "Ops left", "Input elements", "CPU seconds"], rows)


def size_of(reproducer):
    text = reproducer.read_text()
    body = re.search(r"def forward\(.*?\n(.*?)\n\s+return", text, re.DOTALL)[1]
    shapes = re.findall(r"reader\.tensor\(\w+, \(([\d, ]*)\)", text)
    elements = sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)
    return sum(not re.match(r"\s*(\w+ = \w+)?\s*$", line) for line in body.splitlines()), elements


if __name__ == "__main__":
    commands = {"check": check, "onnx": onnx, "fault": fault, "minimize": minimize, "minifier": minifier}
    commands[sys.argv[1]](*sys.argv[2:])
