"""Runs entries on a target, and compares each verdict with the recorded one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from corpus.replay.models import FirstFault, model_results
from corpus.replay.plan import Entry, Record
from corpus.store.finding import Finding
from corpus.store.passing import Passing
from fuzzer.graph.graph import Graph
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, find_mode
from oracles.drift import DriftRule
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.verdicts import FINDINGS, NOT_WRONG, REPORTED, Judgement

# An entry as a whole has the first of these that any of its modes has.
CHANGES = ("failing-anew", "still-failing", "fixed", "still-passing", "not-run")
_FLAKY_TRIES = 20
_FOREIGN = Judgement("unsupported", "native: the graph has another framework's own calls", "native")


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    target: Installed
    version: str
    mode: str
    judgement: Judgement
    recorded: str  # the verdict that this mode had, if there is one
    change: str  # one of CHANGES, or empty if there is nothing to compare with
    resolution: float | None  # None if no values came back
    first_fault: FirstFault | None = None  # for a model that fails


def replay_entries(
    target: Installed,
    entries: Sequence[Entry],
    drift: DriftRule,
    notify: Callable[[str], None],
    *,
    rename: bool = False,
) -> Iterator[Replayed]:
    with Session(target) as session:
        session.check_device()
        examiner, version = Examiner(session, drift), session.version()
        records = [entry.record for entry in entries if entry.record and entry.record.framework == target.name]
        for difference in dict.fromkeys(text for one in records for text in _differences(one, target, version)):
            notify(f"note: {difference}")
        for entry in entries:
            if entry.model:
                for one in model_results(examiner, entry.model, notify, gradients=entry.with_gradients):
                    yield Replayed(
                        entry, target, version, one.mode.name, one.judgement, "", "", one.resolution, one.first_fault
                    )
                continue
            if entry.graph is None:
                yield from (
                    Replayed(entry, target, version, mode.name, _FOREIGN, "", "", None) for mode in target.modes
                )
                continue
            recorded = _recorded(entry.record, target)
            for result in _results(examiner, entry.graph, entry.record, rename):
                before = recorded.get(result.mode.name, "")
                is_back = entry.is_marked_fixed and before in FINDINGS and result.judgement.is_finding
                change = _change(examiner, "ok" if is_back else before, result)
                yield Replayed(
                    entry, target, version, result.mode.name, result.judgement, before, change, _resolution(result)
                )


def _resolution(result: JudgedRun) -> float | None:
    return result.reference.resolution if result.outcome.status == "ran" else None


def _differences(record: Record, target: Installed, version: str) -> Iterator[str]:
    if record.framework_version != version:
        yield f"recorded on {target.name} {record.framework_version}, and replayed on {version}"
    if (record.device, record.hardware) != (target.device, here := hardware(target.device)):
        yield f"recorded on {record.device} ({record.hardware}), and replayed on {target.device} ({here})"
    if not target.mode_names and all(mode.name != record.mode for mode in target.modes):
        yield f"{target.name}:{record.mode} cannot run on this machine, so what was recorded in it is not checked"


def _recorded(record: Record | None, target: Installed) -> dict[str, str]:
    if record is None or record.framework != target.name:
        return {}
    if isinstance(record, Passing):
        return {record.mode: "ok"}
    # In the other modes, a flaky bug may have passed or failed by chance.
    return {record.mode: record.verdict} if record.is_flaky else {**record.verdicts, record.mode: record.verdict}


def _results(examiner: Examiner, graph: Graph, record: Record | None, rename: bool) -> Iterator[JudgedRun]:
    target = examiner.session.target
    own_mode = record.mode if record and record.framework == target.name else None
    if isinstance(record, Passing) and own_mode:
        yield from (examiner.examine(graph, mode, rename=rename) for mode in target.modes if mode.name == own_mode)
        return
    rename |= isinstance(record, Finding) and record.verdict == "name-dependent"
    for result in examiner.in_every_mode(graph, rename=rename):
        is_own = isinstance(record, Finding) and record.is_flaky and result.mode.name == own_mode
        yield tried_again(examiner, record) if is_own and isinstance(record, Finding) else result


def tried_again(examiner: Examiner, finding: Finding) -> JudgedRun:
    """In its own mode. One pass says little of a flaky bug, so that is run until it fails, in fresh processes."""
    mode, rename = find_mode(examiner.framework, finding.mode), finding.verdict == "name-dependent"
    result = examiner.examine(finding.parsed, mode, rename=rename)
    for _ in range(_FLAKY_TRIES if finding.is_flaky else 0):
        if result.judgement.verdict not in NOT_WRONG:
            break
        examiner.session.refresh(mode)
        result = examiner.examine(finding.parsed, mode, rename=rename)
    return result


def _change(examiner: Examiner, before: str, result: JudgedRun) -> str:
    now = result.judgement.verdict
    if before not in (*NOT_WRONG, *REPORTED):
        return ""
    if now not in (*NOT_WRONG, *REPORTED):
        return "not-run"
    if before in FINDINGS:
        return "still-failing" if now in FINDINGS else "fixed"
    if now in FINDINGS:
        # What an earlier graph left behind in the process must not close a gate.
        return "failing-anew" if confirm(examiner, result) else "not-run"
    if before in NOT_WRONG:
        return "still-passing"
    return "still-failing" if now == "drift" else "fixed"
