"""From a suspicious result to a confirmed, minimal one."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import pack
from fuzzer.targets.framework import Mode
from fuzzer.targets.runner import OutOfTime
from fuzzer.targets.session import Session
from mutators.editing import with_plain_names
from mutators.shrink.details import scaled, stand_ins, without_infinities
from mutators.shrink.structure import last_ops, prefixes
from oracles.blame import Blame
from oracles.examiner import Examiner, Result, Subject
from oracles.names import OTHER_HASH_SEED
from oracles.patterns import MAX_STEPS
from oracles.shrinker import shrink
from oracles.verdicts import FAILED_TO_RUN

SHRINK_SECONDS = 60
# Candidates for one compile of a dear mode. More would mostly be made obsolete by the first that fails.
SHRINK_PACK = 10
# Kept back from a deadline, to check the smallest graph alone.
_CHECK_SECONDS = 5
_CONFIRM_TRIES = 3
# Reruns of a minimal graph in fresh runners: the few if it shows in each, and else the many.
_FEW_RERUNS, _MANY_RERUNS = 3, 10
_SPREADING = ("wrong-shape", "wrong-dtype", "clobbered-input")


@dataclass
class Case:
    """A failure that showed again in a fresh runner."""

    result: Result
    hits: int
    reruns: int
    is_minimal: bool = False  # no shrink pass finds a simpler graph
    verdicts: dict[str, str] = field(default_factory=dict)  # by mode
    incidental: Sequence[str] = ()  # the ops that others of their family can stand in for
    blame: Blame = field(default_factory=Blame)

    @property
    def graph(self) -> Graph:
        return self.result.subject.graph


def is_same_failure(a: Result, b: Result) -> bool:
    """The same verdict and error, and the baseline is as right or as wrong."""
    return _identity(a) == _identity(b)


def _identity(result: Result) -> tuple[str, str, bool]:
    return result.judgement.verdict, result.judgement.signature, result.subject.judgement.is_finding


def confirm(examiner: Examiner, suspect: Result) -> Case | None:
    """Reruns it alone. If it shows only in company, the case is its whole pack."""
    graphs = [suspect.subject.graph]
    if suspect.company:
        graphs.append(pack([subject.graph for subject in suspect.company]))
    for graph in graphs:
        for attempt in range(1 if suspect.company else _CONFIRM_TRIES):
            result = _in_fresh_runner(examiner, graph, suspect)
            if is_same_failure(result, suspect) and not examiner.is_inherited(result):
                return Case(result, 1, attempt + 1, verdicts=_verdicts_so_far(result))
    return None


def count_hits(examiner: Examiner, case: Case) -> None:
    """Adds to the case's reruns, as far as time allows. Each of a hang would take the whole time limit."""
    with suppress(OutOfTime):
        while case.result.judgement.verdict != "hang" and case.reruns < (
            _FEW_RERUNS if case.hits == case.reruns else _MANY_RERUNS
        ):
            case.hits += is_same_failure(_in_fresh_runner(examiner, case.graph, case.result), case.result)
            case.reruns += 1


def _in_fresh_runner(examiner: Examiner, graph: Graph, like: Result) -> Result:
    rename = like.renamed is not None
    examiner.session.refresh(like.mode, OTHER_HASH_SEED * rename)
    return examiner.examine(graph, like.mode, rename=rename)


def _verdicts_so_far(result: Result) -> dict[str, str]:
    return {result.subject.baseline.name: result.subject.judgement.verdict, result.mode.name: result.judgement.verdict}


def minimize(examiner: Examiner, case: Case, seconds: float = SHRINK_SECONDS) -> Case:
    """The simplest graph found in that time which fails in the same way, alone and in a fresh runner."""
    steps: list[Graph] = []
    finished = False
    with suppress(OutOfTime), _time_limit(examiner.session, seconds):
        target = _in_cheapest_mode(examiner, case.result)
        batch = SHRINK_PACK if target.mode.needs_compiler and target.outcome.status not in FAILED_TO_RUN else 1
        steps.extend(shrink(case.graph, lambda graphs: _failing(examiner, graphs, target), batch))
        finished = True
    with suppress(OutOfTime):
        for graph in _last_first(steps):
            result = _in_fresh_runner(examiner, graph, target)
            if is_same_failure(result, target):
                is_minimal = finished and graph not in steps[:-1]
                return Case(result, 1, 1, is_minimal, _verdicts_so_far(result))
    return Case(case.result, case.hits, case.reruns, finished and not steps, case.verdicts)


def _last_first(steps: Sequence[Graph]) -> list[Graph]:
    """Names are tidied only now, since the failure may depend on them."""
    return [with_plain_names(steps[-1]), *reversed(steps)] if steps else []


@contextmanager
def _time_limit(session: Session, seconds: float) -> Iterator[None]:
    outer = session.deadline
    session.deadline = min(time.monotonic() + seconds, outer - _CHECK_SECONDS if outer else float("inf"))
    try:
        yield
    finally:
        session.deadline = outer


def _in_cheapest_mode(examiner: Examiner, result: Result) -> Result:
    """The least optimised mode that fails names the stage at fault, and makes trials cheap."""
    modes = [mode for mode in examiner.session.target.modes if mode.api is result.mode.api]
    for mode in modes[1 : modes.index(result.mode)]:
        other = examiner.alone(result.subject, mode, rename=result.renamed is not None)
        if is_same_failure(other, result) and not examiner.is_inherited(other):
            return other
    return result


def _failing(examiner: Examiner, graphs: Sequence[Graph], target: Result) -> list[Graph]:
    candidates = (examiner.subject(graph, target.mode) for graph in graphs)
    subjects = [subject for subject in candidates if _may_fail_like(subject, target)]
    results = _cheaply(examiner, subjects, target.mode)
    results = examiner.with_other_names(results) if target.renamed else results
    failing = [result for result in results if result.subject.graph in graphs and is_same_failure(result, target)]
    return [result.subject.graph for result in failing if not examiner.is_inherited(result)]


def _cheaply(examiner: Examiner, subjects: Sequence[Subject], mode: Mode) -> list[Result]:
    """Candidates that differ only in their inputs' values share one compiled function. The rest share a pack."""
    programs = Counter(subject.graph.program for subject in subjects)
    program, count = next(iter(programs.most_common(1)), ("", 0))
    if count < 3:
        return examiner.packed(subjects, mode)
    results = [examiner.alone(one, mode, keep=True) for one in subjects if one.graph.program == program]
    return results + examiner.packed([one for one in subjects if one.graph.program != program], mode)


def _may_fail_like(subject: Subject, target: Result) -> bool:
    if target.subject.judgement.is_finding:
        return subject.judgement.is_finding
    return subject.outcome.status == "ran" and not subject.judgement.is_finding and not subject.reference.excuse


def root_cause(examiner: Examiner, case: Case) -> Case | None:
    """A graver fault that this one only follows from, if there is one.

    A value of the wrong type, or an overwritten input, makes later ops fail in many ways. A wrong value makes a wrong
    gradient. And an op that fails on an infinity often fails on a large number too.
    """
    verdict = case.result.judgement.verdict
    if verdict in ("wrong-shape", "clobbered-input", "hang", "name-dependent") or len(case.graph.ops) > MAX_STEPS:
        return None
    trials: list[tuple[Graph, Sequence[str]]] = [(graph, _SPREADING) for graph in list(prefixes(case.graph))[:-1]]
    if any(node.is_write for node in case.graph.ops):  # which can hide that an input is overwritten
        trials += [(graph, _SPREADING) for graph in last_ops(case.graph, 1)]
    if verdict == "wrong-gradient":
        trials = [(graph, (*_SPREADING, "wrong-value")) for graph, _ in trials]
    if verdict == "nonfinite" and (finite := without_infinities(case.graph)).digest != case.graph.digest:
        trials.append((finite, ("wrong-value",)))
    for graph, verdicts in trials:
        result = examiner.examine(graph, case.result.mode)
        if result.judgement.verdict in verdicts:
            return confirm(examiner, result)
    return None


def sharpened(examiner: Examiner, case: Case) -> Case:
    """The same graph on smaller or larger values, if a slight error is far plainer there. Nobody argues with 100%."""
    if case.result.judgement.verdict != "wrong-value" or not 0 < (error := _relative_error(case.result)) < 0.01:
        return case
    subjects = [examiner.subject(scaled(case.graph, 10.0**power), case.result.mode) for power in (-2, -4, -6, 2, 4)]
    results = [one for one in examiner.packed(subjects, case.result.mode) if is_same_failure(one, case.result)]
    plainest = max(results, key=_relative_error, default=case.result)
    if _relative_error(plainest) > 10 * error and (plainer := confirm(examiner, plainest)):
        return replace(plainer, is_minimal=case.is_minimal)
    return case


def _relative_error(result: Result) -> float:
    place = result.judgement.place
    assert place is not None
    permitted = result.subject.reference.rewritten(place.call).spans[place.position]
    assert permitted is not None
    lo, hi = float(permitted.lo[place.index]), float(permitted.hi[place.index])
    actual = float(result.outcome.calls[place.call][place.position][place.index])
    return max(lo - actual, actual - hi) / max(abs(lo), abs(hi), sys.float_info.min) if permitted.is_float else 1


def survey(examiner: Examiner, case: Case) -> None:
    """Fills in what the other modes make of the graph, and which ops are incidental, as far as time allows."""
    modes = examiner.session.target.modes
    with suppress(OutOfTime):
        for mode in modes:
            if mode.name not in case.verdicts:
                result = examiner.alone(case.result.subject, mode, rename=case.result.renamed is not None)
                case.verdicts[mode.name] = result.judgement.verdict
        case.incidental = _incidental(examiner, case)
    case.verdicts = {mode.name: case.verdicts[mode.name] for mode in modes if mode.name in case.verdicts}


def _incidental(examiner: Examiner, case: Case) -> list[str]:
    if len(case.graph.ops) > MAX_STEPS or case.result.judgement.signature or not case.is_minimal:
        return []
    variants = {node.name: stand_ins(case.graph, node) for node in case.graph.ops}
    failing = _failing(examiner, [graph for graphs in variants.values() for graph in graphs], case.result)
    return [name for name, graphs in variants.items() if 2 * sum(graph in failing for graph in graphs) > len(graphs)]
