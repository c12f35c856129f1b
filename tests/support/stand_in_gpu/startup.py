"""Runs as `sitecustomize` in the stand-in's interpreter. It loads device.cpp, and has `torch.cuda` answer for that."""

import ctypes
import os


def install():
    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "device.so"))
    library.has_context.restype = ctypes.c_bool
    library.install()
    import torch

    # Dynamo needs each of these to be a function of its own.
    answers = {
        "_lazy_init": lambda *_: None,
        "is_available": lambda: True,
        "is_initialized": lambda: library.has_context(),
        "synchronize": lambda *_: torch.zeros(1, device="cuda"),
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "_exchange_device": lambda _: 0,
        "_maybe_exchange_device": lambda _: 0,
        "set_device": lambda *_: None,
        "set_per_process_memory_fraction": lambda *_: None,
        "is_current_stream_capturing": lambda: False,
        "is_bf16_supported": lambda *_, **__: True,
        # The device draws from the CPU's generator.
        "get_rng_state": lambda *_: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "set_rng_state": lambda state, *_: torch.set_rng_state(state),
    }
    vars(torch.cuda).update(answers)

    def copied(storage, device="cuda", **_):
        as_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        return as_bytes.to(device, copy=True).untyped_storage()

    # A CPU build cannot allocate a bare storage on the device, as deepcopy and torch.load do.
    torch.UntypedStorage.clone = lambda storage: copied(storage, storage.device)
    torch.UntypedStorage.to = copied


if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
    install()
