"""Short cuts for screening, which skip work of Inductor's whose result is known. The kernels' text stays as it is."""

import functools
from typing import Any

import sympy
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


sympy.simplify = simplify
# It is a singleton, yet sets up all its rules again for every op that is generated.
DtypePropagationOpsHandler.__init__ = functools.cache(DtypePropagationOpsHandler.__init__)
