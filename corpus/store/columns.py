"""Brings the rows of an older file to today's schema, with empty values for the columns that it lacks."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema.equals(schema):
        return table
    if not len(table):
        return schema.empty_table()
    stored = {name: table[name].combine_chunks() for name in table.column_names}
    return pa.table([_column(stored.get(field.name), field.type, len(table)) for field in schema], schema=schema)


def names_in(fields: Iterable[pa.Field]) -> set[str]:
    """With those of the fields of structs."""
    names = set()
    for field in fields:
        inner = field.type.value_type if pa.types.is_list(field.type) else field.type
        names |= {
            field.name,
            *(f"{field.name}.{name}" for name in (names_in(inner) if pa.types.is_struct(inner) else ())),
        }
    return names


def _column(stored: pa.Array | None, type_: pa.DataType, rows: int) -> pa.Array:
    if stored is None:
        return pa.repeat(pa.scalar(_empty_value(type_), type_), rows)
    if pa.types.is_struct(type_) and pa.types.is_struct(stored.type):
        fields = dict(zip((field.name for field in stored.type), stored.flatten(), strict=True))
        arrays = [_column(fields.get(field.name), field.type, rows) for field in type_]
        return pa.StructArray.from_arrays(arrays, fields=list(type_))
    return stored.cast(type_)


def _empty_value(type_: pa.DataType) -> Any:
    if pa.types.is_struct(type_):
        return {field.name: _empty_value(field.type) for field in type_}
    if pa.types.is_nested(type_):
        return []
    if pa.types.is_string(type_) or pa.types.is_binary(type_):
        return ""
    return False if pa.types.is_boolean(type_) else 0
