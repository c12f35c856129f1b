"""Runs in the fork server, and saves every fresh runner several seconds.

Inductor tests the CPU's vector instructions in subprocesses, and sets up much else on its first compile.
"""

import os

import torch


def warm_up() -> None:
    # The CPU tests are cached for later campaigns. Inductor reads this variable as it is imported.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ["MISFUSE_CACHE"], "inductor-probes")
    import sympy.physics.units  # noqa: F401 (SymPy imports this on its first `simplify`)
    from torch._inductor import codecache, compile_fx, cpu_vec_isa  # noqa: F401

    # With a GPU in sight, both of these would start CUDA, which does not survive a fork.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        cpu_vec_isa.pick_vec_isa()
        # A graph from the cache would skip the very work that this compile is here to do.
        torch.compile(lambda x: torch.sin(x) + 1, options={"fx_graph_cache": False})(torch.ones(32))
    codecache.torch_key()  # a digest of all PyTorch's sources, which is a part of every key in the graph caches
    # Kernels go to the runner's scratch folder, which is emptied as it grows.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["MISFUSE_SCRATCH"]


warm_up()
