"""JAX."""

from typing import Any

from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.framework import Autodiff, Framework, IssueForm, Mode
from fuzzer.targets.frameworks import xla
from fuzzer.targets.frameworks.jax.table import TABLE

IMPORTS = """
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
"""

HELPERS = """
def to_tensor(dtype, array):
    return jnp.asarray(np.array(array, dtype))


def to_numpy(tensor):
    array = np.asarray(tensor)
    return array.dtype.name, array.astype(np.float32) if array.dtype == jnp.bfloat16 else array
"""

GRADIENT_HELPERS = """

def gradients(forward, arguments, ys, xs, dys):
    def chosen(sources):
        results = forward(*[sources.get(at, one) for at, one in enumerate(arguments)])
        return [results[at] for at in ys]

    results, backward = jax.vjp(chosen, {at: arguments[at] for at in xs})
    [found] = backward([jnp.ones_like(y) if dy is None else dy for y, dy in zip(results, dys)])
    return [found[at] for at in xs]
"""
_HLO = "return compiled.lower(*arguments).compile().as_text()"
_PROBE = f"""{xla.NOTE_HLO}
from jax._src.interpreters import pxla

def compiled(self, executable, *_, **__):
    for module in executable.hlo_modules():
        note_hlo(module.to_string())

spy(pxla.MeshExecutable, "__init__", before=compiled)
"""


def _jit_with(options: dict[str, Any]) -> str:
    return f"return jax.jit(model, compiler_options={options})"


FRAMEWORK = Framework(
    name="jax",
    about="JAX",
    module="jax",
    tested_version="0.10.2",
    requirements=lambda version, device: [f"jax{'[cuda12]' * (device == 'cuda')}=={version}"],
    imports=IMPORTS,
    helpers=HELPERS,
    has_cuda='jax.default_backend() == "gpu"',
    limit_gpu='os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(SHARE)',
    commit="jax.version._git_hash",
    issue_form=IssueForm(
        "https://github.com/jax-ml/jax/issues",
        versions="System info",
        collect='python -c "import jax; jax.print_environment_info()"',
    ),
    table=TABLE,
    constant=lambda call: f"jnp.asarray({numpy_constant(call)})",
    scalar=lambda text, dtype: f'jnp.asarray({text}, "{dtype}")',
    modes=(
        Mode("eager", "op by op", "return model"),
        xla.with_switches(
            Mode("jit", "jax.jit", "return jax.jit(model)", pack=1, with_options=_jit_with, listing=_HLO, probe=_PROBE)
        ),
    ),
    environment={
        "JAX_ENABLE_X64": "1",
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",
        "JAX_TRACEBACK_FILTERING": "off",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PJRT_NPROC": "1",
    },
    autodiff=Autodiff("transform", "gradients(forward, {arguments}, {ys}, {xs}, {dys})", GRADIENT_HELPERS),
    library_errors=xla.LIBRARY_ERRORS,
    gibibytes=1,
)
