"""One row of `kept/`: a graph that campaigns start from, since it reached something new or a user gave it."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from corpus.store.columns import schema_of
from corpus.store.finding import DRAWN
from mutators.search.seed_pool import MAX_SEEDS
from mutators.search.signal import Signal

USER_SEED = ""  # the framework of a graph from --from, which is for all of them
LATEST_BUILDS = 3  # of each framework, which keep their own seeds when the corpus is folded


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
    build: str = ""  # the one whose signal it has, as `build_name` gives it; empty in a row of format 2

    @property
    def signal(self) -> Signal:
        return Signal(set(self.features), set(self.activity), set(self.blocks))


SCHEMA = schema_of(Seed)


def build_name(version: str, target: str) -> str:
    """Gives a version, with the user's name for the build if it has one, as in `2.13.0@mine`."""
    return version + "".join(target.partition("@")[1:])


def new_seed(framework: str, graph: str, campaign: str, signal: Signal | None = None, build: str = "") -> Seed:
    signal = signal or Signal()
    identity = hashlib.sha256("\n".join([framework, campaign, graph, build]).encode()).hexdigest()
    features, activity, blocks = sorted(signal.features), sorted(signal.activity), sorted(signal.blocks)
    now = datetime.now(UTC)
    return Seed(f"k{identity[:12]}", framework, graph, campaign, features, activity, now, blocks, build=build)


def needless(stored: Iterable[Seed], finished_campaigns: Collection[str]) -> set[str]:
    """Gives the ids of the seeds that add nothing to the others."""
    by_framework: dict[str, list[Seed]] = defaultdict(list)
    for seed in sorted(stored, key=lambda seed: (seed.at, seed.id)):
        by_framework[seed.framework].append(seed)
    given = by_framework.pop(USER_SEED, [])
    # A graph that a user gave stays for good, but once is enough.
    needed = set({(seed.graph, seed.origin): seed.id for seed in given}.values())
    ids = {seed.id for seed in given if seed.campaign in finished_campaigns}
    for its in by_framework.values():
        ids.update(seed.id for seed in its)
        needed.update(seed.id for seed in _needed(its))
    return ids - needed


def _needed(stored: Sequence[Seed]) -> list[Seed]:
    """Gives those of one framework's seeds that add signal. `stored` has the oldest first."""
    by_build: dict[str, list[Seed]] = defaultdict(list)
    for seed in stored:
        by_build[seed.build].append(seed)
    own = {build: list(_adding_signal(its))[:MAX_SEEDS] for build, its in by_build.items()}
    newest_first = list(dict.fromkeys(seed.build for seed in reversed(stored)))
    # A few short campaigns on other builds must not cost the seeds that many nights have gathered on one.
    held = {*newest_first[:LATEST_BUILDS], max(newest_first, key=lambda build: len(own[build]))}
    needed = [seed for build in held for seed in own[build]]
    # The numbers of an earlier build's lines say nothing now, so its seeds stay only for their features and activity.
    seen = {text for seed in needed for text in (*seed.features, *seed.activity)}
    earlier = []
    for seed in (seed for build in newest_first if build not in held for seed in own[build]):
        if new := {*seed.features, *seed.activity} - seen:
            seen |= new
            earlier.append(seed)
    return needed + earlier[:MAX_SEEDS]


def _adding_signal(stored: Iterable[Seed]) -> Iterator[Seed]:
    seen = Signal()
    for seed in stored:
        if new := seed.signal - seen:
            seen.update(new)
            yield seed
