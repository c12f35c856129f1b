"""What compilers' rewrite rules look for, as expressions. near_miss.py makes a family of graphs of each.

The forms come from the rules of the tested versions, which docs/reference/search.md lists. A form belongs here because
a compiler matches it, and never because some bug is known to lie in it.

| In a form                | Stands for |
|--------------------------|------------|
| x, y, z, w               | A tensor that broadcasts with the operand beside it. |
| a, b, c                  | One number: a Python scalar, a constant of any shape, or an input of rank 0. |
| p, q                     | A condition. |
| A, B, C, D; Q, K, V      | Matrices, batches of them, or vectors. The last three mostly have rank 4. |
| X                        | A batch of images. |
| op(t)                    | The op, with its attributes and other operands drawn, or as the last time it was used. |
| op(t, row)               | The op along the form's one axis, which a reduction keeps. |
| t.T; heads(t)            | The last two axes swapped; axes 1 and 2 swapped. |
| A name in CLASSES        | One of its ops, and the same one throughout the form. |
"""

from mutators.generate.motifs import ACTIVATIONS, MOVES

CLASSES: dict[str, tuple[str, ...]] = {
    "act": (*ACTIVATIONS, "relu", "relu", "leaky_relu", "elu", "softplus"),
    "rising": ("exp", "sqrt", "log", "tanh", "sigmoid", "relu", "floor", "negative", "rsqrt", "reciprocal", "acos"),
    "arith": ("add", "subtract", "multiply", "divide", "maximum", "minimum", "pow", "floor_divide", "remainder"),
    "quotient": ("divide", "floor_divide", "trunc_divide", "remainder"),
    "extreme": ("maximum", "minimum"),
    "bits": ("bitwise_and", "bitwise_or", "bitwise_xor"),
    "shift": ("bitwise_left_shift", "bitwise_right_shift"),
    "compare": ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    "total": ("sum", "sum", "sum", "prod", "mean"),
    "best": ("max", "min", "argmax", "argmin"),
    "reduce": ("sum", "sum", "prod", "mean", "max", "min", "argmax", "var", "any", "all", "vector_norm"),
    "scan": ("cumulative_sum", "cumulative_sum", "cumulative_prod"),
    "soft": ("softmax", "softmax", "log_softmax"),
    "move": (*MOVES, "squeeze", "expand_dims", "repeat", "take", "diagonal", "sliding_window"),
    "view": ("broadcast_to", "broadcast_to", "permute_dims", "getitem", "flip", "reshape"),
    "part": ("getitem", "getitem", "slice_axis", "take"),
    "update": ("slice_update", "slice_update", "scatter", "scatter_add"),
    "made": ("zeros_like", "zeros_like", "ones_like", "full_like"),
    "pool": ("max_pool2d", "avg_pool2d"),
    "norm": ("batch_norm", "batch_norm", "batch_norm_train"),
}

_IDENTITIES = """
arith(x, 0); arith(x, 1); arith(0, x); arith(1, x); arith(x, -1); arith(x, x); arith(x, made(x)); arith(x, made(y))
quotient(x, 1); quotient(x, -1); quotient(x, 2); quotient(x, a); quotient(x, 8); quotient(-x, -y); quotient(x * a, a)
x ** 2; x ** 3; x ** 0.5; x ** -0.5; x ** -1; x ** -2; x ** 1; x ** 0; x ** 8; 2 ** x; (x ** a) ** b; x ** a * x ** b
(x + a) + b; (x * a) * b; (a - x) + b; (x / a) / b; a / (b / x); (x + a) * b; x * a + x * b; x * a + y * a
x - (x - y); (x + y) - x; x + (y - x); x + -y; x - -y; -(-x); -x * -y; x + x + x; x * x * x; x * y / x
(1 / x) * y; x / (y / z); (x / y) / z; x / y + z / y; x / abs(x); abs(abs(x)); abs(x * y); abs(x * x); abs(-x)
square(x - y); sqrt(x * x); sqrt(x) * sqrt(x); square(sqrt(x)); rsqrt(1 / x); rsqrt(x ** -2); x / sqrt(y); x / y ** a
bits(x, x); bits(x, 0); bits(x, -1); bits(x, ~x); ~bits(~x, ~y); shift(shift(x, a), b); (x + a) % b; x % a % b
"""
_FUNCTIONS = """
log(1 + x); log(1 - x); exp(x) - 1; 1 - exp(x); log(exp(x)); exp(log(x)); log(sqrt(x)); log(x / a); log(x ** a)
exp(x) * exp(y); exp(x) / exp(y); x / exp(y); exp(x) ** a; log(exp(x) + exp(y)); log(sum(exp(x))); log1p(exp(x))
1 / (1 + exp(-x)); exp(x) / (1 + exp(x)); 1 - sigmoid(x); log(sigmoid(x)); sigmoid(x) * exp(-x); log1p(-exp(x))
x * sigmoid(x * a); x * tanh(softplus(x)); x * 0.5 * (1 + erf(x / 1.4142135)); 1 - erf(x); sign(x / a)
0.5 * x * (1 + tanh(0.7978846 * (x + 0.044715 * x ** 3))); gelu(x + y); x * clip(x + 3, 0, 6) / 6; sigmoid(x) * x * y
"""
_CHOICES = """
extreme(x, x * a); extreme(x, 0) + a * minimum(x, 0); minimum(maximum(x, a), b); maximum(minimum(x, a), b)
clip(relu(x)); relu(clip(x)); clip(clip(x)); extreme(extreme(x, a), x); -extreme(-x, -y); where(compare(x, y), x, y)
where(~p, x, y); where(p, x, x); where(p, where(p, x, y), z); where(p, x, 0) * y; where(p, 0, x) / y; astype(p) * x
arith(where(p, x, y), where(p, z, w)); where(compare(x, 0), x, x * a); compare(x, x); ~compare(x, y)
compare(abs(x), 0); compare(extreme(x, a), b); compare(x + a, b); compare(-x, -y); compare(astype(x), a)
compare(x, a) & compare(x, b); compare(arange(x), a); astype(astype(x)); astype(arith(astype(x), a)); astype(move(x))
"""
_REDUCTIONS = """
total(x * a); total(-x); total(x / a); total(x * y); total(x * x); total(astype(x)); total(x) * a; total(x + a)
best(rising(x)); -best(-x); best(x * a); best(pad(x)); reduce(reduce(x)); reduce(view(x)); reduce(concat(x))
reduce(made(x)); scan(made(x)) * x; scan(view(x)); part(reduce(x)); part(scan(x)); max(x, row) - max(x); sum(x) + sum(y)
x - reduce(x, row); x * sum(x * y, row); sum(x, row) * max(x, row); part(sort(x)); sort(made(x)); argsort(view(x))
soft(x * a); soft(x / a); soft(x * y); soft(astype(x * a)); soft(where(p, x, a)); soft(x + y); log(softmax(x))
exp(x) / sum(exp(x), row); (t := x * a) - max(t, row); part(soft(x))
"""
_NORMS = """
x / sqrt(mean(x ** 2, row) + 1e-5) * y; x * rsqrt(mean(square(x), row) + 1e-5) * y; x / vector_norm(x, row)
(t := x - mean(x, row)) / sqrt(mean(t ** 2, row) + 1e-5) * y + z; layer_norm(x + y); layer_norm(x + y + z)
(x - mean(x, row)) * rsqrt(var(x, row) + 1e-5); layer_norm(astype(x))
"""
_MOVES = """
move(move(x)); view(view(x)); arith(move(x), move(y)); move(arith(move(x), y)); move(act(move(x))); part(arith(x, y))
part(pad(x)); pad(pad(x)); part(concat(x)); concat(part(x), part(x)); concat(concat(x, y), z); concat(x, x)
concat(made(x), x); concat(act(x), act(y)); concat(t := concat(x, y), part(t)); part(stack(x)); move(made(x)) + a
part(update(x)); update(update(x)); x + update(made(x)); x * update(made(x)); update(made(x)); update(view(x))
move(update(x)); act(update(act(x))); take(take(x)); move(arange(x)); tile(x) * a; flip(flip(x))
"""
_PRODUCTS = """
A @ B; A @ B; A.T @ B; A @ B.T; A.T @ B.T; (A @ B).T; A @ A.T; A @ B + x; act(A @ B + x); A @ B + x + y
A @ B * a + x * b; A @ (B * y)
(A * a) @ B; A @ (B / a); (A @ B) / a; A @ B + C @ D; A @ B + A @ C; concat(A @ B, A @ C); A @ (B + C); (A + B) @ C
A @ B @ C; A @ (B @ C); part(A @ B); A @ take(B); A @ concat(B.T, C.T); concat(A, B) @ concat(C, D); A @ made(B)
view(A) @ B; reduce(A @ B); reduce(act(A @ B)); astype(A) @ astype(B); norm(A @ B)
act(linear(A)); linear(A) + x; linear(A.T); linear(act(linear(A))); linear(A) * linear(B); linear(view(A))
"""
_ATTENTION = """
softmax(Q @ K.T / a, row) @ V; softmax(Q @ K.T * a, row) @ V; softmax(Q @ K.T / a + x, row) @ V; softmax(Q @ K.T) @ V
softmax(heads(Q) @ heads(K).T / a, row) @ heads(V); softmax(heads(Q) @ heads(K).T + x, row) @ heads(V)
softmax(where(p, Q @ K.T / a, b), row) @ V; softmax((Q * a) @ K.T, row) @ V; attention(heads(Q))
"""
_IMAGES = """
conv2d(pad(X)); pool(pad(X)); act(conv2d(X)); act(conv2d(X) + x); conv2d(X) * x; conv2d(X * a); conv2d(X) + conv2d(X)
norm(conv2d(X)); act(norm(conv2d(X))); act(norm(X) + x); pool(act(X)); rising(pool(X)); conv2d(view(X))
view(conv2d(X)); clip(conv2d(X)); conv2d(conv2d(X)); mean(conv2d(X)); pool(conv2d(X)); part(conv2d(X))
"""


def _forms(text: str) -> tuple[str, ...]:
    return tuple(form.strip() for line in text.strip().splitlines() for form in line.split(";"))


# Each group's share does not grow with its number of forms.
RULES: dict[tuple[str, ...], float] = {
    _forms(_IDENTITIES): 4,
    _forms(_FUNCTIONS): 1.5,
    _forms(_CHOICES): 2.5,
    _forms(_REDUCTIONS): 3,
    _forms(_NORMS): 1,
    _forms(_MOVES): 3.5,
    _forms(_PRODUCTS): 3.5,
    _forms(_ATTENTION): 1.5,
    _forms(_IMAGES): 1.5,
}
