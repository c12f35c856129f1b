"""One row of `nights/`: a night of `misfuse nightly` has begun, or has ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from corpus.store.columns import schema_of


@dataclass(frozen=True, kw_only=True)
class Night:
    """A night adds one row at its start and one at its end. docs/reference/corpus.md describes each field."""

    campaign: str
    has_ended: bool = False
    frameworks: str  # their names, sorted and joined by spaces
    request: str  # a digest of its settings, by which the same command finds it again
    seed: str  # as text, since a seed may have any size
    since: datetime  # where its digest starts
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


SCHEMA = schema_of(Night)


def unfinished(nights: Sequence[Night]) -> list[Night]:
    """Gives the nights that have not ended, and that no later night on their frameworks has taken over."""
    latest = {night.frameworks: night for night in sorted(nights, key=lambda night: (night.at, night.has_ended))}
    return [night for night in latest.values() if not night.has_ended]
