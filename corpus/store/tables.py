"""A table of the corpus: a folder of Parquet files to which rows are added, and which can be joined into fewer.

Rows have a key. One that is in two files, as after a join that was cut short, counts once. A table may gain
columns: see columns.py.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.store.failures import Refused, Unreachable, failure_to, retried
from corpus.store.files import Files
from corpus.store.reading import BYTES_IN_BATCH, DAMAGE, Reader
from fuzzer.errors import MachineError

# A file without rows lets a table without any open as a dataset, with its columns.
_EMPTY = "schema"
# Opening a file costs about a millisecond. So many single files make a part, and so many parts one of the next level.
_FILES_IN_PART, _PARTS_IN_PART = 64, 16
_TOP_LEVEL = 3
_ROWS_IN_GROUP = 20_000
_MERGE_PASSES = 5
Row = Mapping[str, Any]
Change = Callable[[pa.Table], pa.Table]


class Table(Reader):
    def __init__(
        self, files: Files, location: str, name: str, schema: pa.Schema, key: Sequence[str], damaged: dict[str, str]
    ) -> None:
        super().__init__(files, location, name, schema, key, damaged)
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
        except (*DAMAGE, FileNotFoundError):
            return True  # it is about to be replaced, and nothing else says whether the other files are old

    def has(self, stem: str) -> bool:
        return retried(lambda: self._files.exists(f"{self._name}/{stem}.parquet"), f"read the corpus {self._location}")

    def write(self, stem: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._write(stem, lambda: [pa.Table.from_pylist(list(rows), self._schema)])

    def add(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.write(uuid.uuid4().hex, rows)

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

    def count_files(self) -> int:
        return len(self._names())

    def compact(self, change: Change | None = None, spare: Callable[[pa.Table], bool] | None = None) -> None:
        """Joins all files into one, and passes their rows through `change`.

        A file that is no part stays as it is if `spare` says so of its rows, since its writer may still replace it.
        """
        self._files.remove_unfinished(self._name)
        names = [name for name in self._names() if not name.endswith(f"/{_EMPTY}.parquet")]
        if len(names) > (0 if change else 1):
            self._join(names, _TOP_LEVEL, change, spare)

    def take_from(self, other: "Table", convert: Callable[[Row], Row] | None = None) -> int:
        """Copies the valid rows that this table lacks, each through `convert`, and gives their number."""

        def unseen() -> Iterator[pa.Table]:
            for table in other._unseen(other._names(), seen, []):
                yield pa.Table.from_pylist(list(map(convert, table.to_pylist())), self._schema) if convert else table

        # Every column is read, since a row that is damaged here must be copied again.
        seen = {key for table in self._unseen(self._names(), set(), []) for key in self._keys(table)}
        had, wanted = len(seen), set(self._keys(other.read(self._key)))
        # The source's files may be joined or folded while they are copied, and a further pass then finds their rows.
        for _ in range(_MERGE_PASSES):
            if not seen >= wanted:
                self._write(f"part1-{uuid.uuid4().hex}", unseen)
            if not (seen >= wanted or other._damaged):
                wanted = set(self._keys(other.read(self._key)))
            if seen >= wanted or other._damaged:
                return len(seen) - had
        raise Unreachable(f"{len(wanted - seen):,} rows of {other._location}/{other._name} vanished during the merge")

    def _keys(self, table: pa.Table) -> Iterator[tuple[Any, ...]]:
        return zip(*(table[name].to_pylist() for name in self._key), strict=True)

    def _join(
        self,
        names: Sequence[str],
        level: int,
        change: Change | None = None,
        spare: Callable[[pa.Table], bool] | None = None,
    ) -> None:
        """Deletes a file only once its rows are in a whole new one, and so never a damaged file."""
        copied: list[str] = []
        names = [name for name in names if not name.endswith(f"/{_EMPTY}.parquet")]

        def rows() -> Iterator[pa.Table]:
            for table in self._unseen(names, set(), copied, spare):
                yield change(table) if change else table

        self._write(f"part{level}-{uuid.uuid4().hex}", rows)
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

    def _unseen(
        self,
        names: Sequence[str],
        seen: set[tuple[Any, ...]],
        copied: list[str],
        spare: Callable[[pa.Table], bool] | None = None,
    ) -> Iterator[pa.Table]:
        for name in names:
            with suppress(FileNotFoundError):
                for table in self._groups_of(name):
                    if spare and not _level(name) and spare(table):
                        break
                    is_new = []
                    for key in self._keys(table):
                        is_new.append(key not in seen)
                        seen.add(key)
                    yield table.filter(pa.array(is_new, pa.bool_()))
                else:
                    copied += [] if name in self._damaged else [name]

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
    rows = size = 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= _ROWS_IN_GROUP or size >= BYTES_IN_BATCH:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.concat_tables(waiting)
