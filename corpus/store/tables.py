"""A table of the corpus: a folder of Parquet files that only grows, and whose files can be joined into fewer.

Rows have a key. One that is in two files, as after a join that was cut short, counts once. A table may gain
columns: see columns.py.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.store.columns import conformed, names_in
from corpus.store.failures import Refused, Unreachable, failure_to, retried
from corpus.store.files import Files
from corpus.store.validation import validated
from fuzzer.errors import InputError, MachineError

FORMAT_VERSION = 3
_VERSION_KEY = b"misfuse_format_version"
# A file without rows lets a table without any open as a dataset, with its columns.
_EMPTY = "schema"
# Opening a file costs about a millisecond. So many single files make a part, and so many parts one of the next level.
_FILES_IN_PART, _PARTS_IN_PART = 64, 16
_TOP_LEVEL = 3
_ROWS_IN_GROUP = 20_000
_MERGE_PASSES = 5
_DAMAGE = (pa.ArrowException, KeyError, ValueError)
Row = Mapping[str, Any]
T = TypeVar("T")


class Table:
    def __init__(
        self, files: Files, location: str, name: str, schema: pa.Schema, key: Sequence[str], damaged: dict[str, str]
    ) -> None:
        self._files, self._location, self._name, self._key, self._damaged = files, location, name, list(key), damaged
        self._schema = schema.with_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
        self._known_names = names_in(schema)
        self.refused: dict[str, str] = {}  # the rows that were not valid, by their first column, with the reason
        self.undeleted: dict[str, str] = {}  # the files that were joined and could not be deleted, with the cause

    def check_folder(self) -> None:
        self._files.check_is_no_link(self._name)

    def create(self) -> None:
        """Also rewrites the files of an earlier release that lack a column, so that other readers find one schema."""
        if self.has(_EMPTY) and self._lacks_columns(f"{self._name}/{_EMPTY}.parquet"):
            self._join(self._names(), _TOP_LEVEL)
        self.write(_EMPTY, [])
        self._files.remove_unfinished(self._name)

    def _lacks_columns(self, name: str) -> bool:
        try:
            return self._decoded(name, lambda file: not file.schema_arrow.equals(self._schema))
        except (*_DAMAGE, FileNotFoundError):
            return True  # it is about to be replaced, and nothing else says whether the other files are old

    def has(self, stem: str) -> bool:
        return retried(lambda: self._files.exists(f"{self._name}/{stem}.parquet"), f"read the corpus {self._location}")

    def write(self, stem: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._write(stem, lambda: [pa.Table.from_pylist(list(rows), self._schema)])

    def add(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.write(uuid.uuid4().hex, rows)

    def read(self, columns: Sequence[str] | None = None, ids: Iterable[str] | None = None) -> pa.Table:
        """Rows may repeat. One damaged file must not close the rest."""
        wanted = None if ids is None else set(ids)
        empty = self._schema.empty_table().select(columns or self._schema.names)
        while True:
            try:
                tables = [self._read(name, empty.schema, wanted) for name in self._names()]
                return pa.concat_tables([empty, *(table for table in tables if table is not None)])
            except FileNotFoundError:
                continue  # another process has just joined it into a part

    def rows(self, ids: Iterable[str] | None = None) -> list[dict[str, Any]]:
        maps = [one.name for one in self._schema if pa.types.is_map(one.type)]
        unique = {tuple(row[name] for name in self._key): row for row in self.read(ids=ids).to_pylist()}
        return [{**row, **{name: dict(row[name]) for name in maps}} for row in unique.values()]

    def tidy(self) -> None:
        """Joins what has piled up. Each row is rewritten at most three times, however large the table grows."""
        self._delete(list(self.undeleted), is_patient=False)
        for level in range(_TOP_LEVEL):
            left_alone = self._damaged.keys() | self.undeleted.keys()
            names = [name for name in self._names() if _level(name) == level and name not in left_alone]
            if len(names) >= (_PARTS_IN_PART if level else _FILES_IN_PART):
                self._join(names, level + 1)

    def compact(self) -> tuple[int, int]:
        """Joins all files into one. Gives their number before and after."""
        self._files.remove_unfinished(self._name)
        before = self._names()
        if len(before) > 2:
            self._join(before, _TOP_LEVEL)
        return len(before), len(self._names())

    def take_from(self, other: "Table", convert: Callable[[Row], Row] | None = None) -> int:
        """Copies the valid rows that this table lacks, each through `convert`, and gives their number."""

        def unseen() -> Iterator[pa.Table]:
            for table in other._unseen(other._names(), seen, []):
                yield pa.Table.from_pylist(list(map(convert, table.to_pylist())), self._schema) if convert else table

        # Every column is read, since a row that is damaged here must be copied again.
        seen = {key for table in self._unseen(self._names(), set(), []) for key in self._keys(table)}
        had, wanted = len(seen), set(self._keys(other.read(self._key)))
        # A campaign may join the source's files while they are copied, and a further pass then finds their rows.
        for _ in range(_MERGE_PASSES):
            if not seen >= wanted:
                self._write(f"part1-{uuid.uuid4().hex}", unseen)
            if seen >= wanted or other._damaged:
                return len(seen) - had
        raise Unreachable(f"{len(wanted - seen):,} rows of {other._location}/{other._name} vanished during the merge")

    def _names(self) -> list[str]:
        return retried(lambda: self._files.names(self._name), f"read the corpus {self._location}")

    def _keys(self, table: pa.Table) -> Iterator[tuple[Any, ...]]:
        return zip(*(table[name].to_pylist() for name in self._key), strict=True)

    def _join(self, names: Sequence[str], level: int) -> None:
        """Deletes a file only once its rows are in a whole new one, and so never a damaged file."""
        copied: list[str] = []
        names = [name for name in names if not name.endswith(f"/{_EMPTY}.parquet")]
        self._write(f"part{level}-{uuid.uuid4().hex}", lambda: self._unseen(names, set(), copied))
        self._delete(copied, is_patient=True)

    def _delete(self, names: Sequence[str], *, is_patient: bool) -> None:
        """Stops at the first file that cannot be deleted, and leaves it and the rest to the next `tidy`."""
        for done, name in enumerate(names):
            what = f"delete {name} from the corpus {self._location}"
            try:
                if is_patient:
                    retried(partial(self._files.delete, name), what)
                else:
                    self._files.delete(name)
            except (OSError, MachineError, Refused) as error:
                self.undeleted = dict.fromkeys(names[done:], str(error)) | self.undeleted
                return
            self.undeleted.pop(name, None)

    def _unseen(self, names: Sequence[str], seen: set[tuple[Any, ...]], copied: list[str]) -> Iterator[pa.Table]:
        for name in names:
            try:
                table = self._read(name, self._schema, None)
            except FileNotFoundError:
                continue
            if table is not None:
                is_new = []
                for key in self._keys(table):
                    is_new.append(key not in seen)
                    seen.add(key)
                yield table.filter(pa.array(is_new, pa.bool_()))
                copied += [] if name in self._damaged else [name]

    def _read(self, name: str, schema: pa.Schema, ids: set[str] | None) -> pa.Table | None:
        """Gives None if the file is damaged. Raises FileNotFoundError if it is gone."""
        try:
            return self._decoded(name, lambda file: self._rows_of(file, name, schema, ids))
        except (*_DAMAGE, FileNotFoundError) as error:
            if isinstance(error, FileNotFoundError) and name not in self._names():
                raise
            self._damaged[name] = str(error).partition("\n")[0]
            return None

    def _decoded(self, name: str, decode: Callable[[pq.ParquetFile], T]) -> T:
        """Raises one of _DAMAGE if the file's bytes are wrong, and Unreachable or Refused if they cannot be had.

        Arrow raises OSError for both. So after one, the bytes are fetched first, and only then decoded.
        """

        def from_memory() -> T:
            with self._files.open(name) as file:
                content = file.read_buffer()
            try:
                return decode(pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True))
            except OSError as error:
                if type(error) is not OSError or error.errno:
                    raise
                raise ValueError(str(error)) from None

        try:
            with self._files.open(name) as file:
                return decode(pq.ParquetFile(file, page_checksum_verification=True))
        except OSError:
            return retried(from_memory, f"read {name} in the corpus {self._location}")

    def _rows_of(self, file: pq.ParquetFile, name: str, schema: pa.Schema, ids: set[str] | None) -> pa.Table:
        version = (file.metadata.metadata or {}).get(_VERSION_KEY)
        if version is not None and int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self._location}/{name} has corpus format {int(version)}, and this misfuse reads up to"
                f" {FORMAT_VERSION}; upgrade it"
            )
        stored = file.schema_arrow.names
        # Only a file that misfuse wrote can be older than a column. And no table ever lacked its key.
        required = schema.names if version is None else self._key
        if missing := [column for column in required if column not in stored]:
            raise ValueError(f"it has no column {missing[0]}")
        # No checksum covers the names, and one that has changed would read as a column that the file is too old for.
        if version is not None and (unknown := names_in(file.schema_arrow) - self._known_names):
            raise ValueError(f"it has an unknown column, {min(unknown)!r}")
        columns = [column for column in schema.names if column in stored]
        table = conformed(
            file.read(columns, use_threads=False) if ids is None else _with_ids(file, columns, ids), schema
        )
        valid, bad_rows = validated(table)
        for row in bad_rows:
            self.refused[row.name] = f"{row.problem}, in {name}"
        if bad_rows:
            others = f" and {len(bad_rows) - 1:,} more" if len(bad_rows) > 1 else ""
            first = bad_rows[0]
            self._damaged[name] = f"its row {first.name[:40]!r} ({first.problem}){others}; its other rows are read"
        return valid

    def _write(self, stem: str, tables: Callable[[], Iterable[pa.Table]]) -> None:
        def fill(file: BinaryIO) -> None:
            with pq.ParquetWriter(
                file, self._schema, compression="zstd", write_statistics=False, write_page_checksum=True
            ) as writer:
                for group in _in_groups(tables()):
                    writer.write_table(group, _ROWS_IN_GROUP)

        try:
            self._files.write(f"{self._name}/{stem}.parquet", fill)
        except OSError as error:
            raise failure_to(f"write to the corpus {self._location}", error) from None


def _level(name: str) -> int:
    stem = name.rpartition("/")[2]
    return int(stem[4]) if stem.startswith(("part1-", "part2-", "part3-")) else 0


def _in_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
        waiting.append(table)
        rows += len(table)
        if rows >= _ROWS_IN_GROUP:
            yield pa.concat_tables(waiting)
            waiting, rows = [], 0
    if rows:
        yield pa.concat_tables(waiting)


def _with_ids(file: pq.ParquetFile, columns: list[str], ids: set[str]) -> pa.Table:
    tables = [file.schema_arrow.empty_table().select(columns)]
    for group in range(file.num_row_groups):
        is_wanted = [id_ in ids for id_ in file.read_row_group(group, ["id"], use_threads=False)["id"].to_pylist()]
        if any(is_wanted):
            tables.append(file.read_row_group(group, columns, use_threads=False).filter(pa.array(is_wanted)))
    return pa.concat_tables(tables)
