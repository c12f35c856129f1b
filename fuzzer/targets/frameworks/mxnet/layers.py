"""MXNet's layers, which both APIs have under different names."""

from collections.abc import Callable

from fuzzer.graph.ops.networks import pair
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported


def _given(call: Call) -> str:
    return ", ".join(arg for arg in call.args if arg != "None")


def _conv(call: Call) -> str:
    filters, _, *kernel = call.type(1).shape
    window = (
        f"kernel={tuple(kernel)}, stride={pair(call.stride)}, dilate={pair(call.dilation)}, pad={pair(call.padding, 0)}"
    )
    return f"{_given(call)}, {window}, num_filter={filters}, num_group={call.groups}, no_bias={call.arg(2) == 'None'}"


def _pool(kind: str) -> Callable[[Call], str]:
    def arguments(call: Call) -> str:
        window = f"kernel={pair(call.kernel)}, stride={pair(call.stride or call.kernel)}, pad={pair(call.padding, 0)}"
        return f'{call.x}, {window}, pool_type="{kind}"'

    return arguments


def _linear(call: Call) -> str:
    return f"{_given(call)}, num_hidden={call.type(1).shape[0]}, no_bias={call.arg(2) == 'None'}, flatten=False"


def _vector(call: Call, fill: str, axis: int) -> str:
    return f'constant(self, F, np.{fill}({call.result.shape[axis]}, "{call.result.dtype}"))'


def _batch_norm(call: Call) -> str:
    if call.result.dtype == "float16":
        raise Unsupported("with float16 data, BatchNorm takes float32 parameters")
    statistics = call.args[3:]
    if any(call.graph.by_name[name].op != "constant" for name in statistics) or len(set(call.args)) < len(call.args):
        raise Unsupported("BatchNorm's statistics are states of their own, and no results of other ops")
    x = call.x if statistics else f"in_training({call.x})"
    operands = ", ".join([x, *call.args[1:], _vector(call, "zeros", 1), _vector(call, "ones", 1)][:5])
    return f"{operands}, eps={call.eps}, fix_gamma=False, use_global_stats={bool(statistics)}"


def _layer_norm(call: Call) -> str:
    x, scale, bias = call.args
    scale = _vector(call, "ones", -1) if scale == "None" else scale
    return f"{x}, {scale}, {_vector(call, 'zeros', -1) if bias == 'None' else bias}, eps={call.eps}"


def _leaky(call: Call) -> str:
    return f'{call.x}, act_type="leaky", slope={call.slope}'


# The NumPy API's name, the legacy one, and the arguments.
_LAYERS: dict[str, tuple[str, str, Callable[[Call], str]]] = {
    "conv2d": ("convolution", "Convolution", _conv),
    "max_pool2d": ("pooling", "Pooling", _pool("max")),
    "avg_pool2d": ("pooling", "Pooling", _pool("avg")),
    "linear": ("fully_connected", "FullyConnected", _linear),
    "batch_norm": ("batch_norm", "BatchNorm", _batch_norm),
    "batch_norm_train": ("batch_norm", "BatchNorm", _batch_norm),
    "layer_norm": ("layer_norm", "LayerNorm", _layer_norm),
    "leaky_relu": ("leaky_relu", "LeakyReLU", _leaky),
    "elu": ("leaky_relu", "LeakyReLU", lambda call: f'{call.x}, act_type="elu", slope=1'),
    "softplus": ("activation", "Activation", lambda call: f'{call.x}, act_type="softrelu"'),
    "softmax": ("softmax", "softmax", lambda call: f"{call.x}, axis={call.axis}"),
    "log_softmax": ("log_softmax", "log_softmax", lambda call: f"{call.x}, axis={call.axis}"),
    "sigmoid": ("sigmoid", "sigmoid", _given),
    "relu": ("relu", "relu", _given),
    "erf": ("erf", "erf", _given),
}


def _lowering(name: str, arguments: Callable[[Call], str]) -> Lowering:
    return Lowering(name, lambda call: f"{name}({arguments(call)})")


NUMPY_LAYERS = {op: _lowering(f"F.npx.{name}", arguments) for op, (name, _, arguments) in _LAYERS.items()}
LEGACY_LAYERS = {op: _lowering(f"F.{name}", arguments) for op, (_, name, arguments) in _LAYERS.items()}
