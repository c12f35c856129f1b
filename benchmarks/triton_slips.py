"""Whether `torch:triton_interpreted` catches slips in a copy of Inductor's Triton code generator.

Usage: python benchmarks/triton_slips.py

Each slip gets the gate that docs/reference/gates.md gives, from an empty corpus.
"""

from gating import gate, planting
from harness import table

FILE = "torch/_inductor/codegen/triton.py"
CPU_SECONDS = 180
SLIPS = {
    "expm1 is exp": ("libdevice.expm1({x})", "libdevice.exp({x})"),
    "where swaps its branches": ("tl.where({a}, {b}, {c})", "tl.where({a}, {c}, {b})"),
    "maximum drops NaN": ("triton_helpers.maximum({a}, {b})", "tl.where({a} > {b}, {a}, {b})"),
    "floor division truncates": (
        "quot = ops.where(a_neg, ops.bitwise_not(quot), quot)",
        "quot = ops.where(a_neg, ops.neg(quot), quot)",
    ),
    "a reduction reads masked lanes": (
        "return TritonKernelOverrides.where(cond, tval, fval)\n\n        if self.persistent",
        "return tval\n\n        if self.persistent",
    ),
    "sort forgets its order": ("descending={descending})", "descending=False)"),
    "a scatter's add is a store": (
        "tl.atomic_add({var} + ({indexing_str}), {value}, {indexing.mask_str}, sem='relaxed')",
        "tl.store({var} + ({indexing_str}), {value}, {indexing.mask_str})",
    ),
}


def main():
    rows = []
    with planting.copy_of("torch", "triton") as copy:
        for name, (old, new) in SLIPS.items():
            with copy.replaced(FILE, old, new) as patch:
                result = gate(copy, patch, "triton_interpreted", CPU_SECONDS)
            rows.append([name, result.title or "missed", f"{result.cpu:.0f}"])
            print(*rows[-1], flush=True)
    table(["Slip", "Caught as", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
