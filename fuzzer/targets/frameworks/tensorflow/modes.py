"""TensorFlow's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.targets.framework import Mode
from fuzzer.targets.frameworks.xla import NOTE_HLO, with_switches

_GRAPPLER_OPTIMIZERS = (
    "constant_folding",
    "arithmetic_optimization",
    "remapping",
    "shape_optimization",
    "layout_optimizer",
    "dependency_optimization",
    "function_optimization",
)
THREADS = 4
_THREADED = (
    f"tf.config.threading.set_intra_op_parallelism_threads({THREADS})\n"
    f"tf.config.threading.set_inter_op_parallelism_threads({THREADS})\n"
)
_HLO = 'return compiled.experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")'
# To ask TensorFlow for the optimized program would compile it again, so XLA is told to write it down as it goes.
_DUMP_HLO = """import os
os.environ["XLA_FLAGS"] = "--xla_dump_to=%s/hlo %s" % (os.environ["MISFUSE_SCRATCH"], os.environ.get("XLA_FLAGS", ""))
"""
_XLA_PROBE = f"""{NOTE_HLO}
import os, pathlib
dumps = pathlib.Path(os.environ["MISFUSE_SCRATCH"], "hlo")
for path in dumps.glob("*"):
    path.unlink()

def done():
    for path in dumps.glob("*after_optimizations.txt"):
        note_hlo(path.read_text())
"""
# A node that Grappler makes is named after its stage, and after the node that it replaces.
_GRAPPLER_PROBE = """import re
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
NAME = re.compile(r"(\\w+/(?:[A-Za-z]+_(?=[A-Za-z]))?)?([A-Za-z0-9]*(?:_\\d+)?)")
written = {}

def made(graph, op, *_, **__):
    context.enable_run_metadata()  # only now, since it fixes the number of threads
    written.setdefault(op.name, (op.type, current_line()))

def done():
    optimized = context.export_run_metadata().function_graphs
    context.disable_run_metadata()
    for node in (node for one in optimized for node in one.post_optimization_graph.node):
        stage, name = NAME.match(node.name).groups()
        before, line = written.get(node.name) or written.get(name) or (node.op, 0)
        if (before != node.op or node.name not in written) and node.op not in ("_Arg", "_Retval"):
            fused = b"+".join(node.attr["fused_ops"].list.s).decode()
            note("rewrite %s%s>%s %s" % ("" if node.name in written else stage, before, node.op, fused), line)

spy(ops.Graph, "_create_op_helper", after=made)
"""


def _function(before: str = "", *, xla: bool = False, **options: bool) -> str:
    # Set in every mode, since the modes share a process.
    options = {"disable_meta_optimizer": False, **options}
    return (
        f"{before}tf.config.optimizer.set_experimental_options({options})\n"
        f"return tf.function(model, autograph=False, jit_compile={xla})"
    )


def _grappler(name: str, about: str, before: str = "", **fields: Any) -> Mode:
    mode = Mode(name, about, _function(before), needs_own_process=bool(before), probe=_GRAPPLER_PROBE, **fields)
    mode = replace(mode, with_options=lambda options: _function(before, **options))
    switches = (
        replace(
            mode, name=f"Grappler's {optimizer}", build=_function(before, **{optimizer: False}), needs_own_process=True
        )
        for optimizer in _GRAPPLER_OPTIMIZERS
    )
    return replace(mode, switches=tuple(switches))


MODES = (
    Mode("eager", "op by op", "return model"),
    Mode("graph_unoptimized", "tf.function with Grappler off", _function(disable_meta_optimizer=True), weight=0.25),
    _grappler("graph", "tf.function"),
    _grappler(
        "onednn",
        "tf.function with oneDNN's rewrites",
        environment={"TF_ENABLE_ONEDNN_OPTS": "1"},
        devices=("cpu",),
        weight=2.5,  # it has most of Grappler's rewrites, and many of its own
    ),
    with_switches(
        Mode(
            "xla",
            "tf.function(jit_compile=True)",
            _function(xla=True),
            warmup=_DUMP_HLO,
            pack=1,  # XLA compiles each kernel by itself, so a pack saves nothing
            weight=2,
            listing=_HLO,
            probe=_XLA_PROBE,
        )
    ),
    _grappler("graph_threads", f"tf.function on {THREADS} threads", _THREADED, threads=THREADS, weight=0.25),
    _grappler(
        "deterministic",
        f"tf.function with op determinism, on {THREADS} threads",
        f"{_THREADED}tf.config.experimental.enable_op_determinism()\n",
        threads=THREADS,
        weight=0.25,
        deterministic=r"(?s)^UnimplementedError.*[Dd]eterminis",
    ),
)
