"""TensorFlow's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.targets.framework import Mode
from fuzzer.targets.frameworks.xla import with_switches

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


def _function(before: str = "", *, xla: bool = False, **options: bool) -> str:
    # Set in every mode, since the modes share a process.
    options = {"disable_meta_optimizer": False, **options}
    return (
        f"{before}tf.config.optimizer.set_experimental_options({options})\n"
        f"return tf.function(model, autograph=False, jit_compile={xla})"
    )


def _grappler(name: str, about: str, before: str = "", **fields: Any) -> Mode:
    mode = Mode(name, about, _function(before), sticky=bool(before), **fields)
    mode = replace(mode, with_options=lambda options: _function(before, **options))
    switches = (
        replace(mode, name=f"Grappler's {optimizer}", build=_function(before, **{optimizer: False}), sticky=True)
        for optimizer in _GRAPPLER_OPTIMIZERS
    )
    return replace(mode, switches=tuple(switches))


MODES = (
    Mode("eager", "op by op", "return model"),
    Mode("graph_unoptimized", "tf.function with Grappler off", _function(disable_meta_optimizer=True), weight=0.25),
    _grappler("graph", "tf.function"),
    _grappler(
        "onednn", "tf.function with oneDNN's rewrites", environment={"TF_ENABLE_ONEDNN_OPTS": "1"}, devices=("cpu",)
    ),
    with_switches(Mode("xla", "tf.function(jit_compile=True)", _function(xla=True), pack=8, weight=2, listing=_HLO)),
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
