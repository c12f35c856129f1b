"""What a stored value may be. Every row is checked here as it is read, because a corpus may be a stranger's.

A column with a pattern holds a word that cannot be code, markup or a path, so the rest of misfuse may use it as it is.
Any other text column is free text, and whoever writes it into an output must quote it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.store.marks import STATUSES, UNDO
from fuzzer.graph.types import Array
from oracles.verdicts import BOUND, REPORTED, STATISTICAL

STAGES = ("confirmed", "shrunk")


def _one_of(words: Iterable[str]) -> str:
    return "|".join(words)


_ID = "[0-9a-z]{1,64}"
# Plug-ins and users name their own frameworks and modes, so those have a pattern and no list.
_NAME = r"[\w.+=-]*"
_WORDS = "[a-z -]*"
_VERSION = r"[\w.,+!~() -]*"
_TENSORS = ("inputs", "expected", "actual")
# By column. A name means the same in every table, and a nested column is named by its path.
PATTERNS = {
    **dict.fromkeys(("id", "bucket"), _ID),
    **dict.fromkeys(("format_1_bucket", "duplicate_of", "seal", "cause", "blame.known_bug"), f"({_ID})?"),
    "blame.ruled_out": _ID,
    "alias": f"({_ID})?",
    "likeness": "[0-9a-f ]*",
    "job": _NAME,
    "stage": _one_of(STAGES),
    "verdict": _one_of(REPORTED),
    "evidence": _one_of([BOUND, STATISTICAL, ""]),
    "origin": "drawn|user|withheld|",
    "device": "cpu|cuda",
    "status": _one_of([*STATUSES, UNDO, ""]),
    # What follows the @ is the user's name for a build, which is free text.
    "target": rf"[\w.-]+(=={_VERSION}|@[^:]*)?",
    "failing_modes": f"{_NAME}( {_NAME})*",
    **dict.fromkeys(("framework", "mode", "modes", "campaign", "incidental", "verdicts.key", "verdicts.mode"), _NAME),
    **dict.fromkeys(("framework_version", "version", "misfuse_version"), _VERSION),
    **dict.fromkeys(("good", "bad", "last", "first", "skipped", "assumed", "steps.version"), _VERSION),
    **dict.fromkeys(("over", "change", "steps.state", "steps.verdict"), _WORDS),
    "steps.failure": "[0-9a-f]*",
    **dict.fromkeys(("verdicts.value", "blame.other_frameworks.value"), _WORDS),
    **dict.fromkeys(("blame.under_other_names", "blame.on_cpu"), _WORDS),
    **dict.fromkeys(("caveats", "state", "changes.state", "verdicts.verdict"), _WORDS),
    **dict.fromkeys((f"{tensor}.name" for tensor in _TENSORS), _NAME),
    **dict.fromkeys((f"{column}.dtype" for column in (*_TENSORS, "ops")), "[a-z0-9_]*"),
}
_MAY_BE_NULL = ("call", "position", "heartbeat", "blame.survives_exposure", "blame.nodes.error", "blame.nodes.bound")
_LATEST_MICROSECOND = 253_402_214_400 * 10**6  # the last day that a datetime can hold


class BadRow(NamedTuple):
    name: str  # the value of its first column, which is an id in most tables
    problem: str


def validated(table: pa.Table) -> tuple[pa.Table, list[BadRow]]:
    """Splits a table into its valid rows and the others. Raises ArrowInvalid if some text is not UTF-8."""
    table.validate(full=True)
    problems: dict[int, str] = {}
    for name in table.column_names:
        for rows, problem in _problems(table[name].combine_chunks(), name):
            problems.update(dict.fromkeys(rows.tolist(), problem))
    if not problems:
        return table, []
    is_valid = np.ones(len(table), bool)
    is_valid[list(problems)] = False
    return table.filter(is_valid), [BadRow(str(table[0][row].as_py()), problem) for row, problem in problems.items()]


def _problems(values: pa.Array, path: str) -> Iterator[tuple[Array, str]]:
    """Yields the positions of the values that share a problem, and that problem. It checks a whole column at once."""
    if values.null_count and path not in _MAY_BE_NULL:
        yield np.flatnonzero(values.is_null()), f"its {path} is missing"
    if pa.types.is_map(values.type):
        values = values.cast(pa.list_(pa.struct({"key": values.type.key_type, "value": values.type.item_type})))
    if pa.types.is_list(values.type):
        for positions, problem in _problems(values.flatten(), path):
            yield pc.list_parent_indices(values).to_numpy()[positions], problem
    elif pa.types.is_struct(values.type):
        for field, inner in zip(values.type, values.flatten(), strict=True):
            yield from _problems(inner, f"{path}.{field.name}")
    elif (is_valid := _is_valid(values, path)) is not None and is_valid.false_count:
        yield np.flatnonzero(pc.invert(is_valid.fill_null(True))), f"its {path} is not valid"


def _is_valid(values: pa.Array, path: str) -> pa.BooleanArray | None:
    """Gives None if there is nothing to object to."""
    if pa.types.is_timestamp(values.type):
        ticks = values.cast(pa.int64())
        return pc.and_(pc.greater_equal(ticks, 0), pc.less(ticks, _LATEST_MICROSECOND))
    if not (pa.types.is_string(values.type) and path in PATTERNS):
        return None
    if path == "id":  # there is one for each row, and Arrow matches many values several times as fast as Python
        return pc.match_substring_regex(values, f"^{_ID}$")
    # Other columns have few distinct values, so those are tried first.
    pattern = re.compile(PATTERNS[path])
    if all(word is None or pattern.fullmatch(word) for word in values.unique().to_pylist()):
        return None
    return pa.array([word is None or bool(pattern.fullmatch(word)) for word in values.to_pylist()])
