"""Reads the files of one table. A damaged file or row is named and left out, and never closes the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpus.store.columns import conformed, names_in
from corpus.store.failures import retried
from corpus.store.files import Files
from corpus.store.validation import validated
from fuzzer.errors import InputError

FORMAT_VERSION = 3
VERSION_KEY = b"misfuse_format_version"
DAMAGE = (pa.ArrowException, KeyError, ValueError)
# Validating a small file costs more than decoding it, so the rows of many are validated together.
_FILES_IN_BATCH = 128
BYTES_IN_BATCH = 16 * 2**20
# A search for a few wide rows holds only this many in memory at a time.
_ROWS_IN_SEARCH = 1024
_MOST_ROWS_REMEMBERED = 64
T = TypeVar("T")


class Reader:
    def __init__(
        self, files: Files, location: str, name: str, schema: pa.Schema, key: Sequence[str], damaged: dict[str, str]
    ) -> None:
        self._files, self._location, self._name, self._key, self._damaged = files, location, name, list(key), damaged
        self._schema = schema.with_metadata({VERSION_KEY: str(FORMAT_VERSION)})
        self._known_names = names_in(schema)
        self._known_schema = pa.schema([])  # that of the last file which had only known names
        self._ids_in: dict[str, set[str]] = {}  # by small file, so that a later search need not open it
        self.refused: dict[str, str] = {}  # the rows that were not valid, by their first column, with the reason

    def scan(self, columns: Sequence[str] | None = None, ids: Iterable[str] | None = None) -> Iterator[pa.Table]:
        """Yields the rows in batches. `ids` are the wanted values of the key's first column. Rows may repeat."""
        wanted = None if ids is None else set(ids)
        schema = self._schema.empty_table().select(columns or self._schema.names).schema
        tried: set[str] = set()
        batch: dict[str, pa.Table] = {}
        size, is_complete = 0, False
        while not is_complete:
            names, is_complete = self._names(), True
            self._ids_in = {name: self._ids_in[name] for name in names if name in self._ids_in}
            for name in names:
                if name in tried or (wanted is not None and wanted.isdisjoint(self._ids_in.get(name, wanted))):
                    continue
                try:
                    table = self._unless_damaged(name, partial(self._stored, name=name, schema=schema, ids=wanted))
                except FileNotFoundError:
                    is_complete = False  # another process has just joined it into a part, which the next listing has
                    continue
                tried.add(name)
                if table is not None:
                    batch[name], size = table, size + table.get_total_buffer_size()
                if len(batch) >= _FILES_IN_BATCH or size >= BYTES_IN_BATCH:
                    yield from self._valid_batches(batch, schema)
                    batch, size = {}, 0
        yield from self._valid_batches(batch, schema)

    def read(self, columns: Sequence[str] | None = None, ids: Iterable[str] | None = None) -> pa.Table:
        """Gives all that `scan` yields."""
        empty = self._schema.empty_table().select(columns or self._schema.names)
        return pa.concat_tables([empty, *self.scan(columns, ids)])

    def _names(self) -> list[str]:
        return retried(lambda: self._files.names(self._name), f"read the corpus {self._location}")

    def _groups_of(self, name: str) -> Iterator[pa.Table]:
        """Yields a file's valid rows, a row group at a time. Raises FileNotFoundError if the file is gone."""
        group, groups = 0, 1
        while group < groups:
            if (found := self._unless_damaged(name, partial(self._stored_group, name=name, group=group))) is None:
                return
            groups, group = found[1], group + 1
            yield from self._valid_rows(name, found[0], self._schema)

    def _unless_damaged(self, name: str, decode: Callable[[pq.ParquetFile], T]) -> T | None:
        """Gives None if the file is damaged. Raises FileNotFoundError if it is gone."""
        try:
            return self._decoded(name, decode)
        except (*DAMAGE, FileNotFoundError) as error:
            if isinstance(error, FileNotFoundError) and name not in self._names():
                raise
            self._damaged[name] = str(error).partition("\n")[0]
            return None

    def _decoded(self, name: str, decode: Callable[[pq.ParquetFile], T]) -> T:
        """Raises one of DAMAGE if the file's bytes are wrong, and Unreachable or Refused if they cannot be had.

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
                # Fetching ahead hands each read to another thread, which only pays over a network.
                fetches_ahead = not self._files.is_local
                return decode(pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=fetches_ahead))
        except OSError:
            return retried(from_memory, f"read {name} in the corpus {self._location}")

    def _stored(self, file: pq.ParquetFile, name: str, schema: pa.Schema, ids: set[str] | None) -> pa.Table:
        columns, id_column = self._columns_in(file, name, schema), self._key[0]
        if ids is not None:
            return _with_ids(file, columns, id_column, ids)
        table = file.read(columns, use_threads=False)
        if id_column in columns and len(table) <= _MOST_ROWS_REMEMBERED:
            self._ids_in[name] = set(table[id_column].to_pylist())
        return table

    def _stored_group(self, file: pq.ParquetFile, name: str, group: int) -> tuple[pa.Table, int]:
        """Gives the rows of one group, and the file's number of groups."""
        columns, groups = self._columns_in(file, name, self._schema), file.num_row_groups
        return file.read_row_groups([group] if group < groups else [], columns, use_threads=False), groups

    def _columns_in(self, file: pq.ParquetFile, name: str, schema: pa.Schema) -> list[str]:
        """Gives the wanted columns that a file has. Raises ValueError if it lacks one that it must have."""
        version = (file.metadata.metadata or {}).get(VERSION_KEY)
        if version is not None and int(version) > FORMAT_VERSION:
            raise InputError(
                f"{self._location}/{name} has corpus format {int(version)}, and this misfuse reads up to"
                f" {FORMAT_VERSION}; upgrade it"
            )
        stored = file.schema_arrow
        names = stored.names
        # Only a file that misfuse wrote can be older than a column. And no table ever lacked its key.
        required = schema.names if version is None else self._key
        if missing := [column for column in required if column not in names]:
            raise ValueError(f"it has no column {missing[0]}")
        # No checksum covers the names, and one that has changed would read as a column that the file is too old for.
        if version is not None and not stored.equals(self._known_schema):
            if unknown := names_in(stored) - self._known_names:
                raise ValueError(f"it has an unknown column, {min(unknown)!r}")
            self._known_schema = stored
        return [column for column in schema.names if column in names]

    def _valid_batches(self, tables: Mapping[str, pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
        """Validates files of one age together. If anything is wrong there, it looks at each, to name the right one."""
        names = sorted(tables, key=lambda name: tables[name].num_columns)
        for _, group in groupby(names, key=lambda name: tables[name].num_columns):
            alike = list(group)
            try:
                valid, bad_rows = validated(conformed(pa.concat_tables(tables[name] for name in alike), schema))
            except DAMAGE:
                valid, bad_rows = None, []
            if valid is not None and not bad_rows:
                yield valid
                continue
            for name in alike:
                yield from self._valid_rows(name, tables[name], schema)

    def _valid_rows(self, name: str, table: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
        try:
            valid, bad_rows = validated(conformed(table, schema))
        except DAMAGE as error:
            self._damaged[name] = str(error).partition("\n")[0]
            return
        for row in bad_rows:
            self.refused[row.name] = f"{row.problem}, in {name}"
        if bad_rows:
            others = f" and {len(bad_rows) - 1:,} more" if len(bad_rows) > 1 else ""
            first = bad_rows[0]
            self._damaged[name] = f"its row {first.name[:40]!r} ({first.problem}){others}; its other rows are read"
        yield valid


def _with_ids(file: pq.ParquetFile, columns: list[str], id_column: str, ids: set[str]) -> pa.Table:
    tables = [file.schema_arrow.empty_table().select(columns)]
    # A word from the command line need not be UTF-8, and then no row has it.
    wanted = pa.array([one.encode(errors="replace").decode() for one in ids], pa.string())
    for group in range(file.num_row_groups):
        stored_ids = file.read_row_group(group, [id_column], use_threads=False)[id_column]
        is_wanted = pc.is_in(stored_ids, wanted).combine_chunks()
        if not is_wanted.true_count:
            continue
        for batch in file.iter_batches(_ROWS_IN_SEARCH, [group], columns, use_threads=False):
            tables.append(pa.Table.from_batches([batch.filter(is_wanted[: len(batch)])]))
            is_wanted = is_wanted[len(batch) :]
            if not is_wanted.true_count:
                break
    return pa.concat_tables(tables)
