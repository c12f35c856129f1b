"""Makes Inductor treat the CPU as an H100, wherever that only changes the kernels that it writes."""

import functools
import inspect
import types
from typing import Any
from unittest import mock

import torch.utils._triton
import triton
from torch._inductor import config, graph, ir, lowering, scheduler
from torch._inductor.runtime import hints, triton_helpers
from triton.backends.compiler import GPUTarget


def as_on_gpu(owner: Any, name: str, asked: Any, answer: bool = True) -> None:
    """While this method runs, `asked.is_gpu` gives that answer. Elsewhere a yes would lead to streams and guards."""
    stock = inspect.getattr_static(owner, name)
    function = getattr(stock, "__func__", stock)

    @functools.wraps(function)
    def pretending(*args: Any, **keywords: Any) -> Any:
        with mock.patch.object(asked, "is_gpu", lambda _: answer):
            return function(*args, **keywords)

    setattr(owner, name, classmethod(pretending) if isinstance(stock, classmethod) else pretending)


def with_gpu_branch(function: Any) -> None:
    """For a lowering that compares its device's type with a literal. Its new name keeps coverage from restoring it."""
    function, swapped = inspect.unwrap(function), {"cpu": "no device", "cuda": "cpu"}
    constants = tuple(swapped.get(one, one) if isinstance(one, str) else one for one in function.__code__.co_consts)
    function.__code__ = function.__code__.replace(co_consts=constants, co_name=f"{function.__name__}_on_gpu")


config.cpu_backend, config.autotune_local_cache = "triton", False
triton.runtime.driver.set_active(
    types.SimpleNamespace(get_current_target=lambda: GPUTarget("cuda", 90, 32), get_current_device=lambda: 0)
)
triton_helpers.set_driver_to_cpu = triton_helpers.set_driver_to_gpu = lambda: None
torch.utils._triton.triton_hash_with_backend = lambda: "interpreter"
# These decide block sizes, and when a reduction or a scan is split.
hints.DeviceProperties.create = lambda device: hints.DeviceProperties(
    device.type,
    device.index,
    multi_processor_count=132,
    cc=90,
    major=9,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    warp_size=32,
)
# A CPU tensor of rank 0 would be passed to kernels as a number.
graph.GraphLowering.is_unspec_arg = lambda *_: False
# Small reductions are unrolled, and loops are ordered after fusion.
as_on_gpu(ir.Reduction, "create", ir)
as_on_gpu(ir.ComputedBuffer, "simplify_and_reorder", ir)
as_on_gpu(scheduler.SchedulerNode, "_compute_attrs", scheduler)
as_on_gpu(scheduler.Scheduler, "merge_loops", scheduler)
as_on_gpu(scheduler.Scheduler, "create_backend", scheduler, answer=False)  # which those call
for lowered in (lowering.cat, lowering.div_prim, lowering.use_two_step_variance):
    with_gpu_branch(lowered)
