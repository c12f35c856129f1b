"""How a confirmed failure becomes a row of `findings/`."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from corpus.store.finding import Finding, Tensor
from corpus.triage.buckets import with_bucket
from fuzzer.graph.graph import Graph
from fuzzer.graph.stored import MOST_LISTED_IN_FINDING, with_stored_values
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import Array
from fuzzer.targets.emit.program import environment_of
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session
from fuzzer.version import VERSION
from oracles.examiner import Examiner
from oracles.investigate.confirm import ConfirmedFailure
from oracles.investigate.minimize import SHRINK_SECONDS
from oracles.investigate.pipeline import investigate
from oracles.investigate.records import Blame
from oracles.verdicts import REPORTED


def finding_of(failure: ConfirmedFailure, session: Session, campaign: str, earlier: Finding | None = None) -> Finding:
    """The confirmed stage of a failure, or the shrunk stage of `earlier`."""
    graph = failure.graph
    if graph.stored or (earlier and earlier.parsed.stored):
        graph = with_stored_values(graph, MOST_LISTED_IN_FINDING)
    result, target, text = failure.result, session.target, to_text(graph)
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
        evidence=judgement.evidence,
        log=result.outcome.log[-20_000:],
        hardware=hardware(target.device),
        system=session.system(),
        campaign=campaign,
        misfuse_version=VERSION,
        commit=session.commit(),
        failing_modes=" ".join(mode for mode, verdict in failure.verdicts.items() if verdict in REPORTED),
        ops=len(failure.graph.ops),
        threads=result.mode.threads,
        hits=failure.hits,
        reruns=failure.reruns,
        in_baseline=result.baseline_run.judgement.is_finding,
        minimal=failure.is_minimal,
        native=result.reference.is_native,
        planted=target.framework.planted,
        verdicts=dict(failure.verdicts),
        blame=_blame(failure),
        incidental=list(failure.incidental),
        flags=environment_of(target.framework, result.mode, target.device),
        inputs=_inputs(graph),
        found_at=datetime.now(UTC),
        **_values(failure),
    )
    return with_bucket(finding)


def _inputs(graph: Graph) -> list[Tensor]:
    """With the constants that the text holds only by reference."""
    calls = [{**graph.calls[0], **graph.stored}, *graph.calls[1:]]
    return [_tensor(name, at, data.array) for at, call in enumerate(calls) for name, data in call.items()]


def _blame(failure: ConfirmedFailure) -> Blame:
    """The script of a name-dependent finding looks for the other verdict, so even the confirmed stage needs it."""
    renamed = failure.result.renamed
    return replace(failure.blame, under_other_names=renamed.judgement.verdict) if renamed else failure.blame


def _values(failure: ConfirmedFailure) -> dict[str, Any]:
    """What the failing tensor held, and what it could have held."""
    result, place = failure.result, failure.result.judgement.place
    if place is None:
        return {}
    permitted = result.permitted
    expected = {} if permitted is None else {"lo": permitted.lo, "hi": permitted.hi}
    plain = result.reference.expected(place)
    if plain is not None:  # it cannot be worked out again without the framework
        expected["plain"] = plain
        expected |= {"flags": permitted.flags} if permitted else {}
    actual = {"mode": result.outcome.calls[place.call][place.position]}
    baseline_run = result.baseline_run
    compared = baseline_run.on_cpu if baseline_run.on_cpu and result.mode is baseline_run.mode else baseline_run.outcome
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


def stages(
    examiner: Examiner,
    failure: ConfirmedFailure,
    campaign: str,
    seconds: float = SHRINK_SECONDS,
    *,
    follow_cause: bool = False,
) -> Iterator[Finding]:
    """Yields the confirmed row before any shrinking, so that an interruption loses nothing, and then the shrunk row."""
    confirmed = finding_of(failure, examiner.session, campaign)
    yield confirmed
    if shrunk := investigate(examiner, failure, seconds, follow_cause=follow_cause):
        yield finding_of(shrunk, examiner.session, campaign, confirmed)
