"""Brings the rows of an older file to today's schema. A column or field that it lacks gets an empty value."""

from typing import Any

import pyarrow as pa

_MAY_BE_NULL = ("call", "position")


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Raises ValueError if a column that the table has is missing a value."""
    for name in table.column_names:
        if table[name].null_count and name not in _MAY_BE_NULL:
            raise ValueError(f"the column {name} has no value")
    if table.schema.equals(schema):
        return table
    if not len(table):
        return schema.empty_table()
    stored = {name: table[name].combine_chunks() for name in table.column_names}
    return pa.table([_column(stored.get(field.name), field.type, len(table)) for field in schema], schema=schema)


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
