"""The whole loop for a block of graphs: generate, run, judge, confirm, shrink. No Ray, and no writing."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cluster.messages import Block, Event, Hit, Judged, Lane, Trouble, Unconfirmed
from cluster.settings import GRACE_SECONDS, Settings
from corpus.record import stages
from fuzzer.graph.calls import changes_shapes, with_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit import emit
from fuzzer.targets.framework import Mode, Unsupported
from fuzzer.targets.layout import spelled_for
from fuzzer.targets.runner import OutOfTime
from fuzzer.targets.session import Session
from fuzzer.targets.target import Installed, find_mode
from mutators.boundary import with_resized_call
from mutators.generate import graph_at
from oracles.examiner import Examiner, Result, Subject
from oracles.hunt import differs_at_all, hunt
from oracles.investigate import confirm
from oracles.known import Known, recognise
from oracles.selftest import self_test
from oracles.verdicts import ABORTED

# Against the clock, packs start small, so that a short campaign judges something, and double while they run.
FIRST_PACK = 16


class Worker:
    def __init__(self, settings: Settings, targets: Sequence[Installed], campaign: str) -> None:
        self._settings = settings
        self._campaign = campaign
        self._examiners = [Examiner(Session(target), settings.drift) for target in targets]
        self._pack_sizes: dict[tuple[str, str], int] = {}
        self._known: list[Known] = []
        self._ends_at = 0.0

    def prepare(self) -> None:
        """Starts every mode and tries it, so that a broken install is reported once and start-up is not timed."""
        for examiner in self._examiners:
            self_test(examiner)

    def close(self) -> None:
        for examiner in self._examiners:
            examiner.session.close()

    def work(self, block: Block, known: Sequence[Known], seconds_left: float) -> Iterator[Event]:
        self._known, self._ends_at = list(known), time.monotonic() + seconds_left
        try:
            graphs = [graph_at(self._settings.seed, index, self._settings.options) for index in block.indices]
            for lane in block.lanes:
                yield from self._run_lane(lane, graphs, block.rename)
        except OutOfTime:
            return
        except Exception:
            # One block is a small loss, and an overnight campaign is a large one.
            yield Trouble(f"in graphs {block.indices} of seed {self._settings.seed}:\n{traceback.format_exc()}")

    def _run_lane(self, lane: Lane, graphs: Sequence[Graph], rename: bool) -> Iterator[Event]:
        examiner = self._examiners[lane.target]
        examiner.session.deadline = self._ends_at
        modes = [find_mode(examiner.framework, name) for name in lane.modes]
        for baseline in examiner.session.target.modes:
            its_modes = [mode for mode in modes if examiner.framework.baseline_of(mode) is baseline]
            if its_modes:
                yield from self._run_modes(examiner, baseline, its_modes, graphs, rename)

    def _run_modes(
        self, examiner: Examiner, baseline: Mode, modes: Sequence[Mode], graphs: Sequence[Graph], rename: bool
    ) -> Iterator[Event]:
        modes = [mode for mode in modes if mode is not baseline]
        # Other sizes would only make a static mode compile twice.
        resize = any(mode.dynamic for mode in modes) and all(mode.dynamic or not mode.needs_compiler for mode in modes)
        subjects = [subject for graph in graphs if (subject := _valid_subject(examiner, baseline, graph, resize))]
        yield from self._report(examiner, examiner.packed(subjects, baseline))
        for mode in modes:
            for group in _sound_groups(subjects):
                for results in self._packs(examiner, group, mode):
                    results = examiner.with_other_names(results) if rename else results
                    yield from self._report(examiner, self._hunted(examiner, results))

    def _hunted(self, examiner: Examiner, results: list[Result]) -> list[Result]:
        def worst(result: Result) -> Result:
            is_promising = result.judgement.verdict == "ok" and differs_at_all(result)
            found = hunt(examiner, result.subject, result.mode) if is_promising else None
            if found is None:
                return result
            found.subject.origin = result.subject.origin
            return found

        return list(map(worst, results)) if self._settings.hunt_drift else results

    def _packs(self, examiner: Examiner, subjects: Sequence[Subject], mode: Mode) -> Iterator[list[Result]]:
        key, most = (examiner.session.target.label, mode.name), self._settings.pack or mode.pack
        while subjects:
            size = self._pack_sizes.get(key, most if self._settings.graphs else min(FIRST_PACK, most))
            examiner.session.deadline = self._ends_at
            results, subjects = examiner.packed(subjects[:size], mode), subjects[size:]
            # One error in a pack costs less than smaller packs would. Several mean that errors are common here.
            errors = sum(result.outcome.status != "ran" for result in results)
            self._pack_sizes[key] = max(size // 2, 1) if errors > 1 else size if errors else min(size * 2, most)
            yield results

    def _report(self, examiner: Examiner, results: Sequence[Result]) -> Iterator[Event]:
        yield _tally(examiner, results)
        examiner.session.deadline = self._ends_at + GRACE_SECONDS
        for result in results:
            if result.judgement.verdict == ABORTED:
                yield Trouble(f"{examiner.session.target.label}:{result.mode.name}: {result.judgement.detail}")
            elif result.judgement.is_reported:
                yield from self._investigate(examiner, result)

    def _investigate(self, examiner: Examiner, result: Result) -> Iterator[Event]:
        suspect = recognise(examiner, result, self._known)
        if isinstance(suspect, Known):
            yield Hit(suspect.bucket, result.mode.name)
        elif case := confirm(examiner, suspect):
            for finding in stages(examiner, case, self._campaign, follow_cause=True):
                yield finding
                if not self._settings.minimize:
                    break
            self._known.append(finding.known())
        else:
            yield Unconfirmed(examiner.session.target.label, result.mode.name)


def _valid_subject(examiner: Examiner, baseline: Mode, graph: Graph, resize: bool) -> Subject | None:
    """Leaves out the calls that break a precondition or may raise, as an integer division by zero may."""
    origin = graph.digest
    # A finding then names the op that is at fault, and not each op that is spelled out with it.
    with suppress(GraphError):
        graph = spelled_for(graph, baseline.api or examiner.framework, keep=("grad",), limited=True)
    if resize:
        with suppress(GraphError):
            resized = with_resized_call(graph)
            graph = resized if _can_write(examiner, baseline, resized) else graph
    reference = examiner.reference(graph)
    if not _can_write(examiner, baseline, graph):
        return examiner.subject(reference, baseline)  # unsupported, and so not worth an envelope
    calls = [call for at, call in enumerate(graph.calls) if not reference.as_written(at).context.may_raise]
    if not calls:
        return None
    subject = examiner.subject(reference if len(calls) == len(graph.calls) else with_calls(graph, calls), baseline)
    subject.origin = origin
    return subject


def _can_write(examiner: Examiner, baseline: Mode, graph: Graph) -> bool:
    try:
        emit(graph, examiner.framework, baseline, examiner.session.target.device)
    except Unsupported:
        return False
    return True


def _sound_groups(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """Those that may share a pack. One gradient or one change of sizes changes how a whole program is compiled."""
    groups: dict[tuple[bool, bool], list[Subject]] = {}
    for one in subjects:
        # What the baseline gets wrong would be the same finding again, and what raises would spoil its pack.
        if one.outcome.status == "ran" and not one.judgement.is_finding:
            groups.setdefault((bool(one.graph.gradients), changes_shapes(one.graph)), []).append(one)
    return list(groups.values())


def _tally(examiner: Examiner, results: Sequence[Result]) -> Judged:
    judged, label = Judged(), examiner.session.target.label
    for result in results:
        judgement = result.judgement
        judged.verdicts[label, result.mode.name, judgement.verdict] += 1
        if judgement.verdict == "unsupported":
            judged.unsupported[label, judgement.signature] += 1
        elif judgement.verdict != ABORTED and result.subject.origin:
            is_baseline = result.mode is result.subject.baseline
            (judged.baseline_graphs if is_baseline else judged.graphs).add(result.subject.origin)
    return judged
