"""One row of `passing/`: a graph that was right in one mode."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

from corpus.store.columns import schema_of
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session
from oracles.examiner import JudgedRun

# For each target and mode, in one run of a campaign. Replaying one may cost a compile.
MAX_IN_MODE = 20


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
