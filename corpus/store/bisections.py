"""One row of `bisections/`: how far a search for the release or commit that changed a result has got.

Every column holds ids, versions or fixed words. A build command, a path or a commit's message has no place here.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from corpus.store.columns import schema_of

RELEASES, COMMITS = "releases", "commits"
# A search that is still RUNNING may have been cut short, and then goes on from its steps.
RUNNING, ANSWERED, UNANSWERED = "running", "answered", "unanswered"


@dataclass(frozen=True)
class Step:
    """What came of one release or commit."""

    version: str  # a release, or a commit's hash
    state: str  # good, bad or skipped
    verdict: str  # the graph's, or why it did not run, such as "does not build"
    failure: str = ""  # a digest that is the same for the same failure


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """A search adds a row after each step, and one at its end. docs/reference/corpus.md describes each field."""

    id: str
    bucket: str  # or the id of a passing graph
    framework: str
    over: str
    good: str
    bad: str
    state: str = RUNNING
    steps: tuple[Step, ...] = ()
    change: str = ""
    last: str = ""
    first: str = ""
    skipped: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @staticmethod
    def of_row(row: dict[str, Any]) -> "Bisection":
        steps = tuple(Step(**step) for step in row["steps"])
        return Bisection(**{**row, "steps": steps, "skipped": tuple(row["skipped"]), "assumed": tuple(row["assumed"])})

    @property
    def good_has_it_too(self) -> bool:
        """Whether there is no answer because the end that was said to be good has the bug."""
        return any((step.version, step.state) == (self.good, "bad") for step in self.steps)


_WORDS = pa.list_(pa.string())
SCHEMA = schema_of(Bisection, steps=pa.list_(pa.struct(schema_of(Step))), skipped=_WORDS, assumed=_WORDS)
