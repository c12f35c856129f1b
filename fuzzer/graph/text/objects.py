"""Reads the text that makes an object, as `python.list()` does, or that uses one, as `items.append(4)` does."""

import ast
from typing import TYPE_CHECKING

from fuzzer.graph.objects.dialect import DIALECT, find_kind, kind_of, new_object, use_of
from fuzzer.graph.operation import Style
from fuzzer.graph.text.literals import is_number, literal_of
from fuzzer.graph.types import GraphError

if TYPE_CHECKING:
    from fuzzer.graph.text.reader import Reader


def is_object_call(reader: "Reader", node: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=owner))):
            return _object_named(reader, owner) is not None or owner == DIALECT.name
    return False


def _object_named(reader: "Reader", variable: str) -> str | None:
    name = reader.variables.get(variable)
    return name if isinstance(name, str) and reader.builder.by_name[name].style is Style.OBJECT else None


def object_call(reader: "Reader", call: ast.Call, name: str | None = None, after_call: int = 0) -> str | None:
    """Adds the call's node, and gives the name of its value. A write has none."""
    assert isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Name)
    keywords = {keyword.arg or "**": literal_of(keyword.value) for keyword in call.keywords}
    if len(keywords) < len(call.keywords) or not keywords.keys() <= {"held", "steers", "inside"}:
        raise GraphError(f"{call.func.attr[:60]}: the keywords of objects are held, steers and inside, each given once")
    if (used := _object_named(reader, call.func.value.id)) is None:
        if call.args or after_call:
            raise GraphError('an object is made before output(...), as in items = python.list(held="global")')
        return reader.builder.add(new_object(find_kind(call.func.attr).name, **keywords), [], [name]).name
    numbers = [literal_of(arg) for arg in call.args if is_number(arg)]
    tensors = [reader.tensor(arg) for arg in call.args if not is_number(arg)]
    operation = use_of(kind_of(reader.builder.by_name[used]).name, call.func.attr, numbers, after_call, **keywords)
    node = reader.builder.add(operation, [used, *tensors], [name])
    return None if node.is_write else node.name
