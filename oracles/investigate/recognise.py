"""Recognises a failure as a bug that is known already, so that it is counted and not shrunk again.

A bug is recognised only by proof, since a wrong guess would hide a new bug. These are the proofs, the strongest first:

- An error has the bug's signature, and was raised in the bug's place if that is known.
- The bug's mend found its own condition in the compiler, and the failure is gone once it has acted.
- The graph has the bug's pattern, and the failure is gone without the part of the compiler that the bug is in.
- The graph has the bug's pattern, and is right without it. If a switch cures the bug, it must cure this failure too.
"""

from collections.abc import Iterable, Sequence

from fuzzer.graph.calls import changed_arguments
from fuzzer.graph.extremes import has_extreme_value
from fuzzer.graph.graph import Graph
from fuzzer.graph.objects.editing import without_nodes
from fuzzer.graph.patterns import Pattern, ends_of
from fuzzer.graph.rewrite.subgraphs import cut
from fuzzer.targets.mode import Mode
from fuzzer.targets.run.place import place_of
from mutators.shrink.structure import tried
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import ConfirmedFailure, is_same_failure
from oracles.investigate.records import KnownBug
from oracles.investigate.switches import is_cured
from oracles.names import suited_to

# For a bug's verdict, the other verdicts that it can lead to. A wrong shape or dtype can lead to any.
_SPREADS_TO = {
    "wrong-value": ("nonfinite", "wrong-gradient", "drift"),
    "clobbered-input": ("wrong-value", "nonfinite"),
}


def recognise(examiner: Examiner, suspect: JudgedRun, known: Sequence[KnownBug]) -> KnownBug | JudgedRun:
    """Gives the known bug that explains a failure, or else the failure to investigate.

    If the graph still fails once a known pattern is cut out of it, that smaller failure is the one to investigate.
    Otherwise the shrinker might slide back to the known bug.
    """
    related = [bug for bug in known if _is_related(bug, examiner, suspect)]
    for bug in related:
        if _has_error_of(bug, suspect):
            return bug
    trials = _Trials(examiner, suspect)
    possible = [bug for bug in related if not bug.signature and could_cause(bug, suspect.judgement.verdict)]
    if mended := _by_mend(trials, [bug for bug in possible if bug.mend]):
        return mended
    shown_alone: list[KnownBug] = []
    for bug in sorted(possible, key=lambda bug: -len(bug.pattern)):
        if bug.mend or not _meets_conditions_of(bug, suspect):
            continue
        if (bug.part or bug.switch_suffices) and trials.is_cured_like(bug):
            return bug
        for graph in _without_pattern(suspect.baseline_run.graph, bug.pattern):
            rest = suited_to(examiner, suspect).examine(graph, suspect.mode)
            # What is left must be shown right. If it could not be checked, it may hold another bug.
            is_right = rest.judgement.is_right and not suspect.judgement.verdict == rest.judgement.verdict == "drift"
            if is_right and trials.is_cured_like(bug):
                return bug
            if rest.judgement.is_reported and _is_related(bug, examiner, rest):
                beside = recognise(examiner, rest, [other for other in known if other is not bug])
                # If the rest is a known bug, what was cut out may still be a new one. So each must be shown alone.
                if not isinstance(beside, KnownBug) or bug in shown_alone:
                    return beside
                shown_alone.append(beside)
    return suspect


def beside_unproved(examiner: Examiner, suspect: JudgedRun, unproved: Sequence[KnownBug]) -> JudgedRun:
    """Gives what still fails once these bugs' patterns are cut out, or else the suspect.

    Nothing can prove that a failure is one of these bugs. But the shrinker might keep one, and lose a bug beside it.
    """
    for bug in unproved:
        if _is_related(bug, examiner, suspect) and _meets_conditions_of(bug, suspect):
            for graph in _without_pattern(suspect.baseline_run.graph, bug.pattern):
                rest = suited_to(examiner, suspect).examine(graph, suspect.mode)
                if rest.judgement.is_finding:
                    suspect = rest
    return suspect


class _Trials:
    """Runs one suspect with cures. Each is run at most once, however many bugs ask for it."""

    def __init__(self, examiner: Examiner, suspect: JudgedRun) -> None:
        self._examiner, self.suspect = suited_to(examiner, suspect), suspect
        self._results: dict[tuple[str, tuple[str, ...]], JudgedRun] = {}

    def acting(self, cures: Iterable[str]) -> list[str]:
        """Gives the cures that had something to do, if the failure is gone with them. Otherwise it gives none."""
        trial = self._run(self.suspect.mode, cures=tuple(cures))
        return trial.outcome.answer if trial.outcome.answer and self._is_cure(trial) else []

    def is_cured_like(self, bug: KnownBug) -> bool:
        """Whether the bug's part and switch cure this failure, as far as the bug has them."""
        mode = self.suspect.mode
        if bug.part and not self.acting([bug.part]):
            return False
        if not bug.switch_id:
            return True
        switch = next((switch for switch in mode.switches if switch.id == bug.switch_id), None)
        if switch is None:
            return bool(bug.part)
        # Beside a part, a switch that needs a new process would prove little more at several times the cost.
        if bug.part and self._needs_new_process(switch.mode):
            return True
        return self._is_cure(self._run(switch.mode, switch.id))

    def _is_cure(self, trial: JudgedRun) -> bool:
        """A failure that needs its pack, or stock settings, is gone in any trial. So those get a run with no cure."""
        suspect = self.suspect
        if not is_cured(trial, suspect):
            return False
        if suspect.pack_members or trial.outcome.is_screened != suspect.outcome.is_screened:
            return is_same_failure(self._run(suspect.mode), suspect)
        return True

    def _run(self, mode: Mode, switch_id: str = "", cures: tuple[str, ...] = ()) -> JudgedRun:
        if (switch_id, cures) not in self._results:
            examiner = self._examiner.asking(cures=cures, probes=False)
            if self._needs_new_process(mode):  # which must not take the place of the warm runner
                examiner = examiner.screening(False)
            self._results[switch_id, cures] = examiner.run_mode(self.suspect.baseline_run, mode)
        return self._results[switch_id, cures]

    def _needs_new_process(self, mode: Mode) -> bool:
        return mode.compilation.process_state != self.suspect.mode.compilation.process_state


def _by_mend(trials: _Trials, bugs: Sequence[KnownBug]) -> KnownBug | None:
    """Tries all mends in one compile. If several act, it gives a bug whose mend the others cannot do without."""
    by_mend = {bug.mend: bug for bug in bugs}
    if not (by_mend and trials.suspect.mode.instruments.parts):
        return None
    acting = trials.acting(by_mend)
    while len(acting) > 1 and (others := trials.acting(acting[1:])):
        acting = others
    return by_mend[acting[0]] if acting else None


def apart_from_known(
    examiner: Examiner, failure: ConfirmedFailure, known: Sequence[KnownBug]
) -> tuple[ConfirmedFailure, tuple[str, ...]]:
    """Gives the failure that is left once the known bugs are mended, and the mends to shrink it under.

    Without them the shrinker might keep a known bug that is beside the new one, or make one, as by joining two inputs.
    """
    result = failure.result
    mends = tuple(bug.mend for bug in known if bug.mend and _is_related(bug, examiner, result))
    if not (mends and result.mode.instruments.parts and result.outcome.status == "ran") or result.renamed:
        return failure, ()
    mended = examiner.asking(cures=mends).run_mode(result.baseline_run, result.mode)
    if not mended.judgement.is_finding:
        return failure, ()
    return (ConfirmedFailure(mended, 1, 1) if mended.outcome.answer else failure), mends


def steered(graph: Graph, known: Iterable[KnownBug]) -> Graph:
    """Gives the graph with these bugs' patterns cut out, so that what is left of it can show another."""
    for bug in known:
        graph = next((rest for rest in _without_pattern(graph, bug.pattern) if rest.ops), graph)
    return graph


def could_cause(bug: KnownBug, verdict: str) -> bool:
    """Whether the bug can make a graph get this verdict."""
    if bug.verdict in (verdict, "wrong-shape", "wrong-dtype"):
        return True
    return verdict in (*_SPREADS_TO.get(bug.verdict, ()), *bug.other_verdicts)


def _is_related(bug: KnownBug, examiner: Examiner, result: JudgedRun) -> bool:
    """Whether the bug and the failure are in one framework, and both in its baseline or both in its optimisations."""
    # The next op may hide a wrong dtype in the baseline, and let it through once that op is optimised away.
    is_let_through = bug.in_baseline and bug.verdict == result.judgement.verdict == "wrong-dtype"
    is_same_stage = bug.in_baseline == result.baseline_run.judgement.is_finding
    return bug.framework == examiner.framework.name and (is_same_stage or is_let_through)


def _has_error_of(bug: KnownBug, result: JudgedRun) -> bool:
    if not bug.signature or (bug.verdict, bug.signature) != (result.judgement.verdict, result.judgement.signature):
        return False
    if bug.needs_op and not any(bug.needs_op in node.op for node in result.baseline_run.graph.ops):
        return False
    return not bug.place or bug.place == place_of(result.outcome.log)


def _meets_conditions_of(bug: KnownBug, suspect: JudgedRun) -> bool:
    """Whether the failure has all that the bug is known to need, which takes no run to tell."""
    graph, mode = suspect.baseline_run.graph, suspect.mode
    has_switch = any(switch.id == bug.switch_id for switch in mode.switches)
    if not (has_switch or bug.shows_in(mode)):
        return False
    if bug.needs_extreme and suspect.judgement.verdict != "nonfinite" and not has_extreme_value(graph):
        return False
    if bug.changed_arguments and bug.changed_arguments != changed_arguments(graph):
        return False
    return bug.switch_suffices or bool(ends_of(bug.pattern, graph))


def _without_pattern(graph: Graph, pattern: Pattern) -> list[Graph]:
    """Cuts out the last op of each occurrence. Its operands become outputs, so that a bug before it still shows."""
    nodes = ends_of(pattern, graph)
    if nodes and graph.objects:
        return tried(without_nodes, graph, {node.name for node in nodes})
    outputs = dict.fromkeys([*graph.outputs, *(name for node in nodes for name in node.reads)])
    return tried(cut, graph, {name for node in nodes for name in node.names}, outputs) if nodes else []
