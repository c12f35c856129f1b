"""The switches that blame tries in XLA, which both TensorFlow and JAX compile with."""

from dataclasses import replace

from fuzzer.targets.framework import Mode

_FLAGS = {
    "XLA's fast minimum and maximum": "--xla_cpu_enable_fast_min_max=false --xla_gpu_enable_fast_min_max=false",
    **{
        f"XLA's {name} pass": f"--xla_disable_hlo_passes={name}"
        for name in ("algsimp", "constant_folding", "reshape-mover", "transpose-folding", "cse", "fusion")
    },
    "XLA's LLVM optimizations": "--xla_backend_optimization_level=0",
}


def with_xla_switches(mode: Mode) -> Mode:
    # XLA reads its flags when it first compiles.
    switches = (
        replace(mode, name=name, build=f'import os\nos.environ["XLA_FLAGS"] = "{flags}"\n{mode.build}', sticky=True)
        for name, flags in _FLAGS.items()
    )
    return replace(mode, switches=tuple(switches))
