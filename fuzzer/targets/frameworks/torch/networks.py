"""PyTorch's layers and activations."""

from fuzzer.targets.emit.lowering import Call, Lowering, with_attributes


def _batch_norm(call: Call) -> str:
    x, scale, bias, *statistics = call.args
    mean, variance = statistics or (None, None)
    return f"F.batch_norm({x}, {mean}, {variance}, {scale}, {bias}, training={not statistics}, eps={call.eps})"


def _layer_norm(call: Call) -> str:
    return f"F.layer_norm({call.x}, {call.x}.shape[-1:], {call.arg(1)}, {call.arg(2)}, eps={call.eps})"


def _cross_entropy(call: Call) -> str:
    """torch takes labels of the logits' own shape, and classes on axis 1."""
    logits, labels = call.args
    if call.type(1) != call.type():
        labels = f"{labels}.expand_as({logits})"
    if call.type().rank > 2:
        logits, labels = f"{logits}.movedim(-1, 1)", f"{labels}.movedim(-1, 1)"
    return f'F.cross_entropy({logits}, {labels}, reduction="none")'


NETWORKS: dict[str, Lowering] = {
    "conv2d": with_attributes("F.conv2d", stride="stride", padding="padding", dilation="dilation", groups="groups"),
    "max_pool2d": with_attributes("F.max_pool2d", kernel_size="kernel", stride="stride", padding="padding"),
    "avg_pool2d": with_attributes("F.avg_pool2d", kernel_size="kernel", stride="stride", padding="padding"),
    "linear": Lowering("F.linear"),
    "batch_norm_train": Lowering("F.batch_norm", _batch_norm),
    "batch_norm": Lowering("F.batch_norm", _batch_norm),
    "layer_norm": Lowering("F.layer_norm", _layer_norm),
    "softmax_cross_entropy": Lowering("F.cross_entropy", _cross_entropy),
    "attention": with_attributes("F.scaled_dot_product_attention", scale="scale", is_causal="causal"),
    "gelu": Lowering(
        "F.gelu", lambda call: f"F.gelu({call.x}" + (', approximate="tanh")' if call.approximate else ")")
    ),
    "leaky_relu": with_attributes("F.leaky_relu", negative_slope="slope"),
    "elu": Lowering("F.elu"),
    "silu": Lowering("F.silu"),
    "softplus": Lowering("F.softplus"),
}
