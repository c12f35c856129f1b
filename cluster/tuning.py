"""Makes a worker's process cheaper. Its time goes to many small Python objects and to short-lived NumPy arrays."""

import ctypes
import gc
import sys

# The parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_KEPT_BYTES = 2**25


def tune_process() -> None:
    """Call this once in a process that runs nothing but a worker."""
    gc.freeze()
    gc.set_threshold(20_000)
    # By default malloc gives a large array's memory back at once, and the next array faults each page in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter in (_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD):
            mallopt(parameter, _KEPT_BYTES)
