"""What PyTorch's programs call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from fuzzer.targets.child.provided import DEVICE, model


def to_tensor(dtype: str, array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(array)).to(DEVICE, getattr(torch, dtype))


def to_numpy(tensor: torch.Tensor) -> tuple[str, np.ndarray]:
    plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return str(tensor.dtype).split(".")[1], plain.detach().cpu().numpy()


def as_tensors(values: list[Any]) -> list[torch.Tensor]:
    return [torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None) for value in values]


def gradients(ys: list[Any], xs: list[Any], dys: list[Any]) -> Any:
    pairs = [(y, torch.ones_like(y) if dy is None else dy) for y, dy in zip(ys, dys) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in xs]
    return torch.autograd.grad([y for y, _ in pairs], xs, [dy for _, dy in pairs], materialize_grads=True)


def body_gradients(body: Callable[..., Any], *xs: torch.Tensor, dy: Any) -> Any:
    [y], backward = torch.func.vjp(body, *xs)
    return backward([torch.ones_like(y) if dy is None else dy])


# Both graph caches stay on, and the tag keeps other programs' graphs out of them. Kernels are shared, by their text.
def use_own_caches(tag: str = np.random.default_rng().bytes(16).hex()) -> None:
    import torch._inductor.config

    try:
        torch.compiler.config.cache_key_tag = tag
    except AttributeError:  # an old release has no tag
        torch._inductor.config.fx_graph_cache = False


# Without fullgraph, Dynamo runs whatever it gives up on eagerly, and the result would pass for a compiled one.
def refusing_to_fall_back(compiled: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.utils import counters

    new_graphs = []

    def checked(*xs: Any) -> Any:
        before = counters["stats"]["unique_graphs"]
        try:
            with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
                ys = compiled(*xs)
        finally:
            new_graphs.append(counters["stats"]["unique_graphs"] - before)
        if not any(new_graphs):
            raise RuntimeError("Dynamo compiled no part of this function")
        return ys

    return checked


# In eager mode PyTorch's own control flow goes through Dynamo, so there these three use Python's.
def cond(pred: Any, if_true: Any, if_false: Any, *xs: Any) -> Any:
    if torch.compiler.is_compiling():
        return torch.cond(pred, if_true, if_false, xs)
    return if_true(*xs) if pred else if_false(*xs)


def while_loop(test: Any, body: Any, *xs: Any, steps: Any) -> Any:
    def going(count: Any, *xs: Any) -> Any:
        if steps is None:
            return test(*xs)[0]
        return (count < steps) & test(*xs)[0] if test else count < steps

    def step(count: Any, *xs: Any) -> Any:
        return count + 1, *body(*xs)

    carries = (torch.zeros((), dtype=torch.int64, device=DEVICE), *xs)
    if torch.compiler.is_compiling():
        return torch.while_loop(going, step, carries)[1:]
    while going(*carries):
        carries = step(*carries)
    return carries[1:]


def scan(body: Any, carries: list[Any], xs: list[Any], reverse: bool = False) -> Any:
    def step(carries: list[Any], slices: list[Any]) -> Any:
        returned = body(*carries, *slices)
        return returned[: len(carries)], returned[len(carries) :]

    if torch.compiler.is_compiling() and not carries:
        return torch._higher_order_ops.map(lambda slices: body(*slices), xs)
    if torch.compiler.is_compiling():
        carries, ys = torch._higher_order_ops.scan(step, carries, xs, reverse=reverse)
        return [*carries, *ys]
    order, rows = slice(None, None, -1 if reverse else 1), []
    for at in range(len(xs[0]))[order]:
        carries, row = step(carries, [x[at] for x in xs])
        rows.append(row)
    return [*carries, *map(torch.stack, zip(*rows[order]))]


def vmap(body: Any, *xs: Any, in_axes: Any, out_axis: int) -> Any:
    return torch.vmap(body, in_axes, out_axis)(*xs)


def jvp(body: Any, xs: list[Any], tangents: list[Any]) -> Any:
    # A tangent is given the layout of its value, so the elements of that value may not overlap.
    [y], [tangent] = torch.func.jvp(body, tuple(x.contiguous() for x in xs), tuple(tangents))
    return y, tangent


def custom_op(body: Callable[..., Any], mutates_args: list[str]) -> Any:
    op = torch.library.custom_op(f"test::op{id(body)}", body, mutates_args=mutates_args)
    op.register_fake(body)
    return op


def saving(products: bool, others: bool) -> Callable[..., Any]:
    from functools import partial

    from torch.utils.checkpoint import create_selective_checkpoint_contexts

    def policy(_context: Any, op: Any, *_: Any, **__: Any) -> bool:
        return products if op.name() in ("aten::mm", "aten::bmm", "aten::addmm", "aten::convolution") else others

    return partial(create_selective_checkpoint_contexts, policy)


def memory_budget(fraction: float) -> Any:
    from torch._functorch import config

    return config.patch(activation_memory_budget=fraction)


def recorded_per_shape(record: Callable[..., Any]) -> Callable[..., Any]:
    from copy import deepcopy

    programs = {}

    def compiled(*xs: torch.Tensor) -> Any:
        layouts = tuple((x.shape, x.stride()) for x in xs)
        if layouts not in programs:
            # Recording may write to its arguments. The program counts on their strides, which a clone would lose.
            programs[layouts] = record(tuple(deepcopy(x.detach()).requires_grad_(x.requires_grad) for x in xs))
        return programs[layouts](*xs)

    return compiled


def exported(arguments: tuple[Any, ...]) -> Any:
    class Model(torch.nn.Module):
        def forward(self, *xs: torch.Tensor) -> Any:
            return model(*xs)

    return torch.export.export(Model(), arguments)


def export_model(arguments: tuple[Any, ...]) -> Any:
    return exported(arguments).run_decompositions().module()


def packaged(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    path = torch._inductor.aoti_compile_and_package(exported(arguments), inductor_configs=options)
    return torch._inductor.aoti_load_package(path)


def frozen(**options: Any) -> Callable[..., Any]:
    class Model(torch.nn.Module):
        def __init__(self, weights: Any) -> None:
            super().__init__()
            self.weights = torch.nn.ParameterList([torch.nn.Parameter(w.clone(), requires_grad=False) for w in weights])

        def forward(self, x: torch.Tensor) -> Any:
            return model(x, *self.weights)

    latest: dict[Any, Any] = {}

    def compiled(x: torch.Tensor, *weights: torch.Tensor) -> Any:
        key = tuple((w.shape, to_numpy(w)[1].tobytes()) for w in weights)
        if key not in latest:
            torch.compiler.reset()
            latest.clear()
            module = Model(weights).eval()
            latest[key] = module, torch.compile(module, **options)
        module, function = latest[key]
        # Dynamo reads this setting too, before it hands the others to Inductor.
        with torch.no_grad(), torch._inductor.config.patch(freezing=True):
            outputs = function(x)
        # A call such as batch norm updates a weight, and the module has only a copy of ours.
        if key != tuple((w.shape, to_numpy(w)[1].tobytes()) for w in module.weights):
            torch._foreach_copy_(weights, list(module.weights))
            latest.clear()
        return outputs

    return compiled


def on_channels_last(compiled: Callable[..., Any]) -> Callable[..., Any]:
    def converted(x: Any) -> Any:
        return x.contiguous(memory_format=torch.channels_last) if torch.is_tensor(x) and x.dim() == 4 else x

    return lambda *xs: compiled(*map(converted, xs))


def under_autocast(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.autocast(DEVICE, torch.bfloat16)(function)


def trace_model(arguments: tuple[Any, ...]) -> Any:
    return torch.jit.trace(lambda *xs: tuple(model(*xs)), arguments, check_trace=False)


def copying_outputs(compiled: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.utils import counters
    from torch.utils._pytree import tree_map_only

    # A CUDA graph is documented to write each call's outputs and gradients over those of the last.
    def copying(*xs: Any, **keywords: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        for x in xs:
            if torch.is_tensor(x) and x.requires_grad:
                x.register_hook(torch.clone)
        skips = counters["inductor"]["cudagraph_skips"]
        ys = compiled(*xs, **keywords)
        if counters["inductor"]["cudagraph_skips"] > skips:
            raise RuntimeError("Inductor made no CUDA graph of this function, and its log says why")
        return tree_map_only(torch.Tensor, torch.clone, ys)

    return copying
