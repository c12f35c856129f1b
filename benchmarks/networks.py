"""Random MLPs, transformers and conv nets of about a hundred ops, as graphs."""

import math
from collections.abc import Callable
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.text.parser import parse

OPS = 100
ACTIVATIONS = ("relu", "gelu", "tanh", "silu", "leaky_relu")


class _Text:
    def __init__(self, rng: Random, dtype: str) -> None:
        self.rng, self.dtype, self.lines = rng, dtype, list[str]()

    def tensor(self, shape: tuple[int, ...], low: float, high: float) -> str:
        name, seed = f"w{len(self.lines)}", self.rng.randrange(2**31)
        self.lines.append(
            f'{name} = input({shape}, "{self.dtype}", seed={seed}, kind="uniform", low={low}, high={high})'
        )
        return name

    def weights(self, shape: tuple[int, ...], fan_in: int, gain: float = 1) -> str:
        """Scaled as a network's are when its training starts, so that values keep their size from layer to layer."""
        reach = gain * math.sqrt(3 / fan_in)
        return self.tensor(shape, -reach, reach)

    def bias(self, size: int) -> str:
        return self.tensor((size,), -0.2, 0.2)

    def affine(self, size: int) -> str:
        return f"{self.tensor((size,), 0.8, 1.2)}, {self.bias(size)}"

    def dense(self, x: str, rows: int, columns: int, gain: float = 1) -> str:
        if self.rng.random() < 0.5:
            return f"linear({x}, {self.weights((columns, rows), rows, gain)}, {self.bias(columns)})"
        return f"({x} @ {self.weights((rows, columns), rows, gain)} + {self.bias(columns)})"


Layer = Callable[[], str]


def _mlp(text: _Text) -> tuple[tuple[int, ...], Layer]:
    width, activation = text.rng.choice((32, 64, 96)), text.rng.choice(ACTIVATIONS)
    is_residual = text.rng.random() < 0.5

    def layer() -> str:
        if not is_residual:
            return f"h = {activation}({text.dense('h', width, width, gain=1.3)})"
        inner = text.dense(f"layer_norm(h, {text.affine(width)})", width, 2 * width)
        return f"h = h + {text.dense(f'{activation}({inner})', 2 * width, width)}"

    return (text.rng.choice((4, 8)), width), layer


def _transformer(text: _Text) -> tuple[tuple[int, ...], Layer]:
    length, heads, size = text.rng.choice((8, 16)), text.rng.choice((2, 4)), 16
    width, is_fused, is_causal = heads * size, text.rng.random() < 0.5, text.rng.random() < 0.5

    def projected() -> str:
        product = f"n @ {text.weights((width, width), width)}"
        return f"permute_dims(reshape({product}, (1, {length}, {heads}, {size})), (0, 2, 1, 3))"

    def layer() -> str:
        q, k, v = projected(), projected(), projected()
        mixed = f"attention({q}, {k}, {v}, causal={is_causal})" if is_fused else f"softmax({q} @ {k}.mT * 0.25) @ {v}"
        merged = f"reshape(permute_dims({mixed}, (0, 2, 1, 3)), ({length}, {width}))"
        inner = text.dense(f"layer_norm(h, {text.affine(width)})", width, 4 * width)
        return (
            f"n = layer_norm(h, {text.affine(width)})\n"
            f"h = h + {text.dense(merged, width, width)}\n"
            f"h = h + {text.dense(f'gelu({inner})', 4 * width, width)}"
        )

    return (length, width), layer


def _conv_net(text: _Text) -> tuple[tuple[int, ...], Layer]:
    channels, side, is_training = text.rng.choice((4, 8, 16)), text.rng.choice((6, 8)), text.rng.random() < 0.5

    def normed(x: str) -> str:
        conv = f"conv2d({x}, {text.weights((channels, channels, 3, 3), 9 * channels)}, padding=1)"
        if is_training:
            return f"batch_norm_train({conv}, {text.affine(channels)})"
        return f"batch_norm({conv}, {text.affine(channels)}, {text.bias(channels)}, {text.tensor((channels,), 1, 2)})"

    def layer() -> str:
        block = f"relu(h + {normed('relu(' + normed('h') + ')')})"
        pool = text.rng.choice(("", "", "", "max_pool2d", "avg_pool2d"))
        return f"h = {pool}({block}, 3, stride=1, padding=1)" if pool else f"h = {block}"

    return (2, channels, side, side), layer


FAMILIES = {"MLP": _mlp, "transformer": _transformer, "conv net": _conv_net}


def network(family: str, dtype: str, seed: int, *, gradient: bool = False, ops: int = OPS) -> Graph:
    """With `gradient`, it also gives a vector-Jacobian product for its input."""
    text = _Text(Random(f"{family}:{seed}"), dtype)
    shape, layer = FAMILIES[family](text)
    text.lines += [f'x = input({shape}, "{dtype}", seed={seed})', "h = x"]
    text.lines.append(layer())
    for _ in range(round(ops / len(parse("\n".join([*text.lines, "output(h)"])).ops)) - 1):
        text.lines.append(layer())
    outputs = f"h, grad(h, x, {text.tensor(shape, -1, 1)})" if gradient else "h"
    return parse("\n".join([*text.lines, f"output({outputs})"]))
