"""One row of `workers/`: how one worker of a campaign's run is doing, with the end of its log."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from corpus.store.columns import TIME, schema_of


@dataclass(frozen=True, kw_only=True)
class WorkerStatus:
    """docs/reference/corpus.md describes each field."""

    campaign: str
    run: int
    slot: int
    worker: int
    node: str
    gpu: str
    state: str
    task: str
    heartbeat: datetime | None
    restarts: int
    runs: int
    last_error: str
    log: list[dict[str, Any]]
    at: datetime


_LOG_ENTRY = pa.struct({"at": TIME, "worker": pa.int64(), "text": pa.string(), "count": pa.int64()})
SCHEMA = schema_of(WorkerStatus, heartbeat=TIME, log=pa.list_(_LOG_ENTRY))
