"""One row of `kept/`: a graph that campaigns start from, since it reached something new or a user gave it."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "framework", "graph", "campaign"), pa.string()),
        **dict.fromkeys(("features", "activity"), pa.list_(pa.string())),
        "at": pa.timestamp("us", "UTC"),
    }
)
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


def new_seed(framework: str, graph: str, campaign: str, features: list[str], activity: list[str]) -> Seed:
    identity = hashlib.sha256("\n".join([framework, campaign, graph]).encode()).hexdigest()
    return Seed(f"k{identity[:12]}", framework, graph, campaign, features, activity, datetime.now(UTC))
