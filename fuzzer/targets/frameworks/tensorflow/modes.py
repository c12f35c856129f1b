"""TensorFlow's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Mode, Switch
from fuzzer.targets.frameworks.switches import with_switches
from fuzzer.targets.frameworks.xla import NOTE_HLO, with_xla_switches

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
_GRAPPLER_PROBE = runtime_file(__package__, "grappler_probe").text


def _function(before: str = "", *, xla: bool = False, **options: bool) -> str:
    # Set in every mode, since the modes share a process.
    options = {"disable_meta_optimizer": False, **options}
    return (
        f"{before}tf.config.optimizer.set_experimental_options({options})\n"
        f"return tf.function(model, autograph=False, jit_compile={xla})"
    )


def _litert() -> Mode:
    mode = Mode(
        "litert",
        "converted to LiteRT (TensorFlow Lite), and run by its interpreter",
        "return converted_to_litert()",
        devices=("cpu",),
        pack=1,
        is_extra=True,
        refuses=_not_convertible,
        refusals=r"not supported by the native TFLite runtime|is neither a custom op nor a flex op"
        r"|(?s:^RuntimeError.*([nN]ot (currently |yet )?support|[uU]nsupported|[oO]nly support)"
        r".*failed to (prepare|invoke))",
    )
    without = replace(mode, build="return converted_to_litert(delegates=False)")
    return with_switches(mode, [Switch("litert.xnnpack", "LiteRT's XNNPACK delegate", without)])


def _not_convertible(graph: Graph) -> str | None:
    if graph.gradients:
        return "LiteRT is for inference"
    if graph.has_empty_value:
        return "to LiteRT, a size of zero is one that is not known yet"
    others = {node.type.dtype for node in graph.nodes} & {"float64", "float16", "bfloat16"}
    return f"LiteRT's float kernels are for float32, and not for {min(others)}" if others else None


def _grappler(name: str, about: str, before: str = "", **fields: Any) -> Mode:
    mode = Mode(
        name, about, _function(before), needs_own_process=bool(before), probe=_GRAPPLER_PROBE, is_cheap=True, **fields
    )
    mode = replace(mode, with_options=lambda options: _function(before, **options))

    def switch(optimizer: str) -> Switch:
        without = replace(mode, build=_function(before, **{optimizer: False}), needs_own_process=True)
        check = runtime_file(__package__, "check_optimizer").then(f"require_optimizer({optimizer!r})")
        return Switch(f"grappler.{optimizer}", f"Grappler's {optimizer}", without, check)

    return with_switches(mode, map(switch, _GRAPPLER_OPTIMIZERS))


MODES = (
    Mode("eager", "op by op", "return model"),
    Mode(
        "graph_unoptimized",
        "tf.function with Grappler off",
        _function(disable_meta_optimizer=True),
        weight=0.25,
        is_cheap=True,
    ),
    _grappler("graph", "tf.function"),
    _grappler(
        "onednn",
        "tf.function with oneDNN's rewrites",
        environment={"TF_ENABLE_ONEDNN_OPTS": "1"},
        devices=("cpu",),
        weight=2.5,  # it has most of Grappler's rewrites, and many of its own
    ),
    with_xla_switches(
        Mode(
            "xla",
            "tf.function(jit_compile=True)",
            _function(xla=True),
            warmup=runtime_file(__package__, "dump_hlo").text,
            pack=1,  # XLA compiles each kernel by itself, so a pack saves nothing
            weight=4,
            listing=_HLO,
            probe=NOTE_HLO + runtime_file(__package__, "xla_probe").text,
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
    with_xla_switches(
        Mode(
            "auto_clustering",
            "tf.function, with XLA taking whichever parts it can",
            _function(),
            # By default a cluster needs four ops, and is compiled only once it has run a few times.
            environment={
                "TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit --tf_xla_min_cluster_size=1"
                " --tf_xla_enable_lazy_compilation=false"
            },
            pack=1,
            weight=0.7,
            is_extra=True,
        )
    ),
    _litert(),
)
