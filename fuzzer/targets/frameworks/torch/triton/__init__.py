"""Inductor's Triton code generator without a GPU. Kernels are compiled for sm_90, and then interpreted."""

import textwrap

from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Package
from fuzzer.targets.frameworks.switches import with_switches
from fuzzer.targets.frameworks.torch.modes import WARMUP, compiled, inductor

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
    form=lambda options: compiled(f"dynamic=False, options={options}", before=_INSTALL),
    environment={"TRITON_INTERPRET": "1"},
    packages=(Package("triton", "triton==3.7.1"),),
    interprets="inductor",
    warmup=f"import torch\n{_INSTALL}\n{WARMUP}",
    refusals="the interpreter cannot run this kernel",
    is_extra=True,
    pack=1,
    short_cuts="",
    defers=False,
)
MODE = with_switches(_MODE, (switch for switch in _MODE.switches if "cuda" in switch.mode.devices))
