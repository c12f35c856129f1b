"""Runs a graph in a framework's baseline and in its other modes, and judges each run.

Campaigns, replay and the shrinker all go through here. Packs, screens, windows and other names have files of their own.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import pack
from fuzzer.graph.text.parser import parse
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.native.eager import SessionEager
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from oracles.drift import DriftRule
from oracles.envelope.interval import Interval
from oracles.judge import judge, permitted_at, resolution
from oracles.lazy import passes_lazily
from oracles.native.reference import NativeReference
from oracles.native.refusals import judge_refused, owes_error
from oracles.objects import ObjectReference
from oracles.packs import PackedOutcome, run_packed
from oracles.portable import PortableReference
from oracles.reference import GraphReference
from oracles.verdicts import ABORTED, OK, Judgement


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
    owes_error: bool = False  # the baseline refuses the graph's last call, and the other modes must too

    @property
    def is_sound(self) -> bool:
        """Whether other modes should run it. They would repeat a baseline's failure, or lose their pack to it."""
        return self.owes_error or (self.outcome.status == "ran" and not self.judgement.is_finding)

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
        if self.outcome.status != "ran" or self.baseline_run.owes_error:
            return None
        return resolution(self.reference, self.outcome)


@dataclass(eq=False)
class Examiner:
    session: Session
    drift: DriftRule = field(default_factory=DriftRule)
    # This is set once the user wants the best that shrinking has found so far.
    interrupted: threading.Event = field(default_factory=threading.Event)
    # References and graphs go on asking the baseline after the step that made them, so `asking` does not affect these.
    reference_session: Session | None = None
    eager: SessionEager | None = None
    is_lazy: bool = False  # see `lazily`

    def __post_init__(self) -> None:
        if self.reference_session is None:
            self.reference_session = self.session
            self.eager = SessionEager(self.session) if self.session.framework.native else None

    @property
    def framework(self) -> Framework:
        return self.session.framework

    @property
    def baseline(self) -> Mode:
        return self.framework.baseline

    def until(self, deadline: float) -> "Examiner":
        """Gives an examiner for one job. Nothing that it does goes on past the deadline."""
        return Examiner(self.session.asking(deadline=deadline), self.drift)

    def asking(self, **changes: Any) -> Self:
        """Gives an examiner for one step, with these changes to its `Request`. A baseline takes only the deadline."""
        return replace(self, session=self.session.asking(**changes))

    def screening(self, screens: bool = True) -> Self:
        return self.asking(screens=screens)

    def lazily(self, is_lazy: bool = True) -> Self:
        """Gives an examiner that passes a result which agrees with a plain evaluation, without its envelope.

        Its findings are the same. Its `ok` has no detail, and may come where the resolution alone would be too coarse.
        """
        return replace(self, is_lazy=is_lazy)

    def refresh(self, mode: Mode) -> None:
        """Makes the next stock run in this mode use a process that has run no other program."""
        self.session.refresh(mode)

    def check_interruption(self) -> None:
        if self.interrupted.is_set():
            raise OutOfTime

    def reference(self, graph: Graph | GraphReference, mode: Mode | None = None) -> GraphReference:
        baseline = self.framework.baseline_of(mode or self.baseline)
        allowances = self.framework.allowances_for(mode or self.baseline, self.session.target.device)
        if not isinstance(graph, Graph):
            if graph.serves(baseline):
                return graph.under(allowances)
            graph = graph.graph
        assert self.reference_session is not None
        if graph.objects:
            return ObjectReference(graph, self.reference_session, baseline)
        if not graph.is_portable or baseline.contract.is_own_reference:
            return NativeReference(
                graph.with_eager(self.eager) if self.eager else graph, self.reference_session, baseline
            )
        return PortableReference(graph, allowances)

    def _judge(self, reference: GraphReference, outcome: Outcome, mode: Mode, baseline: Outcome | None) -> Judgement:
        is_baseline = mode is self.framework.baseline_of(mode)
        is_promised = mode.contract.is_deterministic and not is_baseline
        drift = self.drift.for_graph(reference.graph)
        if self.is_lazy and passes_lazily(reference, outcome, baseline, drift):
            return OK
        judgement = judge(reference, outcome, baseline, drift, deterministic=is_promised)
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
        outcome, twin = self.session.plain().run(reference.graph, baseline), self.session.cpu_twin(baseline)
        on_cpu = twin.run(reference.graph, baseline) if twin and outcome.status == "ran" else None
        judgement = self._judge(reference, outcome, baseline, on_cpu)
        if judgement.verdict == "drift":
            judgement = replace(judgement, detail=judgement.detail.replace("in the baseline", "on the CPU"))
        is_owed = owes_error(reference.graph, outcome, self.framework)
        return BaselineRun(reference, outcome, judgement, baseline, on_cpu, owes_error=is_owed)

    def parse(self, text: str) -> Graph:
        """Native calls of this framework are typed by it. Those of another need the types that printed text has."""
        eager = self.eager
        return parse(text, eager_for=lambda call: eager if eager and call.dialect is eager.dialect else None)

    def baseline_for(self, baseline_run: BaselineRun, mode: Mode) -> BaselineRun:
        """Gives this run of a baseline, or a new one if the mode is compared with another baseline."""
        if baseline_run.mode.api is mode.api:
            return baseline_run
        return self.run_baseline(baseline_run.reference, mode)

    def examine(self, graph: Graph, mode: Mode) -> JudgedRun:
        return self.run_mode(self.run_baseline(graph, mode), mode)

    def run_mode(self, baseline_run: BaselineRun, mode: Mode) -> JudgedRun:
        baseline_run = self.baseline_for(baseline_run, mode)
        # What the baseline lacks, the framework lacks. And without a baseline no other mode's refusal can be judged.
        if mode is baseline_run.mode or baseline_run.judgement.verdict in ("unsupported", ABORTED):
            return JudgedRun(baseline_run, mode, baseline_run.outcome, baseline_run.judgement)
        return self.judged(baseline_run, mode, self.session.run(baseline_run.graph, mode))

    def run_pack(self, baseline_runs: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
        """Gives a result for each graph. If they fail together though each half runs, the pack is one more result."""
        if mode is self.framework.baseline_of(mode):
            return [self.run_mode(baseline_run, mode) for baseline_run in baseline_runs]
        runs = [self.baseline_for(baseline_run, mode) for baseline_run in baseline_runs]
        return self.judged_pack(runs, mode, run_packed(self.session, [run.graph for run in runs], mode))

    def judged_pack(self, runs: Sequence[BaselineRun], mode: Mode, packed: Sequence[PackedOutcome]) -> list[JudgedRun]:
        results = []
        for one in packed:
            members = [runs[place] for place in one.company]
            if one.place is None:
                whole = self.run_baseline(pack([member.graph for member in members]), mode)
                results.append(self.judged(whole, mode, one.outcome))
            else:
                results.append(self.judged(runs[one.place], mode, one.outcome, members))
        return results

    def judged(
        self, baseline_run: BaselineRun, mode: Mode, outcome: Outcome, pack_members: Sequence[BaselineRun] = ()
    ) -> JudgedRun:
        reference = self.reference(baseline_run.reference, mode)
        if baseline_run.owes_error:
            judgement = judge_refused(baseline_run.graph, baseline_run.outcome, outcome, reference.name)
        else:
            judgement = self._judge(reference, outcome, mode, baseline_run.outcome)
        if outcome.logged and judgement.verdict == "error":
            outcome = outcome.logged
        return JudgedRun(baseline_run, mode, outcome, judgement, pack_members, mode_reference=reference)
