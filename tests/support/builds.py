"""Builds of the canary that differ from each other, as a patched framework differs from its base."""

import sysconfig
import venv

from fuzzer.targets.mode import Scheduling
from tests.support.helpers import use_canary_with

_WRAPPER = """
import numpy as np

def optimised(model):
    def compiled(*inputs):
        results = list(model(*inputs))
        has_tanh = "tanh" in model.__code__.co_names
        {fault}
        return results
    return compiled
"""
SOUND = "pass"
DOUBLES_TANH = "results = [np.asarray(one * (1 + has_tanh)) for one in results]"
TRIPLES_TANH = "results = [np.asarray(one * (1 + 2 * has_tanh)) for one in results]"
RAISES_ON_TANH = "has_tanh and np.linalg.inv(np.zeros((1, 1)))"
ALWAYS_RAISES = "np.linalg.inv(np.zeros((1, 1)))"
LACKS_TANH = """
def refuse(*_):
    raise NotImplementedError("no kernel for tanh")
np.tanh = refuse
"""


def use_builds_in_clean_mode(monkeypatch):
    use_canary_with(
        monkeypatch, build="return __import__('sitecustomize').optimised(model)", scheduling=Scheduling(pack=1)
    )


def canary_build(folder, fault=SOUND, addition=""):
    """An interpreter whose mode `clean` has this fault. `addition` runs at its start, and so affects every mode."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "sitecustomize.py").write_text(_WRAPPER.format(fault=fault) + addition)
    return str(folder / "bin" / "python")
