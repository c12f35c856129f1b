"""Loads CUDA's libraries from NVIDIA's wheels, for a framework that only looks on the system's path."""

import ctypes
import glob
import sys


def load_from_wheels(*names: str) -> None:
    # One that no wheel has is left to the system.
    for name in names:
        for path in [path for folder in sys.path for path in glob.glob(f"{folder}/nvidia/*/lib/{name}")][:1]:
            ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
