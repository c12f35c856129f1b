"""TensorFlow's layers and activations. On a CPU its kernels take channels last, so images are transposed for them."""

from fuzzer.graph.ops.networks import attention_scale, pair
from fuzzer.targets.emit.lowering import Call, Lowering, with_attributes

_TO_NHWC = "tf.transpose({}, [0, 2, 3, 1])"
_TO_NCHW = "tf.transpose({}, [0, 3, 1, 2])"


def _paddings(call: Call) -> list[list[int]] | None:
    rows, columns = pair(call.padding, 0)
    return [[0, 0], [rows, rows], [columns, columns], [0, 0]] if rows or columns else None


def _with_bias(text: str, bias: str) -> str:
    return text if bias == "None" else f"tf.nn.bias_add({text}, {bias})"


def _conv(call: Call) -> str:
    assert call.groups * call.type(1).shape[1] == call.type().shape[1]  # TensorFlow gets the groups from these sizes
    operands = f"{_TO_NHWC.format(call.x)}, tf.transpose({call.arg(1)}, [2, 3, 1, 0])"
    window = f"{list(pair(call.stride))}, {_paddings(call) or 'VALID'!r}, dilations={list(pair(call.dilation))}"
    return _TO_NCHW.format(_with_bias(f"tf.nn.conv2d({operands}, {window})", call.arg(2)))


def _pool(name: str, *, takes_padding: bool) -> Lowering:
    def emit(call: Call) -> str:
        x, paddings = _TO_NHWC.format(call.x), _paddings(call)
        if paddings and not takes_padding:
            x, paddings = f"tf.pad({x}, {paddings})", None
        window = f"{list(pair(call.kernel))}, {list(pair(call.stride or call.kernel))}, {paddings or 'VALID'!r}"
        return _TO_NCHW.format(f"{name}({x}, {window})")

    return Lowering(name, emit)


def _linear(call: Call) -> str:
    if call.type().rank > 1:
        return _with_bias(f"tf.matmul({call.x}, {call.arg(1)}, transpose_b=True)", call.arg(2))
    return _with_bias(f"tf.matmul({call.x}[None], {call.arg(1)}, transpose_b=True)", call.arg(2)) + "[0]"


def _batch_norm(call: Call) -> str:
    x, *vectors = call.args
    rank, is_training = call.result.rank, len(vectors) == 2
    last = f"tf.transpose({x}, {[0, *range(2, rank), 1]})"
    tracked = call.graph.descendants(*(node.reads[1] for node in call.graph.gradients))
    # The fused op has no float64, no other rank, and no gradient for the statistics that it is given.
    if call.result.dtype == "float64" or rank != 4 or tracked & {*vectors[2:]}:
        statistics = f"*tf.nn.moments({last}, {list(range(rank - 1))})" if is_training else ", ".join(vectors[2:])
        text = f"tf.nn.batch_normalization({last}, {statistics}, {vectors[1]}, {vectors[0]}, {call.eps})"
    else:
        vectors = [f"tf.cast({one}, tf.float32)" if call.result.dtype.is_half else one for one in vectors]
        named = zip(("scale", "offset", "mean", "variance"), [*vectors, "[]", "[]"], strict=False)
        arguments = ", ".join(f"{name}={value}" for name, value in named)
        text = f"tf.raw_ops.FusedBatchNormV3(x={last}, {arguments}, epsilon={call.eps}, is_training={is_training})[0]"
    return f"tf.transpose({text}, {[0, rank - 1, *range(1, rank - 1)]})"


def _layer_norm(call: Call) -> str:
    x, scale, bias = call.args
    return f"tf.nn.batch_normalization({x}, *tf.nn.moments({x}, [-1], keepdims=True), {bias}, {scale}, {call.eps})"


def _cross_entropy(call: Call) -> str:
    """The kernel broadcasts labels between matrices only."""
    logits, labels = call.args
    if call.type(1) != call.type() and not call.type().rank == call.type(1).rank == 2:
        labels = f"tf.broadcast_to({labels}, tf.shape({logits}))"
    return f"tf.nn.softmax_cross_entropy_with_logits({labels}, {logits})"


def _attention(call: Call) -> str:
    """Outside Keras there is no op for it. This is the form that the fusers look for."""
    q, k, v = call.args
    scores = f"tf.matmul({q}, {k}, transpose_b=True) * {attention_scale(call.type().shape[-1], call.scale)}"
    if call.causal:
        seen = f"tf.range({call.type(1).shape[-2]}) <= tf.range({call.type().shape[-2]})[:, None]"
        scores = f'tf.where({seen}, {scores}, float("-inf"))'
    return f"tf.matmul(tf.nn.softmax({scores}), {v})"


NETWORKS: dict[str, Lowering] = {
    "conv2d": Lowering("tf.nn.conv2d", _conv),
    "max_pool2d": _pool("tf.nn.max_pool2d", takes_padding=True),
    "avg_pool2d": _pool("tf.nn.avg_pool2d", takes_padding=False),
    "linear": Lowering("tf.matmul", _linear),
    "batch_norm_train": Lowering("tf.raw_ops.FusedBatchNormV3", _batch_norm),
    "batch_norm": Lowering("tf.raw_ops.FusedBatchNormV3", _batch_norm),
    "layer_norm": Lowering("tf.nn.batch_normalization", _layer_norm),
    "softmax_cross_entropy": Lowering("tf.nn.softmax_cross_entropy_with_logits", _cross_entropy),
    "attention": Lowering("(matmul and softmax)", _attention),
    "gelu": with_attributes("tf.nn.gelu", approximate="approximate"),
    "leaky_relu": with_attributes("tf.nn.leaky_relu", alpha="slope"),
    "elu": Lowering("tf.nn.elu"),
    "silu": Lowering("tf.nn.silu"),
    "softplus": Lowering("tf.math.softplus"),
}
