"""A machine with a GPU, as far as misfuse can tell: an nvidia-smi, and a PyTorch whose device "cuda" really computes.

misfuse runs unchanged on it, with `--device cuda`. The kernels are the CPU's, so it shows faults in misfuse's own
device path, and none in CUDA's. It has no Triton, so Inductor does not work on it. device.cpp says how it is made.
"""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from fuzzer.targets.target import install, parse_target

_HERE = Path(__file__).parent
_NVIDIA_SMI = """#!/bin/sh
case "$1" in
  -L) echo "GPU 0: stand-in" ;;
  --query-gpu=memory.total) echo 8192 ;;
  *) echo "a stand-in for a GPU" ;;
esac
"""


def with_nvidia_smi(folder):
    """Gives a PATH whose nvidia-smi lists one GPU."""
    (folder / "nvidia-smi").write_text(_NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def stand_in_python(folder):
    """Makes an interpreter with the tested CPU build of PyTorch and the stand-in device, and gives its path."""
    [stock] = install([parse_target("torch:eager")], {}, "cpu")
    question = "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    torch = Path(subprocess.check_output([stock.python, "-c", question], text=True).strip())
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (site / "stock.pth").write_text(str(torch.parent))
    shutil.copy(_HERE / "startup.py", site / "sitecustomize.py")
    linking = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-ltorch_cpu", "-lc10", "-o", site / "device.so"]
    subprocess.run(
        ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{torch}/include", _HERE / "device.cpp", *linking], check=True
    )
    return str(folder / "bin" / "python")
