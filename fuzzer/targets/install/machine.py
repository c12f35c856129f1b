"""The hardware that graphs run on."""

import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path


@cache
def _cpu_field(name: str) -> str:
    try:
        match = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    except OSError:
        return ""
    return match[1] if match else ""


def cpu_features() -> list[str]:
    return _cpu_field("flags").split()


def _nvidia_smi(*arguments: str) -> str:
    try:
        return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def gpu_count() -> int:
    count = len(re.findall(r"^GPU ", _nvidia_smi("-L"), re.M))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, len([one for one in visible.split(",") if one not in ("", "-1")]))


@cache
def hardware(device: str) -> str:
    if device == "cuda":
        ours = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
        return _nvidia_smi("--query-gpu=name", "--format=csv,noheader", f"--id={ours}").partition("\n")[0]
    # Vector width decides which kernels run, and virtual machines often hide the model.
    vectors = next((name for name in ("avx512f", "avx2") if name in cpu_features()), platform.machine())
    return f"{_cpu_field('model name') or platform.processor() or 'CPU'} ({vectors})"


@cache
def gpu_mebibytes() -> int:
    """Of the smallest GPU here, or 0 if that is not known."""
    sizes = _nvidia_smi("--query-gpu=memory.total", "--format=csv,noheader,nounits").split()
    return min((int(size) for size in sizes if size.isdigit()), default=0)
