"""Connects a worker to the search: asks for each job's graphs, and tells it what became of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cluster.jobs import FuzzJob
from cluster.settings.model import Settings
from cluster.worker.catalogues import Catalogues
from cluster.worker.hints import hints_for
from cluster.worker.preparation import as_emitted, can_write
from cluster.worker.sweeping import Sweeping
from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.patches.changes import ChangedLine
from mutators.generate.draft import Options
from mutators.search.avoid import AvoidList
from mutators.search.chooser import GraphChooser, Observation
from mutators.search.signal import Signal
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import KnownBug


def key_of(examiner: Examiner, mode: Mode) -> str:
    return f"{examiner.session.target.label}:{mode.name}"


class Search:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.catalogues = Catalogues(settings)
        self.sweeping = Sweeping(settings)
        self.chooser = GraphChooser(settings.seed, settings.options)
        self._avoid: dict[str, AvoidList] = defaultdict(AvoidList)  # by mode
        self.changes: dict[str, Sequence[ChangedLine]] = {}  # by target, those of --diff
        self._hints: dict[str, list[str]] = {}  # by target
        self.seconds_per_graph: dict[str, float] = {}  # by mode

    def graphs(self, job: FuzzJob, examiner: Examiner, mode: Mode) -> list[Graph]:
        """With --graphs, the portable ones are the same for every target. Otherwise they are drawn for this mode."""
        self.chooser.options = self.catalogues.options_for(examiner, mode)
        self.chooser.hints = self._hints_for(examiner)
        sweeper = self.sweeping.sweeper_for(examiner, self.chooser.options.samples, waits=bool(job.guidance.steps))
        if self._settings.graphs:
            return self.chooser.reproducible(job.indices, job.guidance)
        if not self._settings.feedback:
            return self.chooser.reproducible(job.indices, job.guidance, lambda graph: can_write(examiner, mode, graph))
        self.chooser.options = _without_lacked(self.chooser.options, mode.api or examiner.framework)
        avoid_lists = [self._avoid[key_of(examiner, each)] for each in (examiner.framework.baseline_of(mode), mode)]

        def skip_probability(graph: Graph) -> float:
            as_run = as_emitted(examiner, mode, graph)
            if not can_write(examiner, mode, as_run):
                return 1
            return max(avoid.skip_probability(as_run) for avoid in avoid_lists)

        key = key_of(examiner, mode)
        seconds = self.seconds_per_graph.get(key, 0)
        planned = []
        if sweeper and job.guidance.steps and (native := examiner.framework.native):
            planned = sweeper.graphs(native.sweeps[mode.name], job.guidance.steps)
        return self.chooser.guided(job.indices, job.guidance, key, seconds, skip_probability, planned)

    def close(self) -> None:
        self.catalogues.close()
        self.sweeping.close()

    def _hints_for(self, examiner: Examiner) -> list[str]:
        label = examiner.session.target.label
        if label not in self._hints:
            is_free = self._settings.feedback and not self._settings.focus
            changes = self.changes.get(label, ()) if is_free else ()
            self._hints[label] = hints_for(changes, examiner.framework, self.chooser.options.samples)
        return self._hints[label]

    def learn_from(self, examiner: Examiner, results: Sequence[JudgedRun], known: Iterable[KnownBug]) -> None:
        """From the results of one mode."""
        if not (self._settings.feedback and results):
            return
        framework, label, mode = examiner.framework, examiner.session.target.label, results[0].mode
        patterns = {bug.pattern for bug in known if bug.framework == framework.name and bug.shows_in(mode)}
        avoid = self._avoid[key_of(examiner, mode)]
        for result in results:
            if result.judgement.is_reported and result.baseline_run.origin is not None:
                self.chooser.observe_failure(result.baseline_run.origin)
            if result.judgement.verdict == "unsupported":
                avoid.note_refusal(result.judgement.signature)
            elif result.judgement.verdict == "inconclusive":
                avoid.note_inconclusive(result.baseline_run.graph)
            else:
                avoid.note_run(result.baseline_run.graph, patterns - {()}, failed=result.judgement.is_reported)
        if mode is not framework.baseline_of(mode):
            observations = [
                Observation(result.baseline_run.origin, result.judgement.verdict == "ok", _signal_of(result))
                for result in results
                if result.baseline_run.origin is not None
            ]
            self.chooser.observe(label, observations)
            if watched := examiner.session.watched:
                # A graph in a pack may not be the one that ran the patch's lines.
                alone = {result.baseline_run.origin for result in results if not result.pack_members}
                self.chooser.observe_near(label, [one for one in observations if one.graph_index in alone], watched)

    def note_finding(self, examiner: Examiner, result: JudgedRun) -> None:
        if result.baseline_run.origin is not None:
            self.chooser.observe_finding(examiner.session.target.label, result.baseline_run.origin)


def _without_lacked(options: Options, framework: Framework) -> Options:
    """Leaves out gradients and dtypes if the framework lacks them. Such graphs would be made only to be skipped."""
    if options.focus:
        return options
    dtypes = tuple(dtype for dtype in options.dtypes if dtype not in framework.lacks) or options.dtypes
    return replace(options, dtypes=dtypes, gradients=options.gradients and "grad" not in framework.lacks)


def _signal_of(result: JudgedRun) -> Signal:
    outcome = result.outcome
    return Signal(activity={text for text, _ in outcome.activity}, blocks=set(outcome.blocks))
