"""Reads `def body(a): ... return v`, and the op that takes it."""

import ast
from typing import TYPE_CHECKING

from fuzzer.graph.graph import Arg
from fuzzer.graph.ops.autograd import BACKWARD_BODIES
from fuzzer.graph.ops.record import Op
from fuzzer.graph.ops.transforms import OUTER_KEYWORDS, TRANSFORMS, sliced_axes
from fuzzer.graph.portable import complete_attributes
from fuzzer.graph.text.literals import bind, literal_of
from fuzzer.graph.types import GraphError

if TYPE_CHECKING:
    from fuzzer.graph.text.reader import Reader


def parameters_of(definition: ast.FunctionDef) -> list[str]:
    names = [one.arg for one in definition.args.args]
    is_plain = ast.unparse(definition.args) == ", ".join(dict.fromkeys(names))
    if not is_plain or definition.decorator_list or definition.returns:
        raise GraphError("a body begins as in `def body(a, b):`, with plain names that differ")
    return names


def results_over_body(
    reader: "Reader", op: Op, call: ast.Call, definition: ast.FunctionDef, names: list[str]
) -> list[str]:
    """Adds the body's nodes, and then the op's. The call passes the body, a value for each parameter, and the rest."""
    builder, parameters, line = reader.builder, parameters_of(definition), reader.line
    passed = [reader.tensor(arg) for arg in call.args[1 : 1 + len(parameters)]]
    if len(passed) < len(parameters):
        raise GraphError(f"{op.name}: {definition.name} needs a value for each of {', '.join(parameters)}")
    if any(builder.type_of(value).is_python for value in passed):
        raise GraphError(f"{op.name}: a Python number cannot be passed to a body; let the body read it by its name")
    if op.name in TRANSFORMS:
        return _transform_results(reader, op, call, definition, passed, names)
    other_names = [param.name for param in op.operands[2:]]
    rest = ast.Call(call.func, call.args[1 + len(parameters) :], call.keywords)
    bound = bind(rest, op.name, [*other_names, *(param.name for param in op.attributes)])
    attrs = {name: literal_of(value) for name, value in bound.items() if name not in other_names}
    others: list[Arg] = [reader.tensor(bound[name]) if name in bound else None for name in other_names]

    body, outer = definition.lineno, builder.within  # any number will do that no other body has
    builder.within = (*outer, body)
    sources = [builder.parameter(value, name) for value, name in zip(passed, parameters, strict=True)]
    returned = reader.read_body(definition.body, dict(zip(parameters, sources, strict=True)))
    builder.within, reader.line = outer, line

    if not any(param.kind == "source" for param in op.operands):
        operands = [[value, *others] for value in returned]
    elif op.name in BACKWARD_BODIES and len(sources) != 1:
        raise GraphError(f"{op.name}: its body must have one parameter, which is a gradient")
    elif len(returned) == 1 and sources:
        operands = [[returned[0], source, *others] for source in sources]
    else:
        raise GraphError(f"{op.name}: its body must have a parameter, and return one value")
    wanted = names if len(names) == len(operands) else [None] * len(operands)
    return [builder.take_body(op.name, body, args, name, **attrs) for args, name in zip(operands, wanted, strict=True)]


def _transform_results(
    reader: "Reader", op: Op, call: ast.Call, definition: ast.FunctionDef, passed: list[str], names: list[str]
) -> list[str]:
    builder, parameters, line = reader.builder, parameters_of(definition), reader.line
    keywords = [OUTER_KEYWORDS[op.name]] if op.name in OUTER_KEYWORDS else []
    rest = ast.Call(call.func, call.args[1 + len(parameters) :], call.keywords)
    bound = bind(rest, op.name, [*keywords, *(param.name for param in op.attributes)])
    outer_values = []
    for keyword in keywords:
        if keyword not in bound:
            raise GraphError(f"{op.name}: needs the argument {keyword!r}")
        given = bound.pop(keyword)
        outer_values += [
            reader.tensor(one) for one in (given.elts if isinstance(given, ast.List | ast.Tuple) else [given])
        ]
    try:
        attrs = complete_attributes(op, {name: literal_of(value) for name, value in bound.items()})
        axes = sliced_axes(op.name, [builder.type_of(value) for value in passed], attrs)
    except GraphError as error:
        raise GraphError(f"{op.name}: {error}") from None

    body, outer = definition.lineno, builder.within
    builder.within = (*outer, body)
    sources = [builder.parameter(*one) for one in zip(passed, parameters, axes, strict=True)]
    returned = reader.read_body(definition.body, dict(zip(parameters, sources, strict=True)))
    builder.within, reader.line = outer, line
    return builder.transform(op.name, body, [*sources, *returned, *outer_values], attrs, names)
