"""The hardware that graphs run on."""

import os
import platform
import re
import shutil
import subprocess
import sys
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
    """Linux calls them flags on x86, and features on Arm."""
    return (_cpu_field("flags") or _cpu_field("Features")).split()


def cpp_compiler() -> tuple[str, str | None]:
    """The name that frameworks look for, and its path if it is there."""
    name = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    return name, shutil.which(name)


def _nvidia_smi(*arguments: str) -> str:
    try:
        return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES names it."""
    count = len(re.findall(r"^GPU ", _nvidia_smi("-L"), re.M))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [one for one in visible.split(",") if one not in ("", "-1")][:count]


def gpu_count() -> int:
    return len(visible_gpus())


def describe_gpus() -> list[str]:
    query = "--query-gpu=name,compute_cap,memory.total,driver_version"
    return _nvidia_smi(query, "--format=csv,noheader").splitlines() if gpu_count() else []


@cache
def hardware(device: str) -> str:
    if device == "cuda":
        ours = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
        return _nvidia_smi("--query-gpu=name", "--format=csv,noheader", f"--id={ours}").partition("\n")[0]
    # Vector width decides which kernels run, and virtual machines often hide the model.
    features = cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "sve2", "sve") if name in features), platform.machine())
    return f"{_cpu_model()} ({vectors})"


def _cpu_model() -> str:
    """An Arm CPU has no name under Linux, only the numbers of its maker and its design."""
    if name := _cpu_field("model name"):
        return name
    if part := _cpu_field("CPU part"):
        return f"Arm {_cpu_field('CPU implementer')}:{part}"
    return platform.processor() or "CPU"


@cache
def gpu_mebibytes() -> int:
    """Of the smallest GPU here, or 0 if that is not known."""
    sizes = _nvidia_smi("--query-gpu=memory.total", "--format=csv,noheader,nounits").split()
    return min((int(size) for size in sizes if size.isdigit()), default=0)
