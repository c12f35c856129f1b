"""Source text that makes Inductor compile a pack faster. The kernels' text and the compiler's flags stay as they are.

It applies to packs only: every finding is confirmed without it, and no reproducer contains it.
"""

# Inductor ends a kernel at every matmul or other library call, and starts the C++ compiler for each. That start costs
# more than a graph's own code, so all of a pack's kernels go to the compiler at once.
_JOINT_COMPILE = r"""
import os, re, torch
from torch._inductor.async_compile import AsyncCompile

ENTRY = re.compile(r'extern "C"\s+void\s+kernel\(')
stock_binding, stock_wait = getattr(AsyncCompile, "cpp_pybinding", None), AsyncCompile.wait


def binding(self, argtypes, source):
    fits_int64 = all(one.endswith("*") or one.endswith("int64_t") for one in argtypes)
    if not (os.environ.get("MISFUSE_IS_PACK") and fits_int64 and len(ENTRY.findall(source)) == 1):
        return stock_binding(self, argtypes, source)
    kernels = vars(self).setdefault("waiting", [])
    number = len(kernels)
    kernels.append((argtypes, source))

    def kernel(*arguments):
        words = [one.data_ptr() if isinstance(one, torch.Tensor) else one for one in arguments]
        self.joint(number, torch.tensor(words, dtype=torch.int64, device="cpu"))

    return kernel


def wait(self, scope):
    bodies, cases = [], []
    for number, (argtypes, source) in enumerate(vars(self).pop("waiting", [])):
        bodies.append(ENTRY.sub(f"__attribute__((noinline)) void kernel_{number}(", source))
        arguments = ", ".join(f"({one})words[{at}]" for at, one in enumerate(argtypes))
        cases.append(f"if (number == {number}) kernel_{number}({arguments});")
    if bodies:
        entry = 'extern "C" void kernel(int64_t number, const int64_t* words) {'
        self.joint = stock_binding(self, ["int64_t", "const int64_t*"], "\n".join([*bodies, entry, *cases, "}"]))
    return stock_wait(self, scope)


if stock_binding:  # another version of torch may be built otherwise
    AsyncCompile.cpp_pybinding, AsyncCompile.wait = binding, wait
"""
# To find strides, Inductor has SymPy simplify every index, which is a fifth of a pack's time. Nearly all are sums of
# whole multiples of loop variables, and so as simple as they get.
_PLAIN_INDICES = """
import functools, sympy

stock_simplify = sympy.simplify
kept_simplify = functools.lru_cache(50_000)(stock_simplify)


def is_linear(index):
    return all(one.is_Integer and term.is_Atom for term, one in index.as_coefficients_dict().items())


def simplify(index, *rest, **options):
    if rest or options or not (os.environ.get("MISFUSE_IS_PACK") and isinstance(index, sympy.Expr)):
        return stock_simplify(index, *rest, **options)
    return index if is_linear(index) else kept_simplify(index)


sympy.simplify = simplify
"""
SHORT_CUTS = _JOINT_COMPILE + _PLAIN_INDICES
