"""The whole loop for a block of graphs: generate, run, judge, confirm, shrink. No Ray, and no writing."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cluster.breeder import Breeder
from cluster.equipment import check, equip
from cluster.messages import Block, Event, Judged, Lane, Ready, Task, Trouble
from cluster.sampling import Sampler
from cluster.settings import GRACE_SECONDS, Settings
from cluster.waste import Waste
from corpus.finding import Finding
from corpus.record import shrunk_stage, stages
from fuzzer.errors import DeviceError
from fuzzer.graph.calls import changes_shapes, with_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.parser import parse
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit import emit
from fuzzer.targets.framework import Mode, Unsupported
from fuzzer.targets.layout import spelled_for
from fuzzer.targets.runner import OutOfTime
from fuzzer.targets.scratch import remove_abandoned
from fuzzer.targets.target import find_mode
from mutators.boundary import with_resized_call
from oracles.examiner import Examiner, Result, Subject
from oracles.hunt import differs_at_all, hunt
from oracles.investigate import confirm
from oracles.known import Known, recognise, steered
from oracles.verdicts import ABORTED

# Against the clock, packs start small, so that a short campaign judges something, and double while they run.
FIRST_PACK = 16
# Counts are gathered for this long, so that a thousand workers send few messages.
SEND_EVERY_SECONDS = 2
# One graph in this many keeps the patterns of known issues. They are still counted, and their neighbours still found.
UNSTEERED_EVERY = 5

Numbered = tuple[int | None, Graph]


class Worker:
    def __init__(self, settings: Settings, campaign: str, gpu_share: float = 0) -> None:
        self._settings, self._campaign, self._gpu_share = settings, campaign, gpu_share
        self._examiners: dict[int, Examiner] = {}
        self._pack_sizes: dict[tuple[str, str], int] = {}
        self._known: list[Known] = []
        self._own_known: list[Known] = []
        self._sampler = Sampler(campaign)
        self._breeder = Breeder(settings)
        self._waste: dict[tuple[str, str], Waste] = {}  # these two by target and mode
        self._seconds_each: dict[tuple[str, str], float] = {}
        self._judged = Judged()  # not sent yet
        self._ends_at = self._sent_at = 0.0

    def prepare(self) -> Iterator[Event]:
        """Starts every mode and tries it, so that a broken install is reported once and start-up is not timed."""
        remove_abandoned()
        yield from equip(self._settings, self._gpu_share, self._examiners)
        modes = {at: tuple(mode.name for mode in one.session.target.modes) for at, one in self._examiners.items()}
        yield Ready("cuda" if self._gpu_share else "cpu", tuple(Lane(*lane) for lane in modes.items()))

    def close(self) -> None:
        for examiner in list(self._examiners.values()):
            examiner.session.close()
            if examiner.against:
                examiner.against.session.close()

    def learn(self, known: Sequence[Known]) -> None:
        """May be called from another thread, in the middle of a task."""
        self._known.extend(known)

    def work(self, task: Task, seconds_left: float) -> Iterator[Event]:
        self._ends_at, self._own_known = time.monotonic() + seconds_left, []
        try:
            yield from self._run_block(task) if isinstance(task, Block) else self._finish(task)
        except OutOfTime:
            pass
        except DeviceError:
            raise
        except Exception:
            # One block is a small loss, and an overnight campaign is a large one.
            where = f"graphs {task.indices} of seed {self._settings.seed}" if isinstance(task, Block) else task.id
            yield Trouble(f"in {where}:\n{traceback.format_exc()}")
        yield self._send()

    def _send(self) -> Judged:
        judged, self._judged, self._sent_at = self._judged, Judged(), time.monotonic()
        return judged

    def _run_block(self, block: Block) -> Iterator[Event]:
        made = self._guided(block) if block.guided else self._breeder.plain(block)
        graphs: list[Numbered] = [(None, parse(text)) for text in block.shared]
        graphs += zip(block.indices, made, strict=True)
        for lane in block.lanes:
            yield from self._run_lane(lane, graphs, block.rename)

    def _guided(self, block: Block) -> list[Graph]:
        examiner = self._examiners[block.lanes[0].target]
        mode = find_mode(examiner.framework, block.lanes[0].modes[0])
        both = [self._waste_of(examiner, one) for one in (examiner.framework.baseline_of(mode), mode)]

        def waste(graph: Graph) -> float:
            spelled = _spelled(examiner, mode, graph)
            return 1 if mode.refuses(graph) else max(one.chance(spelled) for one in both)

        key = (examiner.session.target.label, mode.name)
        return self._breeder.guided(block, ":".join(key), self._seconds_each.get(key, 0), waste)

    def _waste_of(self, examiner: Examiner, mode: Mode) -> Waste:
        key = (examiner.session.target.label, mode.name)
        return self._waste.setdefault(key, Waste(examiner.framework.name, mode.name))

    def _finish(self, finding: Finding) -> Iterator[Event]:
        examiner = next(one for one in self._examiners.values() if one.session.target.label == finding.target)
        examiner.session.deadline = self._ends_at + GRACE_SECONDS
        mode, rename = find_mode(examiner.framework, finding.mode), finding.verdict == "name-dependent"
        result = examiner.examine(finding.parsed, mode, rename=rename)
        if result.judgement.is_reported and (case := confirm(examiner, result)):
            yield from shrunk_stage(examiner, case, finding, self._settings.limits.shrink_seconds, follow_cause=True)

    def _run_lane(self, lane: Lane, graphs: Sequence[Numbered], rename: bool) -> Iterator[Event]:
        examiner = self._examiners[lane.target]
        examiner.session.deadline = self._ends_at
        modes = [find_mode(examiner.framework, name) for name in lane.modes]
        for baseline in examiner.session.target.modes:
            its_modes = [mode for mode in modes if examiner.framework.baseline_of(mode) is baseline]
            if its_modes:
                yield from self._run_modes(examiner, baseline, its_modes, graphs, rename)

    def _run_modes(
        self, examiner: Examiner, baseline: Mode, modes: Sequence[Mode], graphs: Sequence[Numbered], rename: bool
    ) -> Iterator[Event]:
        modes = [mode for mode in modes if mode is not baseline]
        # Other sizes would only make a static mode compile twice.
        resize = any(mode.dynamic for mode in modes) and all(mode.dynamic or not mode.needs_compiler for mode in modes)
        subjects = []
        for number, graph in self._steered(examiner, [baseline, *modes], graphs):
            if subject := _valid_subject(examiner, baseline, graph, resize):
                subject.origin = number
                subjects.append(subject)
        yield from self._report(examiner, examiner.packed(subjects, baseline))
        for mode in modes:
            for group in _sound_groups(subjects):
                for results in self._packs(examiner, group, mode):
                    results = examiner.with_other_names(results) if rename else results
                    yield from self._report(examiner, self._hunted(examiner, results))

    def _steered(self, examiner: Examiner, modes: Sequence[Mode], graphs: Sequence[Numbered]) -> Iterator[Numbered]:
        """Away from the known issues that these modes have, unless that would lose the ops of --focus."""
        silenced, names = {issue.bucket for issue in self._settings.known}, {mode.name for mode in modes}
        here = [one for one in self._known if one.bucket in silenced and one.framework == examiner.framework.name]
        here = [one for one in here if names.intersection(one.modes)]
        focus = set(self._settings.focus)
        for at, (number, graph) in enumerate(graphs):
            rest = steered(graph, here) if at % UNSTEERED_EVERY else graph
            yield number, rest if not focus or focus.intersection(node.op for node in rest.ops) else graph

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
            started = time.monotonic()
            results, subjects = examiner.packed(subjects[:size], mode, probe=self._settings.feedback), subjects[size:]
            self._seconds_each[key] = (time.monotonic() - started) / len(results)
            # One error in a pack costs less than smaller packs would. Several mean that errors are common here.
            errors = sum(result.outcome.status != "ran" for result in results)
            self._pack_sizes[key] = max(size // 2, 1) if errors > 1 else size if errors else min(size * 2, most)
            yield results

    def _report(self, examiner: Examiner, results: Sequence[Result]) -> Iterator[Event]:
        _tally(self._judged, examiner, results)
        if self._settings.feedback and results:
            self._learn_from(examiner, results)
        if time.monotonic() - self._sent_at > SEND_EVERY_SECONDS:
            yield self._send()
        examiner.session.deadline = self._ends_at + GRACE_SECONDS
        for result in results:
            if result.judgement.verdict == ABORTED:
                yield Trouble(f"{examiner.session.target.label}:{result.mode.name}: {result.judgement.detail}")
            elif result.judgement.is_reported:
                yield from self._investigate(examiner, result)
        examiner.session.deadline = self._ends_at
        self._judged.passing += list(self._sampler.sample(examiner, results))

    def _learn_from(self, examiner: Examiner, results: Sequence[Result]) -> None:
        mode = results[0].mode
        self._waste_of(examiner, mode).note(results, [*self._known, *self._own_known])
        if mode is not examiner.framework.baseline_of(mode):
            self._breeder.note(self._judged, examiner.framework.name, results)

    def _investigate(self, examiner: Examiner, result: Result) -> Iterator[Event]:
        if examiner.is_inherited(result):
            self._judged.inherited += 1
            return
        suspect = recognise(examiner, result, [*self._known, *self._own_known])
        if isinstance(suspect, Known):
            self._judged.hits[suspect.bucket, result.mode.name] += 1
            return
        case = confirm(examiner, suspect)
        if examiner.session.target.device == "cuda":
            check(examiner, baseline_only=True)  # a GPU that has gone bad gets everything wrong
        if case is None:
            self._judged.unconfirmed += 1
            return
        self._breeder.note_finding(self._judged, examiner.framework.name, result)
        yield self._send()
        for finding in stages(examiner, case, self._campaign, self._settings.limits.shrink_seconds, follow_cause=True):
            yield finding
            if not self._settings.minimize:
                break
        self._own_known.append(finding.known())


def _valid_subject(examiner: Examiner, baseline: Mode, graph: Graph, resize: bool) -> Subject | None:
    """Leaves out the calls that break a precondition or may raise, as an integer division by zero may."""
    graph = _spelled(examiner, baseline, graph)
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
    return examiner.subject(reference if len(calls) == len(graph.calls) else with_calls(graph, calls), baseline)


def _spelled(examiner: Examiner, mode: Mode, graph: Graph) -> Graph:
    """A finding then names the op that is at fault, and not each op that is spelled out with it."""
    with suppress(GraphError):
        return spelled_for(graph, mode.api or examiner.framework, keep=("grad",), limited=True)
    return graph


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


def _tally(judged: Judged, examiner: Examiner, results: Sequence[Result]) -> None:
    label = examiner.session.target.label
    for result in results:
        judgement = result.judgement
        judged.verdicts[label, result.mode.name, judgement.verdict] += 1
        if judgement.verdict == "unsupported":
            judged.unsupported[label, judgement.signature] += 1
        elif judgement.verdict != ABORTED and result.subject.origin is not None:
            is_baseline = result.mode is result.subject.baseline
            (judged.baseline_graphs if is_baseline else judged.graphs).add(result.subject.origin)
            judged.ops += 0 if is_baseline else len(result.subject.graph.ops)
