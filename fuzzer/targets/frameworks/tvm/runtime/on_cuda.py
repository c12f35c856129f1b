"""Sets TVM up for a GPU."""

import ctypes
import glob
import os
import sys
from typing import Any

import tvm
from tvm.relax.backend.cuda import pipeline as cuda_pipeline


def has_gpu() -> bool:
    # TVM swallows the error of loading this, which names the library that is missing.
    for path in glob.glob(f"{tvm.__path__[0]}/lib/libtvm_runtime_cuda.so"):
        ctypes.CDLL(path)
    return tvm.runtime.enabled("cuda") and tvm.cuda().exist


def only_legalizing(target: Any, stock: Any = cuda_pipeline.legalize_passes) -> list[Any]:
    # For a GPU, tvm.compile folds and fuses by itself. That is left to the passes that each mode names.
    return [one for one in stock(target) if one.info.name not in ("FoldConstant", "FuseOps", "FuseTIR")]


def find_nvcc_in_wheels() -> None:
    found = [os.path.dirname(path) for folder in sys.path for path in glob.glob(f"{folder}/nvidia/*/bin/nvcc")]
    paths = os.environ["PATH"].split(os.pathsep)
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([*found, *paths]))


if cuda_pipeline.legalize_passes.__name__ != "only_legalizing":
    cuda_pipeline.legalize_passes = only_legalizing
find_nvcc_in_wheels()
