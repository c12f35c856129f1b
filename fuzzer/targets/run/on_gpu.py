"""The source text that runners and programs need on a GPU, and that no reproducer has."""

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.framework import Framework
from fuzzer.targets.install.machine import gpu_mebibytes

# Of a worker's share of a GPU, what a framework may allocate. The rest is for the CUDA contexts of its runners.
_ALLOCATED_SHARE = 0.8


def runner_setup(framework: Framework, share: float) -> str:
    """Gives text that runs once in each runner. It caps the GPU's memory, and defines `check_context`."""
    cuda, lines = framework.cuda, ["import os", framework.imports]
    if share < 1 and cuda.limit:
        lines += [f"SHARE, MEBIBYTES = {share * _ALLOCATED_SHARE}, {gpu_mebibytes() or 8192}", cuda.limit]
    if cuda.check_context:
        lines += ["def check_context():", f"    {cuda.check_context}"]
    return "\n".join(lines)


def device_proof(framework: Framework, graph: Graph) -> str:
    """Gives text to add to a program, which raises unless an output is on the GPU. A Python number is on no device."""
    if not framework.cuda.is_on_gpu or all(graph.type_of(name).is_python for name in graph.outputs):
        return ""
    proving_device = f"{runtime_module(__package__, 'prove_device')}.proving_device"
    return f"call = {proving_device}(call, lambda tensor: {framework.cuda.is_on_gpu})\n"


def guarding(framework: Framework) -> str:
    """Gives text to add to a program, so that it runs under the framework's guard."""
    return f"\n\ndef run(calls, own_run=run):\n    with {framework.cuda.guard}:\n        return own_run(calls)\n"
