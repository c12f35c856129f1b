"""XLA, which both TensorFlow and JAX compile with: the switches that blame tries, and its maths library."""

from dataclasses import replace

from fuzzer.targets.framework import Mode

LIBRARY_ERRORS: dict[str, dict[str, float]] = {
    # It takes exp(x + ln 1/2) so as not to overflow early, and that sum rounds by up to x / 2 eps.
    **{name: {"growth": 0.5} for name in ("sinh", "cosh")},
    # Its rational approximation is weakest where it hands over to log, at sqrt(2) - 1: by 117 eps in float64.
    **{name: {"relative": 160} for name in ("log1p", "atanh")},
}
_FLAGS = {
    "XLA's fast minimum and maximum": "--xla_cpu_enable_fast_min_max=false --xla_gpu_enable_fast_min_max=false",
    **{
        f"XLA's {name} pass": f"--xla_disable_hlo_passes={name}"
        for name in ("algsimp", "constant_folding", "reshape-mover", "transpose-folding", "cse", "fusion")
    },
    "XLA's LLVM optimizations": "--xla_backend_optimization_level=0",
}
# Part of a probe. XLA names a fusion after the ops that it holds.
NOTE_HLO = r"""import re

def note_hlo(text):
    for name, dtype in re.findall(r"%?([a-z_-]+)[.\d]* = \(?(\w+)\S* .*\b(?:fusion|custom-call)\(", text):
        note("fusion %s %s" % (name, dtype))
    for kind in re.findall(r'(?:custom_call_target=|"kind":)"(\w+)"', text):
        note("library " + kind)
"""


def with_switches(mode: Mode) -> Mode:
    # XLA reads its flags when it first compiles.
    switches = (
        replace(
            mode,
            name=name,
            build=f'import os\nos.environ["XLA_FLAGS"] = "{flags}"\n{mode.build}',
            needs_own_process=True,
        )
        for name, flags in _FLAGS.items()
    )
    return replace(mode, switches=tuple(switches))
