"""How a confirmed case becomes a row of `findings/`."""

import hashlib
import importlib.metadata
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from corpus.buckets import filed
from corpus.finding import Finding, Tensor
from fuzzer.graph.printer import to_text
from fuzzer.graph.types import Array
from fuzzer.targets.emit import environment_of
from fuzzer.targets.machine import hardware
from fuzzer.targets.session import Session
from oracles.blame import Blame
from oracles.investigate import Case
from oracles.verdicts import REPORTED


def finding_of(case: Case, session: Session, campaign: str, earlier: Finding | None = None) -> Finding:
    """The confirmed stage of a case, or the shrunk stage of `earlier`."""
    result, target, text = case.result, session.target, to_text(case.graph)
    judgement, version = result.judgement, session.version()
    identity = "\n".join([target.name, version, target.device, result.mode.name, text])
    finding = Finding(
        id=earlier.id if earlier else "f" + hashlib.sha256(identity.encode()).hexdigest()[:10],
        stage="shrunk" if earlier else "confirmed",
        bucket="",
        verdict=judgement.verdict,
        title="",
        framework=target.name,
        framework_version=version,
        target=target.label,
        mode=result.mode.name,
        device=target.device,
        graph=text,
        original_graph=earlier.original_graph if earlier else text,
        detail=judgement.detail[:4000],
        signature=judgement.signature,
        log=result.outcome.log[-20_000:],
        hardware=hardware(target.device),
        system=session.system(),
        campaign=campaign,
        misfuse_version=importlib.metadata.version("misfuse"),
        commit=session.commit(),
        failing_modes=" ".join(mode for mode, verdict in case.verdicts.items() if verdict in REPORTED),
        ops=len(case.graph.ops),
        threads=result.mode.threads,
        hits=case.hits,
        reruns=case.reruns,
        in_baseline=result.subject.judgement.is_finding,
        minimal=case.is_minimal,
        planted=target.framework.planted,
        verdicts=dict(case.verdicts),
        blame=_blame(case),
        incidental=list(case.incidental),
        flags=environment_of(target.framework, result.mode, target.device),
        inputs=[
            _tensor(name, at, data.array) for at, call in enumerate(case.graph.calls) for name, data in call.items()
        ],
        found_at=datetime.now(UTC),
        **_values(case),
    )
    return filed(finding)


def _blame(case: Case) -> Blame:
    """The script of a name-dependent finding looks for the other verdict, so even the confirmed stage needs it."""
    renamed = case.result.renamed
    return replace(case.blame, under_other_names=renamed.judgement.verdict) if renamed else case.blame


def _values(case: Case) -> dict[str, Any]:
    """What the failing tensor held, and what it could have held."""
    result, place = case.result, case.result.judgement.place
    if place is None:
        return {}
    permitted = result.subject.reference.rewritten(place.call).spans[place.position]
    expected = {} if permitted is None else {"lo": permitted.lo, "hi": permitted.hi}
    actual = {"mode": result.outcome.calls[place.call][place.position]}
    subject = result.subject
    compared = subject.on_cpu if subject.on_cpu and result.mode is subject.baseline else subject.outcome
    if compared.calls:
        actual["baseline"] = compared.calls[place.call][place.position]
    return {
        "call": place.call,
        "position": place.position,
        "index": list(place.index),
        "expected": [_tensor(name, place.call, array) for name, array in expected.items()],
        "actual": [_tensor(name, place.call, array) for name, array in actual.items()],
    }


def _tensor(name: str, call: int, array: Array) -> Tensor:
    return {
        "name": name,
        "call": call,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "bytes": array.tobytes(),
    }
