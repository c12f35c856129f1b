"""How the ops that take a body are written in TensorFlow."""

from fuzzer.graph.transforms import captured_by
from fuzzer.targets.emit.common import over_body
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.own_backward import returning_backward, stopping_gradients
from fuzzer.targets.emit.transforms import helper_call, through_helpers


def _scan(call: Call) -> str:
    """tf.scan has only carries, so each other result is one too, and needs a first value."""
    assert call.region is not None
    types = map(call.graph.type_of, call.region.returned[call.carries :])
    return helper_call(call, f"ys=[{', '.join(f'tf.zeros({one.shape}, tf.{one.dtype})' for one in types)}]")


def _checkpoint(call: Call) -> str:
    """tf.recompute_grad gives gradients only to its arguments, and does arithmetic on those and on its results."""
    region = call.region
    assert region is not None
    call.disregard("saves")  # it has no policy, and what is saved changes no value
    function = region.function_name(call.graph.by_name)
    if all(call.graph.type_of(name).dtype.is_float for name in (*region.passed, *region.returned)):
        call.further_parameters += [name for name in captured_by(region) if call.graph.type_of(name).dtype.is_float]
        function = f"tf.recompute_grad({function})"
    return f"{function}({', '.join([*region.passed, *call.further_parameters])})"


BODIES = {
    "grad": over_body("tf.GradientTape.gradient", "body_gradients({call}, dy={dy})"),
    "checkpoint": Lowering("tf.recompute_grad", _checkpoint),
    "no_grad": stopping_gradients("tf.stop_gradient"),
    **dict.fromkeys(
        ("custom_gradient", "backward", "hook"),
        returning_backward("tf.custom_gradient", gets_tuple=False, dense="tf.convert_to_tensor({})"),
    ),
    "scan": Lowering("tf.scan", _scan),
    **through_helpers(
        cond="tf.cond", while_loop="tf.while_loop", vmap="tf.vectorized_map", jvp="tf.autodiff.ForwardAccumulator"
    ),
}
