"""Runs graphs in a framework's modes and judges them. Campaigns, replay and the shrinker all go through here."""

import copy
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import is_of_member, pack, unpack
from fuzzer.graph.rewrite.renaming import OTHER_HASH_SEED, under_other_names
from fuzzer.graph.rewrite.subgraphs import is_deep, windows
from fuzzer.graph.text.parser import parse
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.eager import SessionEager
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from oracles.drift import DriftRule
from oracles.envelope.interval import Interval
from oracles.isolation import isolate_failures
from oracles.judge import if_nothing_is_wrong, judge, permitted_at, resolution
from oracles.native.reference import NativeReference
from oracles.portable import PortableReference
from oracles.reference import GraphReference
from oracles.verdicts import ABORTED, FAILED_TO_RUN, Judgement

# In half types, rounding alone can move a deep graph's outputs by a tenth. Its short windows are checked more sharply.
_SHARP_ENOUGH = 0.01
_WRONG_NUMBERS = ("wrong-value", "wrong-gradient", "nonfinite")
_NOT_SHOWN_WRONG = ("ok", "drift", "inconclusive")


@dataclass
class BaselineRun:
    """A graph, with what the reference and the baseline make of it."""

    reference: GraphReference
    outcome: Outcome
    judgement: Judgement
    mode: Mode
    on_cpu: Outcome | None = None  # what the baseline gave there, if it ran on a GPU
    origin: int | None = None  # in a campaign, the number of the generated graph; a pack has none
    windows: "list[BaselineRun] | None" = None  # once a mode has needed them

    @property
    def is_sound(self) -> bool:
        """What the baseline gets wrong would be the same finding again, and what raises would spoil its pack."""
        return self.outcome.status == "ran" and not self.judgement.is_finding

    @property
    def graph(self) -> Graph:
        return self.reference.graph

    @property
    def is_skipped(self) -> bool:
        return self.outcome.status == "ran" and not self.outcome.calls


@dataclass
class JudgedRun:
    baseline_run: BaselineRun
    mode: Mode
    outcome: Outcome
    judgement: Judgement
    pack_members: Sequence[BaselineRun] = field(default=())  # the pack that it ran in, if it was not alone
    renamed: "JudgedRun | None" = None  # if it is name-dependent, what it gave under the other names
    mode_reference: GraphReference | None = None  # if the mode has other allowances than its baseline

    @property
    def reference(self) -> GraphReference:
        return self.mode_reference or self.baseline_run.reference

    @property
    def permitted(self) -> Interval | None:
        """What the tensor that failed was held to. None for an input that must come back unchanged."""
        place = self.judgement.place
        assert place is not None
        return permitted_at(self.reference, place, is_statistical=self.judgement.is_statistical)

    @property
    def resolution(self) -> float | None:
        """About the least relative error that would not have passed. None if the program did not run."""
        return resolution(self.reference, self.outcome) if self.outcome.status == "ran" else None


class Examiner:
    def __init__(self, session: Session, drift: DriftRule | None = None) -> None:
        self.against: Examiner | None = None  # the base of a gate; see investigate/against.py
        self.switch_problems: dict[str, str | None] = {}  # by id, for the switches that have been checked
        self.session = session
        self.framework = session.framework
        self.baseline = session.framework.baseline
        self.eager = SessionEager(session) if session.framework.native else None
        self.drift = drift or DriftRule()
        self.screens = False  # whether optimised modes take their short cuts
        self.interrupted = threading.Event()  # once the user wants the best that shrinking has found so far

    def check_interruption(self) -> None:
        if self.interrupted.is_set():
            raise OutOfTime

    def screening(self, screens: bool = True) -> "Examiner":
        """One with the same session, that takes short cuts or does not."""
        other = copy.copy(self)
        other.screens = screens
        return other

    def reference(self, graph: Graph | GraphReference, mode: Mode | None = None) -> GraphReference:
        baseline = self.framework.baseline_of(mode or self.baseline)
        allowances = self.framework.allowances_for(mode or self.baseline, self.session.target.device)
        if not isinstance(graph, Graph):
            if graph.serves(baseline):
                return graph.under(allowances)
            graph = graph.graph
        if not graph.is_portable or baseline.contract.is_own_reference:
            return NativeReference(graph.with_eager(self.eager) if self.eager else graph, self.session, baseline)
        return PortableReference(graph, allowances)

    def _judge(self, reference: GraphReference, outcome: Outcome, mode: Mode, baseline: Outcome | None) -> Judgement:
        is_baseline = mode is self.framework.baseline_of(mode)
        is_promised = mode.contract.is_deterministic and not is_baseline
        judgement = judge(
            reference, outcome, baseline, self.drift.for_graph(reference.graph), deterministic=is_promised
        )
        if is_baseline and reference.is_native and judgement.verdict == "error":
            # Only the framework says which native calls are valid, so its baseline's error is an answer and no fault.
            return Judgement("undefined", f"{reference.name} refuses this call: {judgement.detail}")
        if is_baseline and reference.is_native and judgement.verdict == "ok" and judgement.passed:
            return replace(judgement, detail="the other modes are compared with this one")
        return judgement

    def run_baseline(self, graph: Graph | GraphReference, mode: Mode | None = None) -> BaselineRun:
        """Runs the baseline, or the one that `mode` is compared with."""
        baseline = self.framework.baseline_of(mode or self.baseline)
        reference = self.reference(graph, baseline)
        outcome = self.session.run(reference.graph, baseline)
        on_cpu = self._on_cpu(reference.graph, baseline) if outcome.status == "ran" else None
        judgement = self._judge(reference, outcome, baseline, on_cpu)
        if judgement.verdict == "drift":
            judgement = replace(judgement, detail=judgement.detail.replace("in the baseline", "on the CPU"))
        return BaselineRun(reference, outcome, judgement, baseline, on_cpu)

    def skip_baseline(self, reference: GraphReference, baseline: Mode) -> BaselineRun:
        """As if the baseline had passed, for a graph that runs there only if an optimised mode fails on it."""
        return BaselineRun(reference, Outcome("ran"), if_nothing_is_wrong(reference), baseline)

    def parse(self, text: str) -> Graph:
        """Native calls of this framework are typed by it. Those of another need the types that printed text has."""
        eager = self.eager
        return parse(text, eager_for=lambda call: eager if eager and call.dialect is eager.dialect else None)

    def _on_cpu(self, graph: Graph, baseline: Mode) -> Outcome | None:
        if self.session.on_cpu is None or "cpu" not in baseline.devices:
            return None
        self.session.on_cpu.deadline = self.session.deadline
        return self.session.on_cpu.run(graph, baseline)

    def examine(self, graph: Graph, mode: Mode, *, rename: bool = False) -> JudgedRun:
        return self.run_mode(self.run_baseline(graph, mode), mode, rename=rename)

    def run_mode(self, baseline_run: BaselineRun, mode: Mode, *, rename: bool = False, keep: bool = False) -> JudgedRun:
        baseline_run = self._for_mode(baseline_run, mode)
        # What the baseline lacks, the framework lacks. And without a baseline no other mode's refusal can be judged.
        if mode is baseline_run.mode or baseline_run.judgement.verdict in ("unsupported", ABORTED):
            result = JudgedRun(baseline_run, mode, baseline_run.outcome, baseline_run.judgement)
        else:
            outcome = self.session.run(baseline_run.graph, mode, keep=keep, screen=self.screens)
            result = self.judged(baseline_run, mode, outcome)
        return self.with_other_names([result])[0] if rename else result

    def _for_mode(self, baseline_run: BaselineRun, mode: Mode) -> BaselineRun:
        return baseline_run if baseline_run.mode.api is mode.api else self.run_baseline(baseline_run.reference, mode)

    def in_every_mode(self, graph: Graph, *, rename: bool = False) -> Iterator[JudgedRun]:
        baseline_run = self.run_baseline(graph)
        for mode in self.session.target.modes:
            baseline_run = self._for_mode(baseline_run, mode)
            yield self.in_windows(self.run_mode(baseline_run, mode, rename=rename))

    def in_windows(self, result: JudgedRun) -> JudgedRun:
        """For a deep graph that could not be checked sharply: the first short window of it that is wrong, if any is."""
        baseline_run, judgement = result.baseline_run, result.judgement
        if not is_deep(baseline_run.graph) or judgement.verdict not in _NOT_SHOWN_WRONG:
            return result
        if (result.resolution or 0) <= _SHARP_ENOUGH:
            return result
        if baseline_run.windows is None:
            baseline_run.windows = [self.run_baseline(graph, result.mode) for graph in windows(baseline_run.graph)]
        sound = [window for window in baseline_run.windows if window.outcome.status == "ran"]
        checked = []
        for start in range(0, len(sound), result.mode.scheduling.pack):
            checked += self.run_pack(sound[start : start + result.mode.scheduling.pack], result.mode)
        for window in checked:
            if window.judgement.verdict in _WRONG_NUMBERS:
                ops = window.baseline_run.graph.ops
                detail = f"with only ops {ops[0].name} to {ops[-1].name}, on recorded values: {window.judgement.detail}"
                return replace(window, judgement=replace(window.judgement, detail=detail))
        right = sum(window.judgement.passed for window in checked)
        remark = f"{right} of {len(baseline_run.windows)} short windows of the graph are right when run alone"
        return replace(result, judgement=replace(judgement, detail="; ".join(filter(None, [judgement.detail, remark]))))

    def run_pack(self, baseline_runs: Sequence[BaselineRun], mode: Mode, *, probe: bool = False) -> list[JudgedRun]:
        """A result for each graph, from as few compiles as their errors allow.

        If they fail to run together though each half runs, the whole pack is one more result.
        """
        if mode is self.framework.baseline_of(mode):
            return [self.run_mode(baseline_run, mode) for baseline_run in baseline_runs]
        return self._split_until_run(
            [self._for_mode(baseline_run, mode) for baseline_run in baseline_runs], mode, probe=probe
        )

    def runs_apart(self, mode: Mode) -> bool:
        """Whether the graphs of a pack stay programs of their own, so that an error in one costs the others nothing."""
        return self.screens and mode.screening.defers and self.session.has_short_cuts(mode)

    def renamed(self, baseline_runs: Sequence[BaselineRun], mode: Mode, *, probe: bool = False) -> list[JudgedRun]:
        """As `run_pack`, under other variable names and another hash seed."""
        return self._split_until_run(baseline_runs, mode, renamed=True, probe=probe)

    def with_own_names(self, renamed: JudgedRun) -> JudgedRun:
        """For a result under other names. Only one that is wrong needs a run under the graph's own."""
        if not renamed.judgement.is_reported:
            return renamed
        own = self.run_mode(renamed.baseline_run, renamed.mode)
        return own if own.judgement.is_finding else _unless_name_dependent(own, renamed)

    def with_other_names(self, results: Sequence[JudgedRun]) -> list[JudgedRun]:
        """The results of one mode, where each that is right only under its own names becomes `name-dependent`."""
        right = [
            result.baseline_run
            for result in results
            if result.outcome.status == "ran" and not result.judgement.is_finding
        ]
        others = {id(one.baseline_run): one for one in self.renamed(right, results[0].mode)} if right else {}
        return [_unless_name_dependent(result, others.get(id(result.baseline_run))) for result in results]

    def _split_until_run(
        self, baseline_runs: Sequence[BaselineRun], mode: Mode, *, renamed: bool = False, probe: bool = False
    ) -> list[JudgedRun]:
        hash_seed = OTHER_HASH_SEED if renamed else 0

        def graphs_of(members: Sequence[BaselineRun]) -> list[Graph]:
            return [under_other_names(member.graph) if renamed else member.graph for member in members]

        def run(members: Sequence[BaselineRun]) -> Outcome:
            return self.session.run(pack(graphs_of(members)), mode, hash_seed, screen=self.screens, probe=probe)

        if self.runs_apart(mode):
            outcomes = self.session.run_each(graphs_of(baseline_runs), mode, hash_seed, screen=True, probe=probe)
            return [self.judged(run, mode, outcome) for run, outcome in zip(baseline_runs, outcomes, strict=True)]
        results = []
        for members, outcome in isolate_failures(baseline_runs, run):
            if len(members) == 1:
                results.append(self.judged(members[0], mode, outcome))
            elif outcome.status == "ran":
                parts = zip(members, _parts([member.graph for member in members], outcome), strict=True)
                results += [self.judged(member, mode, part, members) for member, part in parts]
            elif outcome.status in FAILED_TO_RUN and not renamed:
                whole = self.run_baseline(pack([member.graph for member in members]), mode)
                results.append(self.judged(whole, mode, outcome))
        return results

    def judged(
        self, baseline_run: BaselineRun, mode: Mode, outcome: Outcome, pack_members: Sequence[BaselineRun] = ()
    ) -> JudgedRun:
        reference = self.reference(baseline_run.reference, mode)
        judgement = self._judge(reference, outcome, mode, baseline_run.outcome)
        if outcome.logged and judgement.verdict == "error":
            outcome = outcome.logged
        return JudgedRun(baseline_run, mode, outcome, judgement, pack_members, mode_reference=reference)


def _parts(graphs: Sequence[Graph], whole: Outcome) -> Iterator[Outcome]:
    for number, calls in enumerate(unpack(graphs, whole.calls)):
        activity = [note for note in whole.activity if is_of_member(note[1], number)]
        yield Outcome("ran", calls, activity=activity, is_screened=whole.is_screened)


def _unless_name_dependent(result: JudgedRun, other: JudgedRun | None) -> JudgedRun:
    if other is None or not other.judgement.is_finding:
        return result
    theirs = other.judgement
    detail = f"right as written, but {theirs.verdict} under other variable names and another hash seed: {theirs.detail}"
    judgement = replace(theirs, verdict="name-dependent", detail=detail)
    return replace(result, outcome=other.outcome, judgement=judgement, pack_members=(), renamed=other)
