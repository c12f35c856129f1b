"""Runs PyTorch code again in ways that change only its rounding, to learn how far that can move each result.

Each class here is a dispatch mode, and can be put round any eager code. In all of them, an op with a strided operand
takes its values from the same op on contiguous copies, unless it is a product with a large operand.
"""

import contextlib
import math
import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from fuzzer.targets.frameworks.torch.runtime.bodies import Bodies
from fuzzer.targets.frameworks.torch.runtime.large import has_no_mask, is_large, large_factors, scale_randomly
from fuzzer.targets.frameworks.torch.runtime.levels import gives_levels, is_exact_on_levels
from fuzzer.targets.frameworks.torch.runtime.undefined import (
    Invalid,
    broken_promise,
    by_name,
    has_memory,
    is_polynomial_of_nan,
    is_random,
    made_by,
    name_of,
    out_of_range,
    overlaps_itself,
    pools_only_padding,
    random_state,
    scatters_into_overlap,
    tensors_in,
    writes_an_operand,
    writes_twice,
    written_by,
)
from fuzzer.targets.frameworks.torch.runtime.unrounded import HALF_TYPES, quantizes
from fuzzer.targets.native.runtime.noise import (
    NOISE_IN_EPS,
    Noise,
)

# Signed overflow has no defined result, and shows as a difference from the run in int64.
WIDER = {
    **dict.fromkeys((*HALF_TYPES, torch.float32), torch.float64),
    **dict.fromkeys((torch.int8, torch.int16, torch.int32), torch.int64),
}
COMPARISONS = "eq ne lt le gt ge isnan isinf isposinf isneginf"
EXACT_OPS = f"""{COMPARISONS} _local_scalar_dense _unsafe_index _unsafe_view abs amax amin cat clone constant_pad_nd
embedding fill flip full full_like gather index index_select lift_fresh_copy masked_fill masked_select maximum minimum
neg new_full new_ones new_zeros ones ones_like relu repeat roll scalar_tensor select_backward select_scatter
slice_backward slice_scatter stack tril triu where zero zeros zeros_like"""
OP_KINDS = {**dict.fromkeys(EXACT_OPS.split(), "exact"), **dict.fromkeys(("add", "sub", "rsub", "mul"), "adds")}


class Tensors:
    """What the noise needs of PyTorch."""

    where = staticmethod(torch.where)

    def eps(self, x: Any) -> float:
        is_float = has_memory(x) and x.is_floating_point()
        return torch.finfo(x.dtype).eps if is_float and x.element_size() > 1 else 0

    def like(self, array: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(array).to(x.device)

    def cast(self, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return y.to(x.dtype)


def kind_of_op(op: Any, args: Any, kwargs: Any) -> str:
    name = name_of(op)
    if name in ("_to_copy", "copy") and isinstance(source := args[name == "copy"], torch.Tensor):
        dtype = args[0].dtype if name == "copy" else kwargs.get("dtype") or source.dtype
        return "exact" if dtype == source.dtype else "adds"
    if name in COMPARISONS.split() and rounds_an_operand(args):
        return "rounds"
    if "softmax" in name or "attention" in name:
        return "softmax"
    return "exact" if selects(op, args, kwargs) else OP_KINDS.get(name, "rounds")


def rounds_an_operand(args: Any) -> bool:
    """Whether a comparison has a Python fraction or two dtypes. One side is then taken as written, or as rounded."""
    has_fraction = any(isinstance(arg, float) and math.isfinite(arg) and not arg.is_integer() for arg in args)
    return has_fraction or len({tensor.dtype for tensor in tensors_in(args)}) > 1


def selects(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether the op picks out extreme values and gives no indices. Its backward pass finds them again by `==`."""
    name = name_of(op)
    if name in ("max", "min", "median", "nanmedian", "aminmax"):
        return name == "aminmax" or len(op._schema.returns) == 1
    if name in ("scatter_reduce", "index_reduce", "segment_reduce"):
        return by_name(op, args, kwargs).get("reduce") in ("amax", "amin", "max", "min")
    return name == "linalg_vector_norm" and abs(by_name(op, args, kwargs).get("ord", 2)) == math.inf


class Contiguous(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.apply(op, args, kwargs or {})

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        is_strided = not all(operand.is_contiguous() for operand in tensors_in(args, kwargs))
        if not is_strided or op.is_view or op._schema.is_mutable or "strided" in op.name():
            return op(*args, **kwargs)
        if large_factors(op, args):  # transposing a layer's weights takes far longer than its product
            return op(*args, **kwargs)
        state = is_random(op) and random_state()
        # Every operand is copied, since some ops, such as native_batch_norm, write to one and do not declare it.
        copies = tree_map_only(torch.Tensor, self.contiguous_copy, (args, kwargs))
        result = op(*args, **kwargs)  # it has the layout that later views and writes count on
        if made_by(op, args, kwargs, result) and state == (is_random(op) and random_state()):
            for ours, plain in zip(tensors_in(result), tensors_in(op(*copies[0], **copies[1]))):
                ours.copy_(plain)
        return result

    def contiguous_copy(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone(memory_format=torch.contiguous_format) if has_memory(tensor) else tensor


class Watched(Contiguous):
    """Notes what leaves results open. With `is_seeded`, random numbers do not, since the code sets its own seed."""

    def __init__(self, is_seeded: bool = False) -> None:
        super().__init__()
        self.is_seeded = is_seeded
        self.remarks: dict[str, Any] = {}
        self.views_of_overlap = WeakIdKeyDictionary()
        self.bodies = Bodies()
        self.casts_out_of_range = False

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        if reason := broken_promise(op, args, kwargs):
            raise Invalid(reason)
        state, operands = is_random(op) and random_state(), tensors_in(args, kwargs)
        written = written_by(op, args, kwargs)
        if not op.is_view and "empty" not in op.name() and not name_of(op).endswith("_like"):
            self.note_nonfinite([operand for operand in operands if not any(operand is one for one in written)])
        result = self.bodies.apply(super().apply, op, args, kwargs)
        if op.is_view and any(map(self.is_in_overlap, operands[:1])):
            self.views_of_overlap.update(dict.fromkeys(tensors_in(result), True))
        if "empty" not in op.name():
            made = made_by(op, args, kwargs, result)
            self.note_nonfinite(made)
            for dtype in {tensor.dtype for tensor in made}.intersection(HALF_TYPES):
                self.remarks["half_eps"] = max(self.remarks.get("half_eps", 0), torch.finfo(dtype).eps)
            if quantizes(op, args, result):
                self.remarks["quantizes"] = True
        elif has_memory(result):  # so that it differs from a run on filled memory, whatever was there before
            result.untyped_storage().fill_(0)
        if state and state != random_state() and not self.is_seeded:
            self.remarks["undefined"] = "it draws random numbers"
        elif out_of_range(op, args, result) is not None:
            self.casts_out_of_range = True
        elif any(map(self.is_in_overlap, written)) or scatters_into_overlap(op, args, kwargs):
            self.remarks["undefined"] = "a write to a tensor that overlaps itself"
        elif written and writes_an_operand(op, args, kwargs):
            self.remarks["undefined"] = "a write to memory that overlaps another operand"
        elif writes_twice(op, args, kwargs):
            self.remarks["undefined"] = "two writes to one element"
        elif pools_only_padding(op, args, result):
            self.remarks["undefined"] = "a pooling window that holds only padding"
        elif is_polynomial_of_nan(op, args):
            self.remarks["undefined"] = "a polynomial of a NaN"
        return result

    def is_in_overlap(self, tensor: torch.Tensor) -> bool:
        """A write to one row of an expanded tensor is a write to that tensor, and changes its other rows."""
        return tensor in self.views_of_overlap or overlaps_itself(tensor)

    def note_nonfinite(self, tensors: list[torch.Tensor]) -> None:
        for tensor in tensors:
            if not Tensors().eps(tensor) or (is_large(tensor) and tensor.sum().isfinite()):
                continue
            if not tensor.isfinite().all():
                self.remarks["meets_nonfinite"] = True
                if tensor.isnan().any():
                    self.remarks["meets_nan"] = True


class OtherCasts(Contiguous):
    """Gives each cast that is out of range another result, which shows whether anything depends on that."""

    STAND_INS = (-math.inf, -1, 0, 1, math.inf)

    def __init__(self, stand_in: float) -> None:
        super().__init__()
        self.stand_in = stand_in

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = super().apply(op, args, kwargs)
        if (where := out_of_range(op, args, result)) is not None:
            limits = torch.iinfo(result.dtype)
            result.masked_fill_(where, min(max(self.stand_in, limits.min), limits.max))
        return result


class Wide(Contiguous):
    """Works in float64. It raises on a random op with operands, which would draw other numbers in that dtype."""

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        if is_random(op) and not tensors_in(args, kwargs):
            return self.widened(op(*args, **kwargs))
        if kwargs.get("dtype") in WIDER:
            kwargs = {**kwargs, "dtype": WIDER[kwargs["dtype"]]}
        # Dropout's mask is the same in every dtype, at least on a CPU.
        is_mask = op is torch.ops.aten.bernoulli_.float and args[0].is_cpu
        state = is_random(op) and not is_mask and random_state()
        if op._schema.is_mutable:
            result = super().apply(op, args, kwargs)
        else:
            wide = self.widened(args)  # weights were made before the run, and so are still narrow
            result = self.widened(super().apply(op, wide, kwargs))
            for narrow, updated in zip(written_by(op, args, kwargs), written_by(op, wide, kwargs)):
                narrow.copy_(updated)
        if state and state != random_state():
            raise RuntimeError(f"{op} draws other numbers in float64")
        return result

    def widened(self, values: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, values)


def has_absolute_error(op: Any, result: torch.Tensor) -> bool:
    """The vector code of erf takes formula 7.1.26 of Abramowitz and Stegun, whose error does not shrink near zero."""
    return name_of(op) == "erf" and result.dtype != torch.float64


def recurrence_terms(op: Any, args: Any) -> float:
    """A polynomial of degree n takes n steps, each of which may round by an eps. A sum of 4 n**2 terms gets as much."""
    if "_polynomial_" not in op.name():
        return 0
    degrees = torch.as_tensor(args[1]).double().nan_to_num(0, 0, 0)
    return 4 * float(degrees.clamp(0, 1000).max()) ** 2 if degrees.numel() else 0


def interpolates_bytes(op: Any, result: torch.Tensor) -> bool:
    """Eager then rounds to a byte after each axis, and a decomposition only once."""
    return result.dtype == torch.uint8 and "upsample" in op.name() and "nearest" not in op.name()


class Disturbed(Contiguous):
    """Applies a `Disturbance` to every op."""

    keeps_levels = False  # whether the exact steps of a quantization get no noise, as in a user's program

    def __init__(self, disturbance: Any) -> None:
        super().__init__()
        self.disturbance, self.is_noisy = disturbance, isinstance(disturbance, Noise)
        self.noisy_storages: Any = weakref.WeakSet()  # they got their noise when they were written

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        kind, written = kind_of_op(op, args, kwargs), written_by(op, args, kwargs)
        is_about_nans = name_of(op) in COMPARISONS.split() or name_of(op).startswith("nan")
        is_left_alone = op.is_view or torch.Tag.inplace_view in op.tags or (is_about_nans and not self.is_noisy)
        if is_left_alone or not self.disturbance.applies(kind, tree_leaves((args, kwargs))):
            return super().apply(op, args, kwargs)
        keeps_levels = self.keeps_levels and self.is_noisy
        if keeps_levels and is_exact_on_levels(op, args, kwargs):
            return super().apply(op, args, kwargs)

        for target in written:  # the op must still write this very tensor, so it is disturbed in place
            target.copy_(self.disturbed_operands(target, kind, []))
        floats = [x for x in tensors_in(args, kwargs) if Tensors().eps(x)]
        large = large_factors(op, args) if self.is_noisy else []
        # Noise may break a precondition, such as that a saved mask is 0 or 1. Then one operand is spared, or all are.
        for spared in [[], *([x] for x in floats), floats]:
            given = self.disturbed_operands((args, kwargs), kind, [*written, *spared, *large])
            try:
                result = self.computed(op, given[0], given[1])
                break
            except RuntimeError:
                if spared is floats:
                    raise
        if self.is_noisy and not (keeps_levels and gives_levels(op, kwargs)):
            most = max((operand.numel() for operand in tensors_in(args, kwargs)), default=1)
            for tensor in made_by(op, given[0], given[1], result):
                self.add_noise(op, kind, tensor, max(most / max(tensor.numel(), 1), recurrence_terms(op, args)))
        return result

    def disturbed_operands(self, operands: Any, kind: str, spared: list[torch.Tensor]) -> Any:
        def disturbed(tensor: torch.Tensor) -> torch.Tensor:
            if not Tensors().eps(tensor) or tensor.untyped_storage() in self.noisy_storages:
                return tensor
            if any(tensor is one for one in spared):
                return tensor
            if self.takes_pooled_noise(tensor, kind):
                return scale_randomly(tensor.clone(), self.disturbance.size(tensor, 1), self.disturbance.generator)
            other = self.disturbance.operand(tensor, kind)
            # An op's result takes its layout from the operands, and a later view may count on that.
            return other if other.stride() == tensor.stride() else torch.empty_like(tensor).copy_(other)

        return tree_map_only(torch.Tensor, disturbed, operands)

    def takes_pooled_noise(self, tensor: torch.Tensor, kind: str) -> bool:
        return self.is_noisy and is_large(tensor) and (kind == "rounds" or has_no_mask(tensor, self.disturbance))

    def computed(self, op: Any, args: Any, kwargs: Any) -> Any:
        return super().apply(op, args, kwargs)

    def add_noise(self, op: Any, kind: str, tensor: torch.Tensor, terms: float) -> None:
        noise = self.disturbance
        if "empty" in op.name():
            return
        if Tensors().eps(tensor) and noise.moves_results and not (kind == "adds" and noise.is_whole(tensor)):
            is_pooled = self.takes_pooled_noise(tensor, kind)
            if is_pooled:
                scale_randomly(tensor, noise.size(tensor, terms), noise.generator)
            else:
                tensor.copy_(noise.result(tensor, kind, terms))
            if has_absolute_error(op, tensor):
                tensor.copy_(noise.shifted(tensor, 2 * torch.finfo(torch.float32).eps))
            if is_pooled or not (kind == "adds" and noise.is_masked(tensor).any()):
                self.noisy_storages.add(tensor.untyped_storage())
        elif interpolates_bytes(op, tensor):
            tensor.copy_(noise.shifted(tensor.float(), 1).round().clamp(0, 255))


class Steps(TorchDispatchMode):
    """Replaces each op by the simpler ones that PyTorch defines it with. `mode` runs those, if there is one."""

    def __init__(self, mode: Any = None) -> None:
        super().__init__()
        self.mode = mode

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if has_steps(op, args, kwargs or {}):
            with self:
                result = torch._decomp.decomposition_table[op](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return self.mode.apply(op, args, kwargs or {}) if self.mode else op(*args, **(kwargs or {}))


def has_steps(op: Any, args: Any, kwargs: Any) -> bool:
    if op not in torch._decomp.decomposition_table or op.is_view or is_random(op) or "empty" in op.name():
        return False
    if large_factors(op, args):
        return False
    return kind_of_op(op, args, kwargs) in ("rounds", "softmax") and not op._schema.is_mutable


class Decomposed(Disturbed):
    """Also adds the rounding errors of an op's inner steps, such as those of `1 + erf(x)` inside gelu.

    Only the gap between a noisy and a quiet run of those steps is added, so a wrong decomposition widens no band. The
    gap is capped at a few eps of the op's largest value, so an unstable decomposition does not excuse itself.
    """

    def computed(self, op: Any, args: Any, kwargs: Any) -> Any:
        runs = []
        if has_steps(op, args, kwargs):
            # If a decomposition raises, the op keeps its ordinary noise, and so its narrower band.
            with contextlib.suppress(Exception):
                for mode in (None, Disturbed(self.disturbance)):
                    copies = tree_map_only(torch.Tensor, self.contiguous_copy, (args, kwargs))
                    with Steps(mode):
                        runs.append(tensors_in(op(*copies[0], **copies[1])))
        result = super().computed(op, args, kwargs)
        if len(runs) < 2 or not made_by(op, args, kwargs, result):
            return result
        floats = [x for x in tensors_in(args, result) if Tensors().eps(x) and x.numel()]
        largest = max([1.0, *(float(x.nan_to_num(0, 0, 0).abs().max()) for x in floats)])
        for ours, quiet, noisy in zip(tensors_in(result), *runs):
            if Tensors().eps(ours) and ours.shape == quiet.shape == noisy.shape:
                cap = NOISE_IN_EPS * Tensors().eps(ours) * largest
                ours.copy_(ours + (noisy.double() - quiet.double()).nan_to_num(0, 0, 0).clamp(-cap, cap))
        return result
