"""The corpus on disk: append-only Parquet tables, each file written whole or not at all."""

import os
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.finding import FORMAT_VERSION, SCHEMA, STAGES, Finding
from fuzzer.errors import InputError
from oracles.blame import Blame

DEFAULT_CORPUS = Path("misfuse-corpus")
HITS_SCHEMA = pa.schema(
    [
        ("bucket", pa.string()),
        ("mode", pa.string()),
        ("count", pa.int64()),
        ("campaign", pa.string()),
        ("at", pa.timestamp("us", "UTC")),
    ]
)
_VERSION_KEY = b"misfuse_format_version"
_MAY_BE_NULL = ("call", "position")


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: dict[Path, str] = {}  # files that could not be read, and why

    @staticmethod
    def for_reading(path: Path) -> "Corpus":
        if not os.path.isdir(path / "findings"):
            raise InputError(f"{path} is no corpus; `misfuse run` makes one, and --corpus names another")
        return Corpus(path)

    @staticmethod
    def for_writing(path: Path) -> "Corpus":
        """Fails now, and not when the first finding would be lost."""
        corpus = Corpus(path)
        corpus.findings()  # refuses a newer format before anything is added to it
        # A file without rows lets a corpus without findings open as a dataset, with its columns.
        corpus._write("findings", "schema", SCHEMA, [])
        corpus._write("hits", "schema", HITS_SCHEMA, [])
        return corpus

    def add(self, finding: Finding) -> None:
        """Adding a stage of a finding again changes nothing."""
        name = f"{finding.id}-{finding.stage}"
        if not (self.path / "findings" / f"{name}.parquet").exists():
            self._write("findings", name, SCHEMA, [asdict(finding)])

    def add_hits(self, counts: Mapping[tuple[str, str], int], campaign: str) -> None:
        """`counts` is by bucket and mode."""
        common = {"campaign": campaign, "at": datetime.now(UTC)}
        rows = [{"bucket": bucket, "mode": mode, "count": count, **common} for (bucket, mode), count in counts.items()]
        if rows:
            self._write("hits", uuid.uuid4().hex, HITS_SCHEMA, rows)

    def findings(self) -> list[Finding]:
        """Every stage of every finding, the oldest first."""
        found = [Finding(**{**row, "blame": _blame(row["blame"])}) for row in self._rows("findings", SCHEMA)]
        return sorted(found, key=lambda one: (one.found_at, one.stage != STAGES[0]))

    def hits(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for row in self._rows("hits", HITS_SCHEMA):
            counts[row["bucket"]] += row["count"]
        return counts

    def _rows(self, table: str, schema: pa.Schema) -> Iterator[dict[str, Any]]:
        """One damaged file must not close the rest."""
        try:
            paths = sorted((self.path / table).glob("[!._]*.parquet"))
        except OSError as error:
            raise InputError(f"cannot read the corpus {self.path}: {error.strerror}") from None
        for path in paths:
            try:
                yield from _read(path, schema)
            except (pa.ArrowException, OSError, KeyError, ValueError) as error:
                self.damaged[path] = str(error).partition("\n")[0]

    def _write(self, table: str, name: str, schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> None:
        folder = self.path / table
        # Readers of a dataset pass over names that start with a dot.
        unfinished = folder / f".{uuid.uuid4().hex}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                versioned = schema.with_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
                pq.write_table(pa.Table.from_pylist(list(rows), versioned), file, compression="zstd")
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(folder / f"{name}.parquet")
        except OSError as error:
            if os.path.exists(unfinished):
                unfinished.unlink()
            reason = error.strerror or error
            raise InputError(f"cannot write to the corpus {self.path}: {reason}; name another with --corpus") from None


def _blame(row: Mapping[str, Any]) -> Blame:
    given = {name: value for name, value in row.items() if value is not None}
    return Blame(**{**given, "other_frameworks": dict(given.get("other_frameworks", ()))})


def _read(path: Path, schema: pa.Schema) -> list[dict[str, Any]]:
    with path.open("rb") as file:
        table = pq.ParquetFile(file).read(use_threads=False)
    version = int((table.schema.metadata or {}).get(_VERSION_KEY, FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has corpus format {version}, and this misfuse reads up to {FORMAT_VERSION}; upgrade it"
        )
    table = table.select(schema.names).cast(schema)
    for name in schema.names:
        if table[name].null_count and name not in _MAY_BE_NULL:
            raise ValueError(f"the column {name} has no value")
    maps = [one.name for one in schema if pa.types.is_map(one.type)]
    return [{**row, **{name: dict(row[name]) for name in maps}} for row in table.to_pylist()]
