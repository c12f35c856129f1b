"""What TVM's programs call."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import tvm
from tvm import relax
from tvm.relax import op as R

from fuzzer.targets.child.provided import DEVICE, model


def to_tensor(dtype: str, array: np.ndarray) -> Any:
    return tvm.runtime.tensor(np.array(array, dtype, order="C"), tvm.device(DEVICE))


def to_numpy(tensor: Any) -> tuple[str, np.ndarray]:
    array = tensor.numpy()
    return array.dtype.name, array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array


def emit(expression: Any) -> Any:
    return relax.BlockBuilder.current().emit(expression)


def module(body: Callable[..., Any], types: list[Any]) -> Any:
    builder, parameters = relax.BlockBuilder(), [relax.Var(f"p{at}", type_) for at, type_ in enumerate(types)]
    with builder.function("main", parameters):
        with builder.dataflow():
            result = builder.emit_output(body(*parameters))
        builder.emit_func_output(result)
    return builder.get()


def machine(*passes: str) -> Callable[..., Any]:
    machines = {}

    def compiled(*arguments: Any) -> list[Any]:
        shapes = tuple(tuple(x.shape) for x in arguments)
        if shapes not in machines:
            types = [relax.TensorType(tuple(x.shape), str(x.dtype)) for x in arguments]
            mod = module(lambda *parameters: relax.Tuple(model(*parameters)), types)
            with tvm.target.Target("llvm" if DEVICE == "cpu" else "cuda") as target:
                for name in ("DispatchSortScan", *passes):
                    mod = (getattr(relax.transform, name, None) or getattr(relax.backend, name))()(mod)
            machines[shapes] = relax.VirtualMachine(tvm.compile(mod, target), tvm.device(DEVICE))
        return list(machines[shapes]["main"](*arguments))

    return compiled


def unpack(expression: Any, count: int) -> list[Any]:
    whole = emit(expression)
    return [emit(whole[at]) for at in range(count)]


def gradients(
    forward: Callable[..., Any], arguments: list[Any], ys: list[int], xs: list[int], dys: list[Any]
) -> list[Any]:
    # Relax differentiates a function with one scalar result.
    arguments = [*arguments, *(dy for dy in dys if dy is not None)]

    def loss(*parameters: Any) -> Any:
        count = len(parameters) - sum(dy is not None for dy in dys)
        results, weights = forward(*parameters[:count]), list(parameters[count:])
        terms = [results[y] if dy is None else R.multiply(results[y], weights.pop(0)) for y, dy in zip(ys, dys)]
        totals = [R.sum(term) for term in terms]
        return sum([R.astype(total, emit(totals[0]).ty.dtype) for total in totals[1:]], totals[0])

    mod, sources = module(loss, [argument.ty for argument in arguments]), sorted(set(xs))
    adjoint = relax.transform.Gradient("main", [mod["main"].params[at] for at in sources])(mod)["main_adjoint"]
    # Only the gradients are returned, since FuseOps fails on any tuple that is taken out of a tuple.
    body = relax.SeqExpr(adjoint.body.blocks, adjoint.body.body[1])
    flat = relax.Function(adjoint.params, body, adjoint.ret_ty.fields[1])
    builder = relax.BlockBuilder.current()
    found = emit(builder.add_func(builder.normalize(flat), "adjoint")(*arguments))
    return [emit(found[sources.index(at)]) for at in xs]
