"""Runs a `FuzzJob`: generates its graphs, runs them in each mode, judges them, and makes a job of each failure."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cluster.jobs import ConfirmJob, FuzzJob, TargetModes
from cluster.messages import Activity, Doubt, Event, InternalError
from cluster.settings.model import MAX_PACK, Settings
from cluster.worker.preparation import is_blind, prepared, with_same_weights
from cluster.worker.sampling import Sampler
from cluster.worker.search import Search, key_of
from cluster.worker.tally import Tally
from cluster.worker.targets import Targets
from cluster.worker.triage import OUT_OF_TIME, Triage, trouble_in
from fuzzer.graph.builder import MAX_TOTAL_ELEMENTS
from fuzzer.graph.calls import changes_shapes
from fuzzer.graph.graph import Graph
from fuzzer.graph.regions import final_gradients, has_regions
from fuzzer.graph.rewrite.subgraphs import is_deep
from fuzzer.graph.text.parser import parse
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.signature import headline
from fuzzer.targets.target import find_mode
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.recognise import steered
from oracles.packs import runs_apart
from oracles.screens import skipped_baseline, with_real_baseline
from oracles.verdicts import ABORTED, Judgement
from oracles.windows import in_windows

# Against the clock, packs start small, so that a short campaign judges something, and double while they run.
FIRST_PACK = 16
# One graph in this many keeps the patterns of known issues. They are still counted, and their neighbours still found.
UNSTEERED_EVERY = 5
# A pack must stay within the limits on one graph, so that it can be stored.
_MOST_ELEMENTS_IN_MEMBER = MAX_TOTAL_ELEMENTS // MAX_PACK

Numbered = tuple[int | None, Graph]  # a seed or a shared graph has no index


@dataclass(frozen=True)
class _Batch:
    """Graphs that go through one baseline together, and then through its optimised modes."""

    target: int
    examiner: Examiner
    baseline: Mode
    modes: Sequence[Mode]
    graphs: Sequence[Numbered]
    job: FuzzJob


class Fuzzer:
    def __init__(
        self, settings: Settings, campaign: str, targets: Targets, search: Search, tally: Tally, triage: Triage
    ) -> None:
        self._settings, self._targets = settings, targets
        self._search, self._tally, self._triage = search, tally, triage
        self._sampler = Sampler(campaign)
        self._pack_sizes: dict[str, int] = {}  # by mode
        self._ends_at = 0.0

    def run(self, job: FuzzJob, ends_at: float) -> Iterator[Event | ConfirmJob]:
        self._ends_at = ends_at
        self._triage.forget_found()
        given: list[Numbered] = [(None, parse(text)) for text in job.shared]
        for assigned in job.targets:
            generated = yield from self._generated(job, assigned)
            for graphs_, are_given in ((given, True), (generated, False)):
                for batch in self._batches(job, assigned, graphs_, are_given=are_given):
                    try:
                        yield from self._run_batch(batch)
                    except OutOfTime:
                        if self._settings.gate:
                            label = batch.examiner.session.target.label
                            yield Doubt(label, OUT_OF_TIME)
                        raise

    @property
    def _is_over(self) -> bool:
        return time.monotonic() > self._ends_at

    def _generated(self, job: FuzzJob, assigned: TargetModes) -> Generator[Event, None, list[Numbered]]:
        """The baseline starts first, since it is what gives native calls their types."""
        with self._tally.timing("start"):
            yield from self._targets.start(assigned.target, [self._settings.wanted[assigned.target].framework.baseline])
        if (examiner := self._targets.examiners.get(assigned.target)) is None:
            return []
        with self._tally.timing("generate"):
            graphs = self._search.graphs(job, examiner, find_mode(examiner.framework, assigned.modes[0]))
        return list(zip(job.indices, graphs, strict=True))

    def _batches(
        self, job: FuzzJob, assigned: TargetModes, graphs: Sequence[Numbered], *, are_given: bool
    ) -> list[_Batch]:
        if not graphs or assigned.target not in self._targets.examiners:
            return []
        examiner = self._targets.examiners[assigned.target].until(self._ends_at + self._settings.grace_seconds)
        # A graph that was given is one that somebody cares about, so it gets stock settings and the whole reference.
        if not are_given:
            examiner = examiner.screening(self._settings.screening and not job.stock).lazily()
        # Only a gate finishes the compile that it has begun, since it may have seen that compile fail already.
        if not self._settings.gate:
            examiner = examiner.asking(deadline=self._ends_at)
        by_baseline: dict[str, list[Mode]] = {}
        for mode in (find_mode(examiner.framework, name) for name in assigned.modes):
            baseline = examiner.framework.baseline_of(mode)
            by_baseline.setdefault(baseline.name, []).extend([] if mode is baseline else [mode])
        return [
            _Batch(assigned.target, examiner, find_mode(examiner.framework, baseline), modes, graphs, job)
            for baseline, modes in by_baseline.items()
        ]

    def _run_batch(self, batch: _Batch) -> Iterator[Event | ConfirmJob]:
        baseline_runs: list[BaselineRun] = []
        for mode in (batch.baseline, *batch.modes):
            if self._is_over:
                return
            with self._tally.timing("start"):
                yield from self._targets.start(batch.target, [mode])
            if not self._targets.has(batch.target, mode.name):
                continue
            if batch.examiner.session.target.device != self._targets.examiners[batch.target].session.target.device:
                return  # the target has moved to the CPU, where the next job runs
            yield Activity("fuzzing", key_of(batch.examiner, mode))
            if mode is batch.baseline:
                baseline_runs = yield from self._baseline_runs(batch)
                judged = [run for run in baseline_runs if not run.is_skipped or _is_blind(run)]
                yield from self._report(batch, batch.examiner.run_pack(judged, mode))
            else:
                yield from self._run_mode(batch, mode, baseline_runs)

    def _baseline_runs(self, batch: _Batch) -> Generator[Event, None, list[BaselineRun]]:
        examiner, modes, settings = batch.examiner, batch.modes, self._settings
        # Other sizes would only make a static mode compile twice.
        resize = any(mode.contract.is_dynamic for mode in modes) and all(
            mode.contract.is_dynamic or not mode.needs.cpp_compiler for mode in modes
        )
        # Drift is a gap to the baseline, so a campaign that looks for drift needs every run of it.
        skips_baseline = examiner.framework.process.has_slow_baseline and not settings.wants_drift
        skips_baseline = skips_baseline and bool(modes) and examiner.session.request.screens
        baseline_runs = []
        for number, graph in self._steered(batch):
            with self._tally.timing("reference"):
                # A graph that was given has no number, and runs as it is.
                only_sharp = number is not None and batch.job.wants_sharp_outputs
                if number is not None and modes and all(mode.contract.holds_weights for mode in modes):
                    graph = with_same_weights(graph)
                reference = prepared(examiner, batch.baseline, graph, resize=resize, only_sharp=only_sharp)
            if isinstance(reference, Judgement):
                yield from self._count_dropped(batch, reference)
                continue
            with self._tally.timing_runs("baseline", examiner.session):
                run = (skipped_baseline if skips_baseline else examiner.run_baseline)(reference, batch.baseline)
            baseline_runs.append(replace(run, origin=number))
        return baseline_runs

    def _count_dropped(self, batch: _Batch, judgement: Judgement) -> Iterator[Event]:
        """Counts a graph that has no call worth running."""
        self._tally.stats.verdicts[batch.examiner.session.target.label, batch.baseline.name, judgement.verdict] += 1
        if judgement.verdict == ABORTED:
            yield InternalError(f"{key_of(batch.examiner, batch.baseline)}: {headline(judgement.detail)}")

    def _steered(self, batch: _Batch) -> Iterator[Numbered]:
        """Cuts the known issues of these modes out of most graphs, unless that would lose the ops of --focus."""
        silenced, name = {issue.bucket for issue in self._settings.known}, batch.examiner.framework.name
        here = [bug for bug in self._triage.known if bug.bucket in silenced and bug.framework == name]
        here = [bug for bug in here if any(map(bug.shows_in, (batch.baseline, *batch.modes)))]
        focus = {*self._settings.options.focus, *self._settings.native_focus(batch.examiner.framework)}
        for at, (number, graph) in enumerate(batch.graphs):
            is_steered = number is not None and at % UNSTEERED_EVERY  # a graph that was given runs as it is
            rest = steered(graph.with_eager(batch.examiner.eager), here) if is_steered else graph
            yield number, rest if not focus or focus.intersection(node.op for node in rest.ops) else graph

    def _run_mode(
        self, batch: _Batch, mode: Mode, baseline_runs: Sequence[BaselineRun], *, are_suspects: bool = False
    ) -> Iterator[Event | ConfirmJob]:
        examiner, key = batch.examiner, key_of(batch.examiner, mode)
        most = self._settings.pack or mode.scheduling.pack
        sound = [
            run for run in baseline_runs if run.is_sound and not (batch.job.wants_sharp_outputs and _is_blind(run))
        ]
        is_apart = runs_apart(examiner.session, mode)
        probing = examiner.asking(probes=self._settings.probes(examiner.framework))
        for group in [sound] if is_apart else _groups(sound):
            while group and (are_suspects or not self._is_over):
                size = self._pack_sizes.get(key, most if self._settings.graphs else min(FIRST_PACK, most))
                members, group, started = group[:size], group[size:], time.monotonic()
                with self._tally.timing_runs("compile", examiner.session):
                    results = batch.job.run_pack(probing, members, mode)
                self._search.seconds_per_graph[key] = (time.monotonic() - started) / len(members)
                self._pack_sizes[key] = most if is_apart else _next_pack_size(size, most, results)
                with self._tally.timing_runs("baseline", examiner.session):
                    results = [with_real_baseline(examiner, result) for result in results]
                if mode.screening.screens_for:
                    yield from self._pass_on_suspects(batch, mode, results)
                    continue
                for its_mode in (batch.baseline, mode):
                    yield from self._report(batch, [result for result in results if result.mode is its_mode])

    def _pass_on_suspects(
        self, batch: _Batch, screen: Mode, results: Sequence[JudgedRun]
    ) -> Iterator[Event | ConfirmJob]:
        """Runs what a screen has failed in the whole mode, since only that can give a verdict of failure."""
        yield from self._report(batch, [result for result in results if not result.judgement.is_reported])
        suspects = [result.baseline_run for result in results if result.judgement.is_reported]
        mode = find_mode(batch.examiner.framework, screen.screening.screens_for)
        if suspects:
            with self._tally.timing("start"):
                yield from self._targets.start(batch.target, [mode])
            yield from self._run_mode(batch, mode, suspects, are_suspects=True)

    def _report(self, batch: _Batch, results: Sequence[JudgedRun]) -> Iterator[Event | ConfirmJob]:
        """Counts the results of one mode, learns from them, and makes a job of each failure."""
        examiner = batch.examiner
        with self._tally.timing_runs("compile", examiner.session):
            results = [in_windows(examiner, result) for result in results]
        self._tally.count(examiner.session, [result for result in results if not result.judgement.is_reported])
        with self._tally.timing("generate"):
            self._search.learn_from(examiner, results, self._triage.known)
        if results:
            yield from self._tally.take_if_due()
        yield from (trouble_in(examiner, result) for result in results if result.judgement.verdict == ABORTED)
        for failure in (result for result in results if result.judgement.is_reported):
            yield ConfirmJob(batch.target, failure)
            yield Activity("fuzzing", key_of(examiner, failure.mode))
        with self._tally.timing("confirm"), suppress(OutOfTime):  # the sample of passing graphs may be smaller
            self._tally.stats.passing += list(self._sampler.sample(examiner.asking(deadline=self._ends_at), results))


def _next_pack_size(size: int, most: int, results: Sequence[JudgedRun]) -> int:
    """One error in a pack costs less than smaller packs would. Several mean that errors are common here."""
    errors = sum(result.outcome.status != "ran" and not result.baseline_run.owes_error for result in results)
    if errors == 0:
        return min(size * 2, most)
    return size if errors == 1 else max(size // 2, 1)


def _is_blind(baseline_run: BaselineRun) -> bool:
    """Whether a generated graph could not be judged in any mode, whole or in windows."""
    if baseline_run.judgement.verdict != "inconclusive" or baseline_run.origin is None:
        return False
    return is_blind(baseline_run.reference) and not is_deep(baseline_run.graph)


def _groups(baseline_runs: Sequence[BaselineRun]) -> list[list[BaselineRun]]:
    """Groups the graphs that may share a pack. A gradient, body, break or new size changes how all are compiled."""
    groups: dict[object, list[BaselineRun]] = {}
    for run in baseline_runs:
        graph = run.graph
        has_break = any(node.op == "graph_break" for node in graph.ops)
        is_large = sum(node.type.size for node in graph.nodes) * len(graph.calls) > _MOST_ELEMENTS_IN_MEMBER
        kind = (
            bool(graph.gradients),
            bool(final_gradients(graph)),
            changes_shapes(graph),
            has_break,
            graph.restarted,
            has_regions(graph.nodes),
            graph.dialect,
        )
        # A budget holds for a whole program, and a break would cut through the backward passes of the others.
        affects_others = any(node.op == "memory_budget" for node in graph.ops) or (has_break and graph.gradients)
        groups.setdefault(graph if is_large or graph.refused_call or affects_others else kind, []).append(run)
    return list(groups.values())
