"""XLA, which both TensorFlow and JAX compile with: the switches that blame tries, and its maths library."""

from dataclasses import replace

from fuzzer.targets.allowances import Allowance, either_sign
from fuzzer.targets.emit.source import runtime_file as runtime_file
from fuzzer.targets.emit.source import runtime_module as runtime_module
from fuzzer.targets.frameworks.instruments import check_name_in_libraries
from fuzzer.targets.frameworks.instruments import listing_in as listing_in
from fuzzer.targets.frameworks.instruments import probe_in as probe_in
from fuzzer.targets.mode import Mode, Screening, Switch

_HALVED = "It takes exp(x + ln 1/2) so as not to overflow early, and that sum rounds by up to x / 2 eps."
_RATIONAL = "Its rational approximation of log1p is weakest where it hands over to log, at sqrt(2) - 1: by 117 eps."
ALLOWANCES = (
    *(Allowance(name, _HALVED, ("float32", "float64"), growth=0.5) for name in ("sinh", "cosh")),
    Allowance("log1p", _RATIONAL, ("float64",), ranges=((-0.42, -0.3),), relative=152),
    Allowance("atanh", _RATIONAL, ("float64",), ranges=either_sign(0.3, 0.42), relative=152),
)
# XLA reads its flags when it first compiles. Its own passes all still run, but LLVM's do not.
_SHORT_CUTS = 'import os\nos.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 " + os.getenv("XLA_FLAGS", "")'
_PASSES = ("algsimp", "constant_folding", "reshape-mover", "transpose-folding", "cse", "fusion", "simplify-while-loops")


def with_xla_switches(mode: Mode) -> Mode:
    def switch(id_: str, label: str, flags: str, known_as: str) -> Switch:
        without = mode.with_setup(f'import os\nos.environ["XLA_FLAGS"] = "{flags}"')
        return Switch(f"xla.{id_}", f"XLA's {label}", without, check_name_in_libraries(known_as))

    exact_min_max = "--xla_cpu_enable_fast_min_max=false --xla_gpu_enable_fast_min_max=false"
    switches = [
        switch("fast_min_max", "fast minimum and maximum", exact_min_max, "xla_cpu_enable_fast_min_max"),
        *(switch(name, f"{name} pass", f"--xla_disable_hlo_passes={name}", name) for name in _PASSES),
        switch("llvm", "LLVM optimizations", "--xla_backend_optimization_level=0", "xla_backend_optimization_level"),
    ]
    return replace(mode, screening=Screening(_SHORT_CUTS)).with_switches(switches)
