"""How each op is written in JAX. Most of jax.numpy follows the array API standard, as graphs do."""

from dataclasses import replace

from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.networks import pair
from fuzzer.graph.text.printer import index_text
from fuzzer.graph.transforms import has_test, is_differentiated
from fuzzer.targets.emit.common import arange_bounds, from_template, joined, over_body, permutation_of, rounding
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text, with_attributes
from fuzzer.targets.emit.own_backward import returning_backward, stopping_gradients
from fuzzer.targets.emit.transforms import helper_call, through_helpers


def _standard(name: str) -> Lowering:
    """The same name, with each attribute that was given as a keyword."""

    def emit(call: Call) -> str:
        given = (param.name for param in OPS[name].attributes if call.attrs[param.name] != param.default)
        return f"jnp.{name}({', '.join([*call.args, *(f'{key}={call.attrs[key]!r}' for key in given)])})"

    return Lowering(f"jnp.{name}", emit)


def _total(name: str, flag: str) -> Lowering:
    """JAX widens an integer total unless told."""
    return from_template(f'jnp.{name}({{0}}, axis={{axis}}, dtype="{{result.dtype}}", {flag}={{{flag}}})')


def _pad(call: Call) -> str:
    fill = f", constant_values={call.arg(1)}" if call.mode == "constant" and call.is_scalar(1) else ""
    return f'jnp.pad({call.x}, {call.pad_width}, "{call.mode}"{fill})'


def _scatter(method: str) -> Lowering:
    def emit(call: Call) -> str:
        return f"{call.x}.at[{':, ' * (call.axis % call.result.rank)}{call.arg(1)}].{method}({call.arg(2)})"

    return Lowering(f"Array.at.{method}", emit)


def _padding(call: Call) -> tuple[tuple[int, int], ...]:
    return tuple((pad, pad) for pad in pair(call.padding, 0))


def _conv(call: Call) -> str:
    window = f"{pair(call.stride)}, {_padding(call)}, rhs_dilation={pair(call.dilation)}"
    text = f"lax.conv_general_dilated({call.x}, {call.arg(1)}, {window}, feature_group_count={call.groups})"
    return text if call.arg(2) == "None" else f"{text} + {call.arg(2)}[:, None, None]"


def _windowed(call: Call, start: str, combine: str) -> str:
    window = (1, 1, *pair(call.kernel)), (1, 1, *pair(call.stride or call.kernel)), ((0, 0), (0, 0), *_padding(call))
    return f"lax.reduce_window({call.x}, {start}, {combine}, {', '.join(map(str, window))})"


def _average_pool(call: Call) -> str:
    rows, columns = pair(call.kernel)
    return f"{_windowed(call, '0.0', 'lax.add')} / {rows * columns}"


def _linear(call: Call) -> str:
    return f"jnp.inner({call.x}, {call.arg(1)})" + ("" if call.arg(2) == "None" else f" + {call.arg(2)}")


def _top_k_with_indices(call: Call) -> str:
    indices = call.node.names[1]
    call.afterwards.append(f'{indices} = {indices}.astype("int64")')
    return f"lax.top_k({call.x}, {call.k})"


def _checkpoint(call: Call) -> str:
    policy = {
        "products": "jax.checkpoint_policies.dots_saveable",
        "others": 'lambda op, *_, **__: op.name != "dot_general"',
        "everything": "jax.checkpoint_policies.everything_saveable",
    }.get(call.saves)
    return over_body("", f"checkpoint({{call}}, policy={policy})" if policy else "checkpoint({call})").text(call)


def _while_loop(call: Call) -> str:
    if call.region and has_test(call.region) and is_differentiated(call.graph, call.node):
        raise Unsupported("lax.while_loop is documented to have no gradient in reverse mode")
    return helper_call(call)


_STANDARD = """abs acos acosh add all any argmax argmin asin asinh atan atan2 atanh bitwise_and bitwise_invert
bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_to ceil clip copy copysign cos cosh
count_nonzero divide equal exp expm1 flip floor floor_divide greater greater_equal hypot isfinite isinf isnan less
less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose max
maximum mean min minimum moveaxis multiply negative not_equal ones_like positive pow reciprocal remainder repeat
reshape roll sign sin sinh sort sqrt square squeeze std subtract tan tanh tril triu trunc var where zeros_like"""

TABLE: dict[str, Lowering] = {
    **{name: _standard(name) for name in _STANDARD.split()},
    **{name: Lowering(f"jax.nn.{name}") for name in ("elu", "relu", "sigmoid", "silu", "softplus")},
    **{name: with_attributes(f"jax.nn.{name}", axis="axis") for name in ("softmax", "log_softmax")},
    **{name: _total(name, "keepdims") for name in ("sum", "prod")},
    **{name: _total(name, "include_initial") for name in ("cumulative_sum", "cumulative_prod")},
    **{name: from_template(f'jnp.{name}({{shape}}, "{{dtype}}")') for name in ("zeros", "ones")},
    "full": from_template('jnp.full({shape}, {fill_value}, "{dtype}")'),
    "full_like": from_template('jnp.full_like({0}, {fill_value}, "{result.dtype}")'),
    "arange": Lowering("jnp.arange", lambda call: f'jnp.arange({arange_bounds(call)}, "{call.dtype}")'),
    "round": rounding(Lowering("jnp.round")),
    "vector_norm": from_template("jnp.linalg.vector_norm({0}, axis={axis}, keepdims={keepdims}, ord={ord})"),
    "diagonal": with_attributes("jnp.linalg.diagonal", offset="offset"),
    "rsqrt": Lowering("lax.rsqrt"),
    "erf": Lowering("lax.erf"),
    "astype": from_template('jnp.astype({0}, "{dtype}")'),
    "gelu": with_attributes("jax.nn.gelu", approximate="approximate"),
    "leaky_relu": with_attributes("jax.nn.leaky_relu", negative_slope="slope"),
    "expand_dims": from_template("jnp.expand_dims({0}, {axis})"),
    # Its axes are documented to count from the front.
    "permute_dims": Lowering("jnp.permute_dims", lambda call: f"jnp.permute_dims({call.x}, {permutation_of(call)})"),
    "tile": from_template("jnp.tile({0}, {repetitions})"),
    "pad": Lowering("jnp.pad", _pad),
    "concat": joined("jnp.concat([{}], axis={axis})"),
    "stack": joined("jnp.stack([{}], axis={axis})"),
    "getitem": Lowering("Array.__getitem__", lambda call: f"{call.x}[{index_text(call.index)}]"),
    "slice_update": Lowering("Array.at.set", lambda call: f"{call.x}.at[{index_text(call.index)}].set({call.arg(1)})"),
    "take": with_attributes("jnp.take", axis="axis"),
    "take_along_axis": with_attributes("jnp.take_along_axis", axis="axis"),
    "scatter": _scatter("set"),
    "scatter_add": _scatter("add"),
    "argsort": from_template('jnp.argsort({0}, axis={axis}, descending={descending}).astype("int64")'),
    "top_k": replace(from_template("lax.top_k({0}, {k})[0]"), emit_all_results=_top_k_with_indices),
    "argtop_k": from_template('lax.top_k({0}, {k})[1].astype("int64")'),
    "conv2d": Lowering("lax.conv_general_dilated", _conv),
    "max_pool2d": Lowering("lax.reduce_window", lambda call: _windowed(call, number_text(float("-inf")), "lax.max")),
    "avg_pool2d": Lowering("lax.reduce_window", _average_pool),
    "linear": Lowering("jnp.inner", _linear),
    "grad": over_body("jax.vjp", "body_gradients({call}, dy={dy})"),
    "checkpoint": Lowering("jax.checkpoint", _checkpoint),
    "no_grad": stopping_gradients("lax.stop_gradient"),
    **dict.fromkeys(
        ("custom_gradient", "backward", "hook"), returning_backward("jax.custom_gradient", gets_tuple=True)
    ),
    **through_helpers(cond="lax.cond", scan="lax.scan", vmap="jax.vmap", jvp="jax.jvp"),
    "while_loop": Lowering("lax.while_loop", _while_loop),
}
