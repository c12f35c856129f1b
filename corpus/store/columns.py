"""Checks the rows of a file, and brings an older one's to today's schema, with empty values for what it lacks."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_MAY_BE_NULL = ("call", "position")
_LATEST_MICROSECOND = 253_402_214_400 * 10**6  # the last day that a datetime can hold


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


def split_by_time(table: pa.Table) -> tuple[pa.Table, list[object]]:
    """The rows whose time is a possible one, and the first column of the others."""
    for name in (field.name for field in table.schema if pa.types.is_timestamp(field.type)):
        ticks = table[name].cast(pa.int64())
        is_sound = pc.and_(pc.greater_equal(ticks, 0), pc.less(ticks, _LATEST_MICROSECOND))
        if pc.all(is_sound).as_py() is False:
            return table.filter(is_sound), table.filter(pc.invert(is_sound))[0].to_pylist()
    return table, []


def lacks_a_value(value: object, name: str = "") -> bool:
    """Whether there is a null anywhere inside a row, where none can stand."""
    if isinstance(value, dict):
        return any(lacks_a_value(inner, key) for key, inner in value.items())
    if isinstance(value, list | tuple):
        # A list of numbers or texts can be long, and holds nothing further.
        is_flat = bool(value) and isinstance(value, list) and not isinstance(value[0], dict | list | tuple)
        return None in value if is_flat else any(map(lacks_a_value, value))
    return value is None and name not in (*_MAY_BE_NULL, "survives_exposure", "error", "bound")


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
