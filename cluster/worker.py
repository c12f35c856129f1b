"""The whole loop for a block of graphs: generate, run, judge, confirm, shrink. No Ray, and no writing."""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cluster.messages import BatchStats, Block, Event, InternalError, Notice, Ready, TargetModes, Task
from cluster.preparation import as_emitted, prepared
from cluster.sampling import Sampler
from cluster.settings.model import GRACE_SECONDS, Settings
from cluster.worker_setup import check, start_targets
from corpus.store.finding import Finding
from corpus.store.rows import finding_of, stages
from fuzzer.errors import DeviceError
from fuzzer.graph.calls import changes_shapes
from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.windows import is_deep
from fuzzer.graph.text.parser import parse
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.scratch import remove_abandoned
from fuzzer.targets.target import find_mode
from mutators.search.avoid import AvoidList
from mutators.search.chooser import GraphChooser, Observation
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.investigate.hunt import differs_at_all, hunt
from oracles.investigate.pipeline import investigate
from oracles.investigate.recognise import recognise, steered
from oracles.investigate.records import KnownBug
from oracles.verdicts import ABORTED, NOT_WRONG

# Against the clock, packs start small, so that a short campaign judges something, and double while they run.
FIRST_PACK = 16
# Counts are gathered for this long, so that a thousand workers send few messages.
SEND_EVERY_SECONDS = 2
# One graph in this many keeps the patterns of known issues. They are still counted, and their neighbours still found.
UNSTEERED_EVERY = 5

Numbered = tuple[int | None, Graph]  # a seed or a shared graph has no index
ModeKey = tuple[str, str]  # a target's label and a mode's name


class Worker:
    def __init__(self, settings: Settings, campaign: str, gpu_share: float = 0) -> None:
        self._settings, self._campaign, self._gpu_share = settings, campaign, gpu_share
        self._examiners: dict[int, Examiner] = {}
        self._pack_sizes: dict[ModeKey, int] = {}
        self._known: list[KnownBug] = []
        self._own_known: list[KnownBug] = []
        self._sampler = Sampler(campaign)
        self._chooser = GraphChooser(settings.seed, settings.options)
        self._avoid: dict[ModeKey, AvoidList] = defaultdict(AvoidList)
        self._seconds_per_graph: dict[ModeKey, float] = {}
        self._stats = BatchStats()  # not sent yet
        self._ends_at = self._sent_at = 0.0

    def prepare(self) -> Iterator[Event]:
        """Starts every mode and tries it, so that a broken install is reported once and start-up is not timed."""
        remove_abandoned()
        yield from start_targets(self._settings, self._gpu_share, self._examiners)
        modes = {at: tuple(mode.name for mode in one.session.target.modes) for at, one in self._examiners.items()}
        yield from self._warnings()
        yield Ready("cuda" if self._gpu_share else "cpu", tuple(TargetModes(*assigned) for assigned in modes.items()))

    def close(self) -> None:
        for examiner in list(self._examiners.values()):
            examiner.session.close()
            if examiner.against:
                examiner.against.session.close()

    def learn(self, known: Sequence[KnownBug]) -> None:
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
            yield InternalError(f"in {where}:\n{traceback.format_exc()}")
        yield from self._warnings()
        yield self._send()

    def _warnings(self) -> list[Notice]:
        return [Notice(text) for examiner in self._examiners.values() for text in examiner.session.take_warnings()]

    def _send(self) -> BatchStats:
        stats, self._stats, self._sent_at = self._stats, BatchStats(), time.monotonic()
        stats.search = self._chooser.take_reports()
        return stats

    def _run_block(self, block: Block) -> Iterator[Event]:
        made = self._guided(block) if block.guided else self._chooser.reproducible(block.indices, block.guidance)
        graphs: list[Numbered] = [(None, parse(text)) for text in block.shared]
        graphs += zip(block.indices, made, strict=True)
        for assigned in block.targets:
            yield from self._run_target(assigned, graphs, block.rename)

    def _guided(self, block: Block) -> list[Graph]:
        examiner = self._examiners[block.targets[0].target]
        mode = find_mode(examiner.framework, block.targets[0].modes[0])
        avoid_lists = [self._avoid[_key(examiner, each)] for each in (examiner.framework.baseline_of(mode), mode)]

        def skip_probability(graph: Graph) -> float:
            if mode.refuses(graph):
                return 1
            as_run = as_emitted(examiner, mode, graph)
            return max(avoid.skip_probability(as_run) for avoid in avoid_lists)

        key = _key(examiner, mode)
        seconds = self._seconds_per_graph.get(key, 0)
        return self._chooser.guided(block.indices, block.guidance, ":".join(key), seconds, skip_probability)

    def _finish(self, finding: Finding) -> Iterator[Event]:
        """Shrinks a finding that another worker confirmed before it was lost."""
        examiner = next(
            examiner for examiner in self._examiners.values() if examiner.session.target.label == finding.target
        )
        examiner.session.deadline = self._ends_at + GRACE_SECONDS
        mode, rename = find_mode(examiner.framework, finding.mode), finding.verdict == "name-dependent"
        result = examiner.examine(finding.parsed, mode, rename=rename)
        if not (result.judgement.is_reported and (failure := confirm(examiner, result))):
            return
        if shrunk := investigate(examiner, failure, self._settings.limits.shrink_seconds, follow_cause=True):
            yield finding_of(shrunk, examiner.session, finding.campaign, finding)

    def _run_target(self, assigned: TargetModes, graphs: Sequence[Numbered], rename: bool) -> Iterator[Event]:
        examiner = self._examiners[assigned.target]
        examiner.session.deadline = self._ends_at
        modes = [find_mode(examiner.framework, name) for name in assigned.modes]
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
        baseline_runs = []
        for number, graph in self._steered(examiner, [baseline, *modes], graphs):
            # Drift is hunted exactly where rounding is amplified, and a graph that was given runs as it is.
            only_sharp = number is not None and not self._settings.hunt_drift
            if reference := prepared(examiner, baseline, graph, resize=resize, only_sharp=only_sharp):
                baseline_run = examiner.run_baseline(reference, baseline)
                baseline_run.origin = number
                baseline_runs.append(baseline_run)
        results = examiner.run_pack(baseline_runs, baseline)
        yield from self._report(examiner, list(map(examiner.in_windows, results)))
        worth_compiling = [run for run in baseline_runs if self._settings.hunt_drift or not _is_blind(run)]
        for mode in modes:
            for group in _sound_groups(worth_compiling):
                for results in self._packs(examiner, group, mode):
                    results = examiner.with_other_names(results) if rename else results
                    yield from self._report(examiner, list(map(examiner.in_windows, self._hunted(examiner, results))))

    def _steered(self, examiner: Examiner, modes: Sequence[Mode], graphs: Sequence[Numbered]) -> Iterator[Numbered]:
        """Away from the known issues that these modes have, unless that would lose the ops of --focus."""
        silenced, names = {issue.bucket for issue in self._settings.known}, {mode.name for mode in modes}
        here = [bug for bug in self._known if bug.bucket in silenced and bug.framework == examiner.framework.name]
        here = [bug for bug in here if names.intersection(bug.modes)]
        focus = set(self._settings.focus)
        for at, (number, graph) in enumerate(graphs):
            rest = steered(graph, here) if at % UNSTEERED_EVERY else graph
            yield number, rest if not focus or focus.intersection(node.op for node in rest.ops) else graph

    def _hunted(self, examiner: Examiner, results: list[JudgedRun]) -> list[JudgedRun]:
        def worst(result: JudgedRun) -> JudgedRun:
            is_promising = result.judgement.verdict in NOT_WRONG and differs_at_all(result)
            found = hunt(examiner, result.baseline_run, result.mode) if is_promising else None
            if found is None:
                return result
            found.baseline_run.origin = result.baseline_run.origin
            return found

        return list(map(worst, results)) if self._settings.hunt_drift else results

    def _packs(self, examiner: Examiner, baseline_runs: Sequence[BaselineRun], mode: Mode) -> Iterator[list[JudgedRun]]:
        key, most = _key(examiner, mode), self._settings.pack or mode.pack
        while baseline_runs:
            size = self._pack_sizes.get(key, most if self._settings.graphs else min(FIRST_PACK, most))
            examiner.session.deadline = self._ends_at
            started = time.monotonic()
            results, baseline_runs = (
                examiner.run_pack(baseline_runs[:size], mode, probe=self._settings.feedback),
                baseline_runs[size:],
            )
            self._seconds_per_graph[key] = (time.monotonic() - started) / len(results)
            # One error in a pack costs less than smaller packs would. Several mean that errors are common here.
            errors = sum(result.outcome.status != "ran" for result in results)
            if errors == 0:
                size = min(size * 2, most)
            elif errors > 1:
                size = max(size // 2, 1)
            self._pack_sizes[key] = size
            yield results

    def _report(self, examiner: Examiner, results: Sequence[JudgedRun]) -> Iterator[Event]:
        _tally(self._stats, examiner, results)
        if self._settings.feedback and results:
            self._learn_from(examiner, results)
        if time.monotonic() - self._sent_at > SEND_EVERY_SECONDS:
            yield self._send()
        examiner.session.deadline = self._ends_at + GRACE_SECONDS
        for result in results:
            if result.judgement.verdict == ABORTED:
                yield InternalError(f"{examiner.session.target.label}:{result.mode.name}: {result.judgement.detail}")
            elif result.judgement.is_reported:
                yield from self._investigate(examiner, result)
        examiner.session.deadline = self._ends_at
        self._stats.passing += list(self._sampler.sample(examiner, results))

    def _learn_from(self, examiner: Examiner, results: Sequence[JudgedRun]) -> None:
        framework, mode = examiner.framework, results[0].mode
        known = [bug for bug in (*self._known, *self._own_known) if bug.framework == framework.name]
        patterns = {bug.pattern for bug in known if bug.pattern and mode.name in bug.modes}
        avoid = self._avoid[_key(examiner, mode)]
        for result in results:
            if result.judgement.verdict == "unsupported":
                avoid.note_refusal(result.judgement.signature)
            elif result.judgement.verdict == "inconclusive":
                avoid.note_inconclusive(result.baseline_run.graph)
            else:
                avoid.note_run(result.baseline_run.graph, patterns, failed=result.judgement.is_reported)
        if mode is not framework.baseline_of(mode):
            self._chooser.observe(framework.name, list(_observations(results)))

    def _investigate(self, examiner: Examiner, result: JudgedRun) -> Iterator[Event]:
        if examiner.is_inherited(result):
            self._stats.inherited += 1
            return
        suspect = recognise(examiner, result, [*self._known, *self._own_known])
        if isinstance(suspect, KnownBug):
            self._stats.hits[suspect.bucket, result.mode.name] += 1
            return
        failure = confirm(examiner, suspect)
        if examiner.session.target.device == "cuda":
            check(examiner, baseline_only=True)  # a GPU that has gone bad gets everything wrong
        if failure is None:
            self._stats.unconfirmed += 1
            return
        if result.baseline_run.origin is not None:
            self._chooser.observe_finding(examiner.framework.name, result.baseline_run.origin)
        yield self._send()
        for finding in stages(
            examiner, failure, self._campaign, self._settings.limits.shrink_seconds, follow_cause=True
        ):
            yield finding
            if not self._settings.minimize:
                break
        self._own_known.append(finding.known())


def _is_blind(baseline_run: BaselineRun) -> bool:
    """Whether a generated graph could not be judged in any mode, whole or in windows."""
    is_inconclusive = baseline_run.judgement.verdict == "inconclusive"
    return is_inconclusive and baseline_run.origin is not None and not is_deep(baseline_run.graph)


def _sound_groups(baseline_runs: Sequence[BaselineRun]) -> list[list[BaselineRun]]:
    """Those that may share a pack. One gradient or one change of sizes changes how a whole program is compiled."""
    groups: dict[tuple[bool, bool], list[BaselineRun]] = {}
    for baseline_run in baseline_runs:
        # What the baseline gets wrong would be the same finding again, and what raises would spoil its pack.
        if baseline_run.outcome.status == "ran" and not baseline_run.judgement.is_finding:
            groups.setdefault((bool(baseline_run.graph.gradients), changes_shapes(baseline_run.graph)), []).append(
                baseline_run
            )
    return list(groups.values())


def _tally(stats: BatchStats, examiner: Examiner, results: Sequence[JudgedRun]) -> None:
    label = examiner.session.target.label
    for result in results:
        judgement = result.judgement
        stats.verdicts[label, result.mode.name, judgement.verdict] += 1
        if judgement.verdict == "unsupported":
            stats.unsupported[label, judgement.signature] += 1
        elif judgement.verdict != ABORTED and result.baseline_run.origin is not None:
            is_baseline = result.mode is result.baseline_run.mode
            (stats.baseline_graphs if is_baseline else stats.graphs).add(result.baseline_run.origin)
            stats.ops += 0 if is_baseline else len(result.baseline_run.graph.ops)


def _key(examiner: Examiner, mode: Mode) -> ModeKey:
    return examiner.session.target.label, mode.name


def _observations(results: Sequence[JudgedRun]) -> Iterator[Observation]:
    for result in results:
        if (index := result.baseline_run.origin) is not None:
            yield Observation(index, result.judgement.verdict == "ok", {text for text, _ in result.outcome.activity})
