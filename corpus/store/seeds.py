"""One row of `kept/`: a graph that campaigns start from, since it reached something new or a user gave it."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

from corpus.store.columns import schema_of
from corpus.store.finding import DRAWN
from mutators.search.signal import Signal

USER_SEED = ""  # the framework of a graph from --from, which is for all of them


@dataclass(frozen=True)
class Seed:
    id: str
    framework: str
    graph: str
    campaign: str
    features: list[str]  # those that it was the first to have
    activity: list[str]  # and what it was the first to make the compiler do
    at: datetime
    blocks: list[str]  # and the blocks of the compiler's code that it was the first to run
    origin: str = DRAWN  # empty in a row of format 2, whose graph may hold a model's own values

    @property
    def signal(self) -> Signal:
        return Signal(set(self.features), set(self.activity), set(self.blocks))


SCHEMA = schema_of(Seed)


def new_seed(framework: str, graph: str, campaign: str, signal: Signal | None = None) -> Seed:
    signal = signal or Signal()
    identity = hashlib.sha256("\n".join([framework, campaign, graph]).encode()).hexdigest()
    features, activity, blocks = sorted(signal.features), sorted(signal.activity), sorted(signal.blocks)
    return Seed(f"k{identity[:12]}", framework, graph, campaign, features, activity, datetime.now(UTC), blocks)
