"""Makes a graph of a form in rules.py, as a compiler's rule expects it but for a detail or two."""

import ast
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import Any

from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Trait
from fuzzer.graph.text.reader import OPERATORS
from fuzzer.graph.types import NUMBERS, GraphError, Scalar, Shape, TensorType, dtype_of
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options
from mutators.generate.families.rules import CLASSES, RULES
from mutators.generate.grow import random_op
from mutators.generate.recipes import condition_for, grow, second_operand

# Shapes and dtypes are drawn blindly, and the builder says whether they fit.
_TRIES = 25
_MATRIX_SIZES = (1, 2, 2, 3, 3, 4, 4, 8, 16, 17)


def near_miss(rng: Random, options: Options) -> Graph:
    return instance_of(rng.choice(picks.weighted(rng, RULES)), rng, options)


def instance_of(form: str, rng: Random, options: Options) -> Graph:
    for _ in range(_TRIES):
        draft = Draft(rng, options)
        if result := draft.attempt(lambda one: _Instance(one, form).tensor(_tree(form))):
            if draft.chance(0.25):
                draft.attempt(random_op, result)
            return draft.finish()
    raise GraphError(f"no operands fit {form}")


@cache
def _tree(form: str) -> ast.expr:
    return ast.parse(form, mode="eval").body


class _Instance:
    def __init__(self, draft: Draft, form: str) -> None:
        self._draft, self._rng = draft, draft.rng
        self._bound: dict[str, Arg] = {}
        self._classes = {name: draft.rng.choice(ops) for name, ops in CLASSES.items() if name in form}
        self._last_use: dict[str, Node] = {}
        # Rules are written with float32 in mind, so every other dtype is a changed detail already.
        usable = [dtype for dtype in NUMBERS if dtype in draft.options.dtypes]
        self._dtype = draft.rng.choice(usable) if usable and draft.chance(0.3) else draft.dtype(NUMBERS)
        self._axis = draft.rng.choice((0, 1, -2)) if draft.chance(0.25) else -1
        self._sizes = [draft.rng.choice(_MATRIX_SIZES) for _ in range(2)]
        ranks = {2: 7, 1: 2, 3: 1.5, 0: 0.5} if "Q" in form else {0: 6, 1: 3, 2: 1}
        self._batch = tuple(draft.rng.choice((1, 2, 2, 3)) for _ in range(picks.weighted(draft.rng, ranks)))
        self._is_uniform = draft.chance(0.8 if "Q" in form else 0.35)

    def tensor(self, tree: ast.expr, like: str | None = None) -> str:
        value = self._value(tree, like)
        if not isinstance(value, str):
            raise GraphError("a number stands where a tensor must")
        return value

    def _value(self, tree: ast.expr, like: str | None) -> Arg:
        """`like` is the tensor that it will meet, if that is made yet."""
        match tree:
            case ast.Name(id=name):
                if name not in self._bound:
                    self._bound[name] = self._variable(name, like)
                return self._bound[name]
            case ast.NamedExpr(target=ast.Name(id=name), value=value):
                self._bound[name] = self._value(value, like)
                return self._bound[name]
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return self._literal(ast.literal_eval(tree), like or self.tensor(_tree("x")))
            case ast.Attribute(value=value):
                return self._swapped(self.tensor(value, like), -1, -2)
            case ast.UnaryOp(op=op, operand=operand):
                return self._apply(OPERATORS[type(op)], [operand], like)
            case ast.BinOp(left=left, op=op, right=right):
                return self._apply(OPERATORS[type(op)], [left, right], like)
            case ast.Call(func=ast.Name(id="heads"), args=[operand]):
                return self._swapped(self.tensor(operand), 1, 2)
            case ast.Call(func=ast.Name(id=name), args=[operand, ast.Name(id="row")]):
                name = self._classes.get(name, name)
                kept = {"keepdims": True} if OPS[name].family == "reduction" else {}
                return self._draft.op(name, self.tensor(operand, like), axis=self._axis, **kept)
            case ast.Call(func=ast.Name(id=name), args=args):
                return self._apply(self._classes.get(name, name), args, like)
        raise ValueError(f"a form cannot have {ast.unparse(tree)}")

    # Operands

    def _variable(self, name: str, like: Any) -> Arg:
        draft = self._draft
        if name == "X":
            channels, image = draft.rng.choice((1, 2, 3, 4, 8, 16)), [draft.rng.randint(1, 7) for _ in range(2)]
            return self._input((draft.rng.randint(1, 2), channels, *image))
        if name.isupper():
            shape = self._matrix_shape()
            return draft.fresh(shape, self._dtype) if self._bound else self._input(shape)
        like = like or self._bound.get("x")
        if name in "pq":
            return condition_for(draft, like or self.tensor(_tree("x")))
        if name in "abc":
            like = like or self.tensor(_tree("x"))
            return draft.fresh((), draft.type(like).dtype) if draft.chance(0.15) else draft.number_for(like)
        if like is None:
            first = self._input(picks.shape(draft.rng))
            return random_op(draft, first) if draft.chance(0.12) else first
        type_ = draft.type(like)
        shape = picks.broadcastable(draft.rng, type_.shape) if draft.chance(0.45) else type_.shape
        return draft.fresh(shape, self._dtype if type_.dtype == "bool" else type_.dtype)

    def _input(self, shape: Shape) -> str:
        return self._draft.leaf(values.ordinary(self._rng, TensorType(shape, self._dtype)), self._draft.chance(0.05))

    def _matrix_shape(self) -> Shape:
        usual, other = self._sizes
        if self._is_uniform:
            return (*self._batch, usual, other if "Q" in self._bound or len(self._batch) > 1 else usual)
        if self._draft.chance(0.15):
            return (usual,)
        batch = picks.narrower(self._rng, self._batch) if self._draft.chance(0.3) else self._batch
        return (*batch, *(self._rng.choice((usual, usual, usual, other, 1)) for _ in range(2)))

    def _literal(self, number: Scalar, like: Any) -> Arg:
        """The number as a Python scalar of either type, or filling a constant that may be wider than its neighbour."""
        draft, type_ = self._draft, self._draft.type(like)
        if draft.chance(0.08):
            return draft.number_for(like)
        if not type_.dtype.is_float and (isinstance(number, float) or (number < 0 and type_.dtype == "uint8")):
            raise GraphError("this dtype does not hold the number")
        if not draft.chance(0.35):
            return float(number) if type_.dtype.is_float and draft.chance(0.5) else number
        shape = picks.broadcastable(draft.rng, type_.shape) if draft.chance(0.7) else ()
        return draft.leaf(values.filled(TensorType(shape, type_.dtype), number), constant=True)

    # Ops

    def _swapped(self, x: str, first: int, second: int) -> str:
        order = list(range(self._draft.type(x).rank))
        if len(order) <= max(first, second, 1):
            raise GraphError("there are too few axes")
        if self._draft.chance(0.3):
            self._rng.shuffle(order)
        elif first < 0 and self._draft.chance(0.5):
            return self._draft.op("matrix_transpose", x)
        else:
            order[first], order[second] = order[second], order[first]
        return self._draft.op("permute_dims", x, axes=tuple(order))

    def _apply(self, name: str, trees: Sequence[ast.expr], like: str | None) -> str:
        op = OPS[name]
        if len(trees) == 1 and op.family == "creation" and name.endswith("_like"):
            x = self.tensor(trees[0], like)
            fill = {"fill_value": self._draft.scalar(x)} if name == "full_like" else {}
            return self._draft.op(name, self._narrowed(x), **fill)
        if len(trees) == 1 and (op.attributes or len(op.operands) > 1):
            return self._drawn(name, self.tensor(trees[0], like))
        args = self._operands(name, trees, like)
        dtype = self._draft.type([arg for arg in args if isinstance(arg, str)][-1]).dtype
        if name == "divide" and dtype_of(dtype).is_int:
            name = self._rng.choice(("trunc_divide", "floor_divide"))
        if Trait.COMMUTATIVE in OPS[name].traits and self._draft.chance(0.35):
            args.reverse()
        if op.variadic:
            return self._draft.op(name, *args, axis=picks.axis(self._rng, self._draft.type(str(args[0])).rank))
        return self._draft.op(name, *args)

    def _narrowed(self, x: str) -> str:
        type_ = self._draft.type(x)
        return self._draft.fresh(picks.narrower(self._rng, type_.shape), type_.dtype) if self._draft.chance(0.25) else x

    def _operands(self, name: str, trees: Sequence[ast.expr], like: str | None) -> list[Arg]:
        """Those that have a shape of their own are made first, so that the others can be drawn to fit them."""
        args: dict[int, Arg] = {}
        for at in sorted(range(len(trees)), key=lambda at: self._freedom(trees[at])):
            args[at] = self._divisor(name, at, trees[at], like) or self._value(trees[at], like)
            if isinstance(made := args[at], str) and (name, at) != ("where", 0):
                like = made
        if not any(isinstance(arg, str) for arg in args.values()):
            raise GraphError("all operands are numbers")
        return [args[at] for at in range(len(trees))]

    def _freedom(self, tree: ast.expr) -> int:
        if isinstance(tree, ast.Name) and tree.id not in self._bound and tree.id.islower():
            return 1 if tree.id in "xyzw" else 2
        is_number = isinstance(tree.operand if isinstance(tree, ast.UnaryOp) else tree, ast.Constant)
        return 2 if is_number or (isinstance(tree, ast.Name) and tree.id in "abc") else 0

    def _divisor(self, name: str, at: int, tree: ast.expr, like: str | None) -> Arg:
        """A second operand for which an op on integers is defined, if the form leaves it open."""
        op = OPS["floor_divide" if name == "divide" else name]  # which is what a form's `/` becomes on integers
        is_constrained = at == 1 and op.operands[-1].safe_integers and dtype_of(self._dtype).is_int
        if not (is_constrained and isinstance(tree, ast.Name) and tree.id not in ("x", *self._bound)):
            return None
        like = like or self._input(picks.shape(self._rng))
        self._bound[tree.id] = second_operand(self._draft, op, like)
        return self._bound[tree.id]

    def _drawn(self, name: str, x: str) -> str:
        """Many rules are about two ops with equal attributes, such as a read of the region that was just written."""
        key = "index" if any(param.kind == "index" for param in OPS[name].params) else name
        if (last := self._last_use.get(key)) and self._draft.chance(0.55):
            others = last.args[1:] if last.op == name else ()
            if twin := self._draft.attempt(lambda draft: draft.op(name, x, *others, **last.attrs)):
                return twin
        result = grow(self._draft, name, x)
        self._last_use[key] = self._draft.builder.by_name[result]
        return result
