"""One row of `tested/`: what one run of a campaign has tested on one target."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from corpus.store.columns import schema_of

RAN, NEVER_RAN, UNSEEN = "ran", "never ran", "unseen"
_TEXT, _COUNT, _LINES = pa.string(), pa.int64(), pa.list_(pa.int32())
_LISTS = {
    "verdicts": {"mode": _TEXT, "verdict": _TEXT, "count": _COUNT},
    "ops": {"op": _TEXT, "dtype": _TEXT, "checked": _COUNT, "inconclusive": _COUNT},
    "unsupported": {"what": _TEXT, "count": _COUNT},
    "files": {"file": _TEXT, "ran": _LINES, "statements": _LINES},
    "changes": {"file": _TEXT, "line": _COUNT, "text": _TEXT, "state": _TEXT, "reason": _TEXT, "hunk": _TEXT},
    "history": {"seconds": pa.float64(), "graphs": _COUNT, "lines": _COUNT},
    "sweeps": {"plan": _TEXT, "digest": _TEXT, "done": _COUNT, "steps": _COUNT},
}
Rows = list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Tested:
    """docs/corpus.md describes each field."""

    campaign: str
    target: str
    framework: str
    version: str
    run: int
    modes: list[str]
    verdicts: Rows
    ops: Rows
    unsupported: Rows
    files: Rows
    changes: Rows
    history: Rows
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    checked: int = 0
    doubts: list[str] = field(default_factory=list)
    sweeps: Rows = field(default_factory=list)


SCHEMA = schema_of(Tested, **{name: pa.list_(pa.struct(fields)) for name, fields in _LISTS.items()})
