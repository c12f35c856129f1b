"""Inductor's Triton code generator without a GPU. Kernels are compiled for sm_90, and then interpreted."""

import textwrap

from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.frameworks.torch.modes import WARMUP, inductor, scheduled
from fuzzer.targets.mode import Contract, Execution, Needs, Package, Screening

_COMPILER = runtime_file(__name__, "compile_server").then("serve()")
_SHIMS = "\n".join(
    [
        f"COMPILE_SERVER = {_COMPILER!r}",
        *(
            runtime_file(__name__, name).text
            for name in ("compile_client", "arithmetic", "libdevice", "launch", "no_gpu")
        ),
    ]
)
# A runner has these from its fork server. They are in the program too, so that a reproducer stands alone.
_INSTALL = f"""def install_shims():
{textwrap.indent(_SHIMS.strip(), "    ")}

if not hasattr(torch, "interprets_triton"):
    torch.interprets_triton = True
    install_shims()
"""

_MODE = inductor(
    "triton_interpreted",
    "Inductor's Triton kernels, interpreted on a CPU with every access checked",
    {},
    scheduled(1, pack=1, is_extra=True),
    _INSTALL,
    # Inductor's graph cache stores compiled Triton kernels, and the interpreter makes none.
    environment={"TRITON_INTERPRET": "1", "TORCHINDUCTOR_FX_GRAPH_CACHE": "0"},
    needs=Needs(cpp_compiler=True, packages=(Package("triton", "triton==3.7.1"),)),
    execution=Execution(f"import torch\n{_INSTALL}\n{WARMUP}", timeout=180, interprets="inductor"),
    contract=Contract(refusals="the interpreter cannot run this kernel"),
    screening=Screening(),
)
MODE = _MODE.with_switches(switch for switch in _MODE.switches if "cuda" in switch.mode.devices)
