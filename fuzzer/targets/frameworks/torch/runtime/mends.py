"""Corrections of PyTorch's known bugs, by which a campaign proves that a failure is one of them.

A mend is a function that gives a context manager. It changes what the compiler does only where its bug's own condition
holds, and it then calls `act`. So it leaves alone any other bug, even one in the same pass. No verdict ever comes from
a mended compiler. corpus/triage/bugs/torch.toml says which bug each mend is for.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._functorch._aot_autograd import runtime_wrappers
from torch._inductor import ir, lowering, output_code
from torch._inductor.codegen import cpp
from torch._inductor.fx_passes import joint_graph, post_grad, reinplace
from torch._inductor.fx_utils import get_node_storage
from torch._inductor.virtualized import V

from fuzzer.targets.frameworks.torch.runtime import hooks

Act = Callable[[], None]
Mend = Callable[[Act], Any]

aten = torch.ops.aten
_EIGHT_BITS = (torch.int8, torch.uint8)
_HALVES = (torch.float16, torch.bfloat16)
_REMAINDER = "[](auto a, auto b) { auto r = std::fmod(a, b); return r != 0 && (r < 0) != (b < 0) ? r + b : r; }"


# Vector code


def _lane_by_lane(name: str, function: str) -> Mend:
    """On floats, the vector function of this name calls a scalar C++ function for each lane."""

    def mend(act: Act) -> Any:
        stock = getattr(cpp.CppVecOverrides, name)

        def vector(*operands: Any) -> Any:
            if not operands[0].dtype.is_floating_point:
                return stock(*operands)
            act()
            return cpp.CppVecOverrides._scalarize(lambda *lanes: f"{function}({', '.join(lanes)})")(*operands)

        vector.__name__ = name  # Inductor finds the scalar form by it
        return mock.patch.object(cpp.CppVecOverrides, name, staticmethod(vector))

    return mend


def _mask_unused_lanes(act: Act) -> Any:
    """A vector of 8-bit numbers is only partly filled, so it is combined as a loop's tail is."""

    def combine(stock: Any, kernel: Any, kind: str, *rest: Any, **keywords: Any) -> Any:
        is_affected = keywords.get("src_dtype") in _EIGHT_BITS and not kind.startswith("arg")
        if kernel.tail_size or not is_affected:
            return stock(kernel, kind, *rest, **keywords)
        act()
        with mock.patch.object(kernel, "tail_size", kernel.tiling_factor):
            return stock(kernel, kind, *rest, **keywords)

    return hooks.wrapping(cpp.CppVecKernel, "reduction_combine_vec", combine)


def _scalar_8_bit_argmin(act: Act) -> Any:
    def is_affected(node: Any) -> bool:
        return node.target == "reduction" and node.args[2] in _EIGHT_BITS and node.args[3].startswith("arg")

    def select(stock: Any, self: Any, functions: Any, *rest: Any) -> Any:
        factors, indices, *others = stock(self, functions, *rest)
        nodes = [node for body in cpp._get_loop_body(functions) for node in body.root_block.graph.nodes]
        if factors and any(map(is_affected, nodes)):
            act()
            factors, indices = [], []
        return (factors, indices, *others)

    return hooks.wrapping(cpp.TilingSelect, "select_tiling", select)


def _widen_8_bit_where(act: Act) -> Any:
    stock = cpp.CppVecOverrides.where

    def where(mask: Any, chosen: Any, other: Any) -> Any:
        if chosen.dtype not in _EIGHT_BITS:
            return stock(mask, chosen, other)
        act()
        wide = V.ops.where(mask, V.ops.to_dtype(chosen, torch.int32), V.ops.to_dtype(other, torch.int32))
        return V.ops.to_dtype(wide, chosen.dtype)

    return mock.patch.object(cpp.CppVecOverrides, "where", staticmethod(where))


# Memory


def _not_in_place_if(is_unsafe: Callable[[Any], bool]) -> Mend:
    """An update that Inductor would do in place is done on a copy, if it has this danger."""

    def mend(act: Act) -> Any:
        def guarded(entry: Any) -> Any:
            def check(node: Any) -> bool:
                if not entry.extra_check(node):
                    return False
                if is_unsafe(node):
                    act()
                    return False
                return True

            return dataclasses.replace(entry, extra_check=check)

        table = reinplace.inplaceable_ops
        return hooks.replacing_entries(table, {op: guarded(entry) for op, entry in table.items()})

    return mend


def _reads_its_target(update: Any) -> bool:
    others: list[Any] = []
    torch.fx.node.map_arg(update.args[1:3], others.append)
    return get_node_storage(update.args[0]) in map(get_node_storage, others)


def _updates_a_broadcast(update: Any) -> bool:
    return torch._debug_has_internal_overlap(update.args[0].meta["val"]) == 1


def _writes_to(node: Any) -> list[Any]:
    """Gives the copies into the input whose memory this node has."""
    copies = node.graph.find_nodes(op="call_function", target=aten.copy_.default)
    return [copy for copy in copies if get_node_storage(copy.args[0]) == get_node_storage(node)]


def _outlives_a_write(update: Any) -> bool:
    """Whether the update's target is an input that gets another value, while the update's result is still needed."""
    nodes = list(update.graph.nodes)
    shared = {get_node_storage(update)}
    for node in nodes:
        if node.target in reinplace.inplaceable_ops and get_node_storage(node.args[0]) in shared:
            shared.add(get_node_storage(node))
    for copy in _writes_to(update.args[0]):
        later = [read for node in nodes[nodes.index(copy) + 1 :] for read in node.all_input_nodes]
        if any(get_node_storage(read) in shared for read in later) and copy.args[1] is not update:
            return True
    return False


def _keep_copy_of_written_input(act: Act) -> Any:
    def same_meta(stock: Any, node: Any, source: Any) -> bool:
        if not stock(node, source):
            return False
        if get_node_storage(node) != get_node_storage(source) and _writes_to(source):
            act()
            return False
        return True

    return hooks.wrapping(post_grad, "same_meta", same_meta)


def _keep_identity_of_input(act: Act) -> Any:
    """`x + 0` and `x * 1` stay if `x` has the memory of an input, to which the program or its caller may write."""

    def remove(stock: Any, module: Any, zeros: Any, ones: Any) -> Any:
        inputs = {get_node_storage(node) for node in module.graph.find_nodes(op="placeholder")} - {None}
        hidden = {}
        for op, neutral in (("add", zeros), ("sub", zeros), ("mul", ones), ("div", ones)):
            for node in module.graph.find_nodes(op="call_function", target=getattr(aten, op).Tensor):
                operands = node.all_input_nodes
                if any(one in neutral for one in operands) and any(get_node_storage(one) in inputs for one in operands):
                    act()
                    hidden[node] = node.args
        # The pass skips a node that has not exactly two arguments.
        for node, arguments in hidden.items():
            node.args = (*arguments, None)
        try:
            return stock(module, zeros, ones)
        finally:
            for node in hidden:
                node.args = node.args[:-1]

    return hooks.wrapping(joint_graph, "remove_no_ops", remove)


def _rebuild_views_by_strides(act: Act) -> Any:
    """The view ops that were recorded for an argument are not replayed on the base that has taken its place."""

    def merge(stock: Any, metadata: Any, merged: Any, *rest: Any) -> Any:
        result = stock(metadata, merged, *rest)
        outputs = result[0].output_info
        for at, output in enumerate(metadata.output_info):
            is_view_of_input = output.output_type.name == "alias_of_input"
            if is_view_of_input and output.view_meta_sequence and isinstance(merged[output.base_idx], tuple):
                act()
                outputs[at] = dataclasses.replace(outputs[at], view_meta_sequence=None)
        return result

    return hooks.wrapping(runtime_wrappers, "create_synthetic_base_metadata", merge)


def _separate_repeated_outputs(act: Act) -> Any:
    """Autograd marks tensor objects, so an object that is returned twice is non-differentiable in both places."""

    def call(stock: Any, *arguments: Any) -> Any:
        outputs = list(stock(*arguments))
        for at, output in enumerate(outputs):
            if isinstance(output, torch.Tensor) and any(output is other for other in outputs[:at]):
                act()
                outputs[at] = output.detach()
        return outputs

    return hooks.wrapping(output_code.CompiledFxGraph, "__call__", call)


# Patterns and folding


def _without_patterns_if(prefixes: tuple[str, ...], is_wrong: Callable[[Any], bool]) -> Mend:
    def mend(act: Act) -> Any:
        def apply(name: str, stock: Any, entry: Any, match: Any, *rest: Any) -> None:
            if name.startswith(prefixes) and is_wrong(match):
                act()
            else:
                stock(entry, match, *rest)

        return hooks.around_patterns(apply)

    return mend


def _has_softmax_over_another_axis(match: Any) -> bool:
    maxima = [node for node in match.nodes if node.target is aten.amax.default]
    return any(list(node.args[1]) not in ([-1], [node.meta["val"].ndim - 1]) for node in maxima)


def _sums_narrow_integers(match: Any) -> bool:
    dtype = match.output_node().meta["val"].dtype
    return not dtype.is_floating_point and dtype != torch.int64


def _scales_before_a_cast(match: Any) -> bool:
    scale, dtype = match.kwargs["other"], match.kwargs.get("dtype")
    return dtype is not None and getattr(getattr(scale, "meta", {}).get("val"), "dtype", dtype) != dtype


def _keep_float_times_zero(act: Act) -> Any:
    def add_patterns(stock: Any, folder: Any) -> None:
        stock(folder)
        for node in [node for node in folder.node_replacements if node.meta["val"].is_floating_point()]:
            act()
            del folder.node_replacements[node]

    return hooks.wrapping(joint_graph.UniformValueConstantFolder, "_add_peephole_patterns", add_patterns)


# Lowerings and decompositions


def _lower_to_traced_dtype(*ops: Any) -> Mend:
    def mend(act: Act) -> Any:
        def lower(_op: Any, stock: Any, *arguments: Any, **keywords: Any) -> Any:
            result, dtype = stock(*arguments, **keywords), V.graph.current_node.meta["val"].dtype
            if result.get_dtype() == dtype:
                return result
            act()
            return lowering.to_dtype(result, dtype)

        return hooks.around_lowerings(lower, ops)

    return mend


@contextlib.contextmanager
def _keep_dtype_of_small_products(act: Act) -> Iterator[None]:
    """A small product is written as a sum, both by a lowering and by a decomposition, and a sum widens integers."""

    def decompose(_op: Any, stock: Any, left: Any, *rest: Any, **keywords: Any) -> Any:
        result = stock(left, *rest, **keywords)
        if result is NotImplemented or left.is_floating_point() or result.dtype == left.dtype:
            return result
        act()
        return result.to(left.dtype)

    products = (aten.bmm.default, aten.mm.default)
    with _lower_to_traced_dtype(aten.bmm.default)(act), hooks.around_decompositions(decompose, products):
        yield


def _compare_rounded_halves(act: Act) -> Any:
    """Eager's kernel reads its operands from memory, where both have been rounded."""

    def lower(op: Any, stock: Any, *operands: Any) -> Any:
        reads = V.graph.current_node.all_input_nodes
        if not all(getattr(read.meta.get("val"), "dtype", None) in _HALVES for read in reads):
            return stock(*operands)
        act()
        return lowering.fallback_handler(op, add_to_fallback_set=False)(*operands)

    return hooks.around_lowerings(lower, [aten.eq.Tensor])


def _count_argmin_logically(act: Act) -> Any:
    """Inductor counts in logical order only if it sees a permutation, so an unrealized operand is given one."""

    def make(stock: Any, operand: Any, **keywords: Any) -> Any:
        rank, axis = len(operand.get_size()), keywords["axis"]
        is_unrealized = isinstance(getattr(operand.data, "data", None), ir.Pointwise)
        if (keywords.get("reduction_type") or "").startswith("arg") and axis is None and rank > 1 and is_unrealized:
            act()
            operand = ir.TensorBox(ir.PermuteView(data=operand.data, dims=list(range(rank))))
        return stock(operand, **keywords)

    return hooks.wrapping(lowering, "_make_reduction_inner", make)


MENDS: dict[str, Mend] = {
    **{f"vector_{name}": _lane_by_lane(name, f"std::{name}") for name in ("expm1", "atanh", "cosh", "acosh")},
    "vector_remainder": _lane_by_lane("remainder", _REMAINDER),
    "unused_lanes": _mask_unused_lanes,
    "8_bit_argmin": _scalar_8_bit_argmin,
    "8_bit_where": _widen_8_bit_where,
    "update_from_own_source": _not_in_place_if(_reads_its_target),
    "update_of_broadcast": _not_in_place_if(_updates_a_broadcast),
    "update_of_written_input": _not_in_place_if(_outlives_a_write),
    "copy_of_written_input": _keep_copy_of_written_input,
    "identity_of_input": _keep_identity_of_input,
    "view_of_merged_argument": _rebuild_views_by_strides,
    "repeated_output": _separate_repeated_outputs,
    "attention_axis": _without_patterns_if(("_sfdp_",), _has_softmax_over_another_axis),
    # Its bug explains only a lost NaN, so it needs no condition of its own.
    "attention_nan": _without_patterns_if(("_sfdp_",), lambda _match: True),
    "cumsum_dtype": _without_patterns_if(("pointless_cumsum",), _sums_narrow_integers),
    "softmax_dtype": _without_patterns_if(("mul_softmax", "div_softmax"), _scales_before_a_cast),
    "float_times_zero": _keep_float_times_zero,
    "small_product_dtype": _keep_dtype_of_small_products,
    "any_dtype": _lower_to_traced_dtype(aten.any.default, aten.any.dim, aten.any.dims),
    "unrounded_halves": _compare_rounded_halves,
    "argmin_order": _count_argmin_logically,
}
