"""How a confirmed failure becomes a row of `findings/`."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from corpus.store.finding import DRAWN, USERS, Finding, inputs_of, tensor_of
from corpus.store.private_text import without_private_text, without_variables
from corpus.triage.keys import with_bucket
from fuzzer.graph.stored import MOST_LISTED_IN_FINDING, with_stored_values
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.emit.program import environment_of
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from fuzzer.version import VERSION
from mutators.generate.drawn_values import has_telling_values, without_telling_values
from oracles.examiner import Examiner
from oracles.investigate.confirm import ConfirmedFailure, is_same_failure, rerun_in_fresh_runner, verdicts_of
from oracles.investigate.minimize import SHRINK_SECONDS
from oracles.investigate.pipeline import investigate
from oracles.investigate.records import Blame
from oracles.verdicts import REPORTED

_DRAWS = 3


def finding_of(
    failure: ConfirmedFailure, session: Session, campaign: str, earlier: Finding | None = None, origin: str = DRAWN
) -> Finding:
    """Gives the confirmed stage of a failure, or the shrunk stage of `earlier`. `origin` says whose values it has."""
    graph = failure.graph
    if graph.stored or (earlier and earlier.parsed.stored):
        graph = with_stored_values(graph, MOST_LISTED_IN_FINDING)
    result, target, text = failure.result, session.target, to_text(graph)
    judgement, version = result.judgement, session.version()
    identity = "\n".join([target.name, version, target.device, result.mode.name, text])
    original = earlier.original_graph if earlier else text
    if (earlier.origin if earlier else origin) == USERS:
        original = to_text(without_telling_values(earlier.parsed if earlier else graph))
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
        original_graph=original,
        origin=origin,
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
        threads=result.mode.execution.threads,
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
        inputs=inputs_of(graph),
        found_at=datetime.now(UTC),
        **_values(failure),
    )
    own_modes = [mode for mode in target.custom if mode.framework == target.name]
    variables = dict(pair for mode in own_modes if mode.name == result.mode.name for pair in mode.environment)
    return with_bucket(without_private_text(without_variables(finding, variables)))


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
        "expected": [tensor_of(name, place.call, array) for name, array in expected.items()],
        "actual": [tensor_of(name, place.call, array) for name, array in actual.items()],
    }


def stages(
    examiner: Examiner,
    failure: ConfirmedFailure,
    campaign: str,
    seconds: float = SHRINK_SECONDS,
    *,
    is_for_campaign: bool = False,
    origin: str = DRAWN,
) -> Iterator[Finding]:
    """Yields the confirmed row before any shrinking, so that an interruption loses nothing, and then the shrunk row."""
    failure, origin = _on_drawn_values(examiner, failure, origin)
    confirmed = finding_of(failure, examiner.session, campaign, origin=origin)
    yield confirmed
    if shrunk := shrunk_stage(examiner, failure, confirmed, seconds, is_for_campaign=is_for_campaign):
        yield shrunk


def shrunk_stage(
    examiner: Examiner,
    failure: ConfirmedFailure,
    confirmed: Finding,
    seconds: float,
    *,
    is_for_campaign: bool,
    mends: tuple[str, ...] = (),
) -> Finding | None:
    """Shrinks and blames the failure of a confirmed finding. Gives None if there was no time to make it smaller."""
    shrunk = investigate(examiner, failure, seconds, is_for_campaign=is_for_campaign, mends=mends)
    if shrunk is None:
        return None
    # Drawn values may do for the small graph, even if they did not for the large one.
    drawn, origin = _on_drawn_values(examiner, shrunk, confirmed.origin)
    if drawn is not shrunk:
        drawn = investigate(examiner, drawn, seconds, is_for_campaign=is_for_campaign) or drawn
    return finding_of(drawn, examiner.session, confirmed.campaign, confirmed, origin)


def _on_drawn_values(examiner: Examiner, failure: ConfirmedFailure, origin: str) -> tuple[ConfirmedFailure, str]:
    """Tries to get the same failure without the user's own values. Gives a failure, and whose values that has."""
    if origin != USERS or not has_telling_values(failure.graph):
        return failure, DRAWN
    with suppress(OutOfTime):
        for attempt in range(_DRAWS):
            result = rerun_in_fresh_runner(examiner, without_telling_values(failure.graph, attempt), failure.result)
            if is_same_failure(result, failure.result):
                return ConfirmedFailure(result, 1, 1, verdicts=verdicts_of(result)), DRAWN
            examiner.check_interruption()
    return failure, USERS
