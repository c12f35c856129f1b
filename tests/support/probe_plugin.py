"""A framework for nodes whose GPUs are only logical: NumPy, which notes the devices that each runner sees."""

from dataclasses import replace

from fuzzer.targets.framework import Mode
from fuzzer.targets.frameworks.canary import FRAMEWORK as CANARY

# It sleeps so that a cluster of workers, which a test only waits for, leaves the cores to others.
BUILD = """import os, psutil, time
time.sleep(0.05)
worker = psutil.Process().parent().ppid()
seen = os.environ["CUDA_VISIBLE_DEVICES"]
with open(os.environ["PROBE_LOG"], "a") as log:
    print(os.environ["PROBE_NODE"], worker, DEVICE, repr(seen), os.environ.get("PROBE_SHARE"), file=log)
if seen == os.environ.get("PROBE_BROKEN"):
    return lambda *xs: [fresh(np.zeros_like(y), y.dtype) for y in model(*xs)]
return model"""

FRAMEWORK = replace(
    CANARY,
    name="probe",
    has_cuda="True",
    cuda=replace(CANARY.cuda, limit='os.environ["PROBE_SHARE"] = str(SHARE)'),
    modes=(Mode("plain", "notes its devices", BUILD), Mode("again", "the same", BUILD)),
)
UNLOADABLE = replace(
    FRAMEWORK,
    name="unloadable",
    process=replace(CANARY.process, before_import="raise ImportError('libcudnn.so.8: no such file')\n"),
)
CPU_BUILD = replace(FRAMEWORK, name="cpu_build", has_cuda="exec('raise OSError(\"not compiled with CUDA\")')")
