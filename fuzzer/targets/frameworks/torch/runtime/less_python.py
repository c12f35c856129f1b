"""Short cuts for screening, which skip work whose result is known or unused. The kernels' text stays as it is."""

import functools
from typing import Any

import sympy
import torch
from torch._decomp.decompositions_for_rng import PhiloxState
from torch._dynamo import guards, utils
from torch._dynamo.repro import after_aot
from torch._inductor.dtype_propagation import DtypePropagationOpsHandler

stock_simplify = sympy.simplify
cached_simplify = functools.lru_cache(50_000)(stock_simplify)


def is_linear(index: sympy.Expr) -> bool:
    return all(factor.is_Integer and term.is_Atom for term, factor in index.as_coefficients_dict().items())


# To find strides, Inductor has SymPy simplify every index, which is a fifth of a pack's time. Nearly all are sums of
# whole multiples of loop variables, and so as simple as they get.
def simplify(index: Any, *rest: Any, **options: Any) -> Any:
    if rest or options or not isinstance(index, sympy.Expr):
        return stock_simplify(index, *rest, **options)
    return index if is_linear(index) else cached_simplify(index)


def reset_philox(self: Any, empty: Any = torch.tensor(())) -> None:  # noqa: B008
    """Stock code makes new empty tensors for this a dozen times in each compile, and each becomes a fake tensor."""
    self.seed = self.base_offset = empty
    self.relative_offset, self.offset_advanced_at_least_once = 0, False


sympy.simplify = simplify
PhiloxState.reset = reset_philox
# It is a singleton, yet sets up all its rules again for every op that is generated.
DtypePropagationOpsHandler.__init__ = functools.cache(DtypePropagationOpsHandler.__init__)
# These only feed logs. The first flushes the CPU's caches to time the guards, which is a quarter of a small compile.
guards.profile_guard_manager = lambda *_: 0.0
after_aot.save_graph_repro = lambda *_, **__: None
utils._scrubbed_inductor_config_for_logging = utils._get_dynamo_config_for_logging = lambda: None
