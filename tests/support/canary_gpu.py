"""The canary with a GPU, for tests that need no real framework. It is a plug-in, so that campaigns can use it too.

Its device is NumPy with two habits of a real GPU. Every sum that is output adds in another order each time, as atomic
adds do, which is no fault. And in the mode `asserting` one PLANTED op ends the context, so that all later programs in
that process fail. The canary's own option `compile_seconds` makes it slow.

With the variable CANARY_GPU_IS_BROKEN set, the device gives nothing but zeros.
"""

from dataclasses import replace

from fuzzer.targets.framework import CudaSupport
from fuzzer.targets.frameworks.canary import FRAMEWORK as CANARY
from fuzzer.targets.mode import UNCOMPILED, Contract, Mode, Screening

ASSERTED = "CUDA error: device-side assert triggered"
# The context belongs to the process, so its state is kept on NumPy and not in one program.
_HELPERS = f"""
def to_numpy(tensor):
    if hasattr(np, "is_poisoned"):
        refuse({ASSERTED!r})
    if DEVICE == "cuda" and "CANARY_GPU_IS_BROKEN" in os.environ:
        tensor = np.zeros_like(tensor)
    return tensor.dtype.name, np.asarray(tensor)


def asserting(value):
    if DEVICE == "cuda":
        np.is_poisoned = True  # a kernel runs on its own, so nothing raises until a result is read
    return value
"""


def _asserts_on_cos(call):
    return f"asserting(np.cos({call.x}))" if call.node.op == "cos" else None


def _with_atomic_adds(call):
    reordered = CANARY.mode_named("unordered_sum").override(call)
    return reordered and reordered.replace("next_run(", '(DEVICE == "cuda") * next_run(')


FRAMEWORK = replace(
    CANARY,
    name="canary_gpu",
    helpers=CANARY.helpers + _HELPERS,
    has_cuda="True",
    cuda=CudaSupport(check_context=f"assert not hasattr(np, 'is_poisoned'), {ASSERTED!r}"),
    modes=(
        Mode("plain", "NumPy, op by op", UNCOMPILED, override=_with_atomic_adds),
        replace(CANARY.mode_named("clean"), devices=("cpu", "cuda"), override=_with_atomic_adds),
        Mode(
            "deterministic",
            "PLANTED: promises equal bits, and keeps its atomic adds",
            UNCOMPILED,
            override=_with_atomic_adds,
            contract=Contract(is_deterministic=True),
        ),
        Mode(
            "asserting",
            "PLANTED: cos ends the context",
            UNCOMPILED,
            override=_asserts_on_cos,
            screening=Screening("pass", defers=True),
        ),
    ),
)
