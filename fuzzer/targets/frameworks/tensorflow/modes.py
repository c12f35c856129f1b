"""TensorFlow's modes, and the switches that blame tries in each."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.frameworks.instruments import probe_in
from fuzzer.targets.frameworks.xla import with_xla_switches
from fuzzer.targets.mode import (
    UNCOMPILED,
    Code,
    Compilation,
    Contract,
    Execution,
    Instruments,
    Mode,
    Options,
    Scheduling,
    Switch,
)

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
    f"tf.config.threading.set_inter_op_parallelism_threads({THREADS})"
)
# XLA's page of known issues lists these: tensor lists need a known size and cannot leave a compiled function, and an
# operand that must be constant cannot come from a loop's variables.
_LIMITS_OF_LOOPS = (
    r"Support for TensorList crossing|XLA compilation requires a fixed tensor list size"
    r"|node `\S*(while|cond)\S*` with op \w+ must be a compile-time constant"
    r"|Reading input as constant from a dynamic tensor is not yet supported"
)
_HLO = 'return compiled.experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")'
_GRAPPLER_PROBE = probe_in(__package__, "grappler_probe")
_PLAIN_LITERT = """def converted(*xs):
    function = tf.function(model).get_concrete_function(*xs)
    lite = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    lite.allocate_tensors()
    for detail, x in zip(lite.get_input_details(), xs):
        lite.set_tensor(detail["index"], x)
    lite.invoke()
    return tf.constant(lite.get_tensor(lite.get_output_details()[0]["index"]))"""


def _function(options: Options, *, xla: bool = False) -> Compilation:
    def spell(options: Options, _graph: Graph) -> Code:
        # Every mode sets this option, since the modes share a process.
        setting = _setting({"disable_meta_optimizer": False, **options})
        return Code(f"tf.function(model, autograph=False, jit_compile={xla})", setting)

    def spell_plainly(options: Options, _graph: Graph) -> Code:
        return Code("tf.function(model, jit_compile=True)" if xla else "tf.function(model)", _setting(options))

    return Compilation(spell, options, plain_backend=spell_plainly, takes_objects=True)


def _setting(options: Options) -> str:
    return f"tf.config.optimizer.set_experimental_options({options})" if options else ""


def _converted(options: Options, _graph: Graph) -> Code:
    return Code(f"converted_to_litert({', '.join(f'{name}={value}' for name, value in options.items())})")


def _litert() -> Mode:
    refusals = (
        r"not supported by the native TFLite runtime|is neither a custom op nor a flex op"
        r"|(?s:^RuntimeError.*([nN]ot (currently |yet )?support|[uU]nsupported|[oO]nly support)"
        r".*failed to (prepare|invoke))"
    )
    mode = Mode(
        "litert",
        "converted to LiteRT (TensorFlow Lite), and run by its interpreter",
        Compilation(_converted, plain_backend=Code("converted", _PLAIN_LITERT)),
        devices=("cpu",),
        scheduling=Scheduling(pack=1, is_extra=True),
        contract=Contract(refuses=_not_convertible, refusals=refusals),
    )
    without = mode.with_options({"delegates": False})
    return mode.with_switches([Switch("litert.xnnpack", "LiteRT's XNNPACK delegate", without)])


def _not_convertible(graph: Graph) -> str | None:
    if graph.gradients:
        return "LiteRT is for inference"
    if graph.has_empty_value:
        return "to LiteRT, a size of zero is one that is not known yet"
    others = {node.type.dtype for node in graph.nodes} & {"float64", "float16", "bfloat16"}
    return f"LiteRT's float kernels are for float32, and not for {min(others)}" if others else None


def _grappler(name: str, about: str, weight: float, setup: str = "", **fields: Any) -> Mode:
    build = replace(_function({}), setup=setup, takes_options=True)
    scheduling = Scheduling(weight, is_cheap=True)
    mode = Mode(name, about, build, scheduling=scheduling, instruments=Instruments(_GRAPPLER_PROBE), **fields)

    def switch(optimizer: str) -> Switch:
        without = mode.with_options({optimizer: False}, are_lasting=True)
        check = f"{runtime_module(__package__, 'check_optimizer')}.require_optimizer({optimizer!r})"
        return Switch(f"grappler.{optimizer}", f"Grappler's {optimizer}", without, check)

    return replace(mode, variant_of="graph").with_switches(map(switch, _GRAPPLER_OPTIMIZERS))


MODES = (
    Mode("eager", "op by op", UNCOMPILED),
    Mode(
        "graph_unoptimized",
        "tf.function with Grappler off",
        _function({"disable_meta_optimizer": True}),
        scheduling=Scheduling(0.25, is_cheap=True, family_weights={"objects": 4}),
    ),
    _grappler("graph", "tf.function", 1),
    _grappler(
        "onednn",
        "tf.function with oneDNN's rewrites",
        2.5,  # it has most of Grappler's rewrites, and many of its own
        environment={"TF_ENABLE_ONEDNN_OPTS": "1"},
        devices=("cpu",),
    ),
    with_xla_switches(
        Mode(
            "xla",
            "tf.function(jit_compile=True)",
            _function({}, xla=True),
            listing=_HLO,
            contract=Contract(refusals=_LIMITS_OF_LOOPS),
            execution=Execution(runtime_module(__package__, "dump_hlo")),
            scheduling=Scheduling(4, pack=1),  # XLA compiles each kernel by itself, so a pack saves nothing
            instruments=Instruments(probe_in(__package__, "xla_probe")),
        )
    ),
    _grappler(
        "graph_threads", f"tf.function on {THREADS} threads", 0.25, _THREADED, execution=Execution(threads=THREADS)
    ),
    _grappler(
        "deterministic",
        f"tf.function with op determinism, on {THREADS} threads",
        0.25,
        f"{_THREADED}\ntf.config.experimental.enable_op_determinism()",
        execution=Execution(threads=THREADS),
        contract=Contract(is_deterministic=True, refusals=r"(?s)^UnimplementedError.*[Dd]eterminis"),
    ),
    with_xla_switches(
        Mode(
            "auto_clustering",
            "tf.function, with XLA taking whichever parts it can",
            _function({}),
            # By default a cluster needs four ops, and is compiled only once it has run a few times.
            environment={
                "TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit --tf_xla_min_cluster_size=1"
                " --tf_xla_enable_lazy_compilation=false"
            },
            scheduling=Scheduling(0.7, pack=1, is_extra=True),
        )
    ),
    _litert(),
)
