"""JAX."""

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import HALVES
from fuzzer.targets.allowances import Allowance
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.emit.source import runtime_module as runtime_module
from fuzzer.targets.framework import Autodiff, CudaSupport, Framework, Installation, IssueForm, Process
from fuzzer.targets.framework import Writing as Writing
from fuzzer.targets.frameworks import xla
from fuzzer.targets.frameworks.instruments import listing_in as listing_in
from fuzzer.targets.frameworks.instruments import probe_in
from fuzzer.targets.frameworks.jax.idiom import IDIOM
from fuzzer.targets.frameworks.jax.native import NATIVE
from fuzzer.targets.frameworks.jax.table import TABLE
from fuzzer.targets.mode import Code, Compilation, Instruments, Mode, Options, Scheduling
from fuzzer.targets.objects.support import ObjectSupport

_HELPERS = runtime_file(__name__, "helpers")


def _jit(options: Options, _graph: Graph) -> Code:
    return Code(f"jax.jit(model, compiler_options={options})" if options else "jax.jit(model)")


def _op_by_op(_options: Options, graph: Graph) -> Code:
    """Outside `jit` too, XLA compiles each branch and loop as a whole, unless Python is told to run them."""
    if any(node.op in ("cond", "while_loop", "scan") for node in graph.ops):
        return Code("jax.disable_jit()(model)")
    return Code("model")


_JIT = Mode(
    "jit",
    "jax.jit",
    Compilation(_jit, takes_options=True, takes_objects=True),
    listing="return compiled.lower(*arguments).compile().as_text()",
    scheduling=Scheduling(pack=1, family_weights={"objects": 1}),
    instruments=Instruments(probe_in(__name__)),
)
_ALLOWANCES = (
    *xla.ALLOWANCES,
    Allowance("sum", "Given a half dtype, its sums and scans accumulate in that dtype.", HALVES),
    Allowance(
        "sigmoid",
        "The slope of softplus is exp(x - softplus(x)), and that difference rounds by up to x eps.",
        inside=("softplus",),
        growth=1,
    ),
)
FRAMEWORK = Framework(
    name="jax",
    about="JAX",
    module="jax",
    tested_version="0.10.2",
    requirements=lambda version, device: [f"jax[cuda12]=={version}" if device == "cuda" else f"jax=={version}"],
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    has_cuda='jax.devices("gpu")',
    cuda=CudaSupport(
        needs="jax[cuda12], and an NVIDIA driver of release 525 or later",
        environment={"JAX_PLATFORMS": "cuda,cpu"},  # which makes a plug-in that fails to start an error
        setup='jax.config.update("jax_default_matmul_precision", "highest")',  # XLA's own kernels would use TF32
        is_on_gpu='tensor.device.platform == "gpu"',
        check_context="jax.device_put(0.0).block_until_ready()",
        limit='os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(SHARE)',
    ),
    idiom=IDIOM,
    issue_form=IssueForm(
        "https://github.com/jax-ml/jax/issues",
        versions="System info",
        collect='python -c "import jax; jax.print_environment_info()"',
        mode_names={"eager": "eager execution", "jit": "`jax.jit`"},
    ),
    table=TABLE,
    native=NATIVE,
    objects=ObjectSupport("jnp.roll", forget="jax.clear_caches()"),
    constant=lambda call: f"jnp.asarray({numpy_constant(call)})",
    scalar=lambda text, dtype: f'jnp.asarray({text}, "{dtype}")',
    modes=(Mode("eager", "op by op", Compilation(_op_by_op, takes_objects=True)), xla.with_xla_switches(_JIT)),
    autodiff=Autodiff("transform", "gradients(forward, {arguments}, {ys}, {xs}, {dys})"),
    allowances=_ALLOWANCES,
    installation=Installation(commit="jax.version._git_hash"),
    process=Process(
        environment={
            "JAX_ENABLE_X64": "1",
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",
            "JAX_TRACEBACK_FILTERING": "off",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "PJRT_NPROC": "1",
        },
        late_error=r"^(Jax|Xla)RuntimeError",
        has_slow_baseline=True,  # op by op means one compile for each
        gibibytes=1,
    ),
)
