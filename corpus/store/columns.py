"""The columns of a table: made from its record's fields, and filled in where an older file lacks some."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import datetime
from itertools import accumulate
from typing import Any

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")
_ARROW_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bool | None: pa.bool_(),
    datetime: TIME,
    list[str]: pa.list_(pa.string()),
    list[int]: pa.list_(pa.int64()),
    dict[str, str]: pa.map_(pa.string(), pa.string()),
}


def schema_of(record: Any, **types: pa.DataType) -> pa.Schema:
    """Gives a column for each field of a dataclass, in order. `types` has those that an annotation cannot give."""
    annotated = {field.name: _ARROW_TYPES.get(field.type) for field in fields(record)}
    return pa.schema(annotated | types)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema.equals(schema):
        return table
    if not len(table):
        return schema.empty_table()
    stored = {name: table[name].combine_chunks() for name in table.column_names}
    return pa.table([_column(stored.get(field.name), field.type, len(table)) for field in schema], schema=schema)


def names_in(columns: Iterable[pa.Field]) -> set[str]:
    """Gives the names of these columns, and of the fields of those that are structs."""
    names = set()
    for field in columns:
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
        inner = dict(zip((field.name for field in stored.type), stored.flatten(), strict=True))
        arrays = [_column(inner.get(field.name), field.type, rows) for field in type_]
        return pa.StructArray.from_arrays(arrays, fields=list(type_))
    if pa.types.is_list(type_) and pa.types.is_list(stored.type) and stored.type != type_:
        # A cast would fill a field that the list's structs lack with nulls, and those count as damage.
        items = stored.flatten()
        offsets = pa.array([0, *accumulate(stored.value_lengths().fill_null(0).to_pylist())], pa.int32())
        filled = _column(items, type_.value_type, len(items))
        return pa.ListArray.from_arrays(offsets, filled, type_, mask=stored.is_null())
    return stored.cast(type_)


def _empty_value(type_: pa.DataType) -> Any:
    if pa.types.is_struct(type_):
        return {field.name: _empty_value(field.type) for field in type_}
    if pa.types.is_nested(type_):
        return []
    if pa.types.is_string(type_) or pa.types.is_binary(type_):
        return ""
    return False if pa.types.is_boolean(type_) else 0
