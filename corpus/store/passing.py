"""One row of `passing/`: a graph that was right in one mode."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from corpus.store.columns import schema_of
from fuzzer.errors import InputError
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session
from oracles.examiner import JudgedRun

# For each target and mode, in one run of a campaign. Replaying one may cost a compile.
MAX_IN_MODE = 20
# A fold keeps, for each mode and device, so many of the newest graphs of so many of the latest builds.
KEPT_IN_MODE, LATEST_BUILDS = 2 * MAX_IN_MODE, 4
COLUMNS_TO_PRUNE_BY = ("id", "framework", "device", "mode", "target", "framework_version", "at")
_SHORTEST_PREFIX = 4


@dataclass(frozen=True, kw_only=True)
class Passing:
    id: str
    framework: str
    framework_version: str
    target: str
    mode: str
    device: str
    hardware: str
    graph: str
    campaign: str
    at: datetime


SCHEMA = schema_of(Passing)


def find_passing(read: Callable[[], Iterable[Passing]], given: str) -> Passing | None:
    """Finds a passing graph by its id or the start of that. Gives None, and reads nothing, for another kind of id."""
    given = given.strip().lower()
    if not given.startswith("p"):
        return None
    matches = [one for one in read() if len(given) >= _SHORTEST_PREFIX and one.id.startswith(given)]
    if not matches:
        raise InputError(f"no passing graph has the id {given!r}; `misfuse replay --all` prints the ids")
    if len(matches) > 1:
        raise InputError(f"{given!r} is the start of several ids: {', '.join(one.id for one in matches[:10])}")
    return matches[0]


def passing_of(result: JudgedRun, session: Session, campaign: str) -> Passing:
    target, version, text = session.target, session.version(), to_text(result.baseline_run.graph)
    identity = "\n".join([target.name, version, target.device, result.mode.name, text])
    return Passing(
        id="p" + hashlib.sha256(identity.encode()).hexdigest()[:10],
        framework=target.name,
        framework_version=version,
        target=target.label,
        mode=result.mode.name,
        device=target.device,
        hardware=hardware(target.device),
        graph=text,
        campaign=campaign,
        at=datetime.now(UTC),
    )


def needless(rows: Iterable[Mapping[str, Any]]) -> set[str]:
    """Gives the ids of the graphs that a fold leaves out."""
    counts: dict[tuple[str, ...], Counter[tuple[str, str]]] = defaultdict(Counter)  # by mode, and then by build
    newest = {row["id"]: row for row in sorted(rows, key=lambda row: row["at"])}
    ids = set()
    for row in sorted(newest.values(), key=lambda row: (row["at"], row["id"]), reverse=True):
        builds, build = counts[row["framework"], row["device"], row["mode"]], (row["target"], row["framework_version"])
        if builds[build] < KEPT_IN_MODE and (build in builds or len(builds) < LATEST_BUILDS):
            builds[build] += 1
        else:
            ids.add(row["id"])
    return ids
