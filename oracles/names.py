"""Name dependence: a result that is right as written, and wrong under other variable names and another hash seed."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzer.graph.rewrite.renaming import OTHER_HASH_SEED, under_other_names
from fuzzer.targets.framework import Mode
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.packs import run_packed

NAME_DEPENDENT = "name-dependent"


class _NameVarier(Examiner):
    """Runs each graph that passes a second time, under other names."""

    def run_mode(self, baseline_run: BaselineRun, mode: Mode) -> JudgedRun:
        return self._with_other_names([varying_names(self, False).run_mode(baseline_run, mode)], mode)[0]

    def run_pack(self, baseline_runs: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
        plain = varying_names(self, False)
        if any(run.origin is None for run in baseline_runs):
            return self._with_other_names(plain.run_pack(baseline_runs, mode), mode)
        # One set of generated names is as good as another, so a generated graph runs under its own only if it fails.
        results = []
        for other in renamed(plain, baseline_runs, mode):
            if other.judgement.is_reported:
                own = plain.asking(probes=False).run_mode(other.baseline_run, mode)
                results.append(own if own.judgement.is_finding else _combined(own, other))
            else:
                results.append(other)
        return results

    def refresh(self, mode: Mode) -> None:
        self.session.asking(hash_seed=OTHER_HASH_SEED).refresh(mode)

    def _with_other_names(self, results: Sequence[JudgedRun], mode: Mode) -> list[JudgedRun]:
        right = [one.baseline_run for one in results if one.outcome.status == "ran" and not one.judgement.is_finding]
        others = {id(one.baseline_run): one for one in renamed(self.asking(probes=False), right, mode)}
        return [_combined(result, others.get(id(result.baseline_run))) for result in results]


def varying_names(examiner: Examiner, is_wanted: bool = True) -> Examiner:
    """Gives the same examiner, with the check for name dependence or without it."""
    kind = _NameVarier if is_wanted else Examiner
    return kind(**vars(examiner))


def suited_to(examiner: Examiner, failure: JudgedRun) -> Examiner:
    """Gives the examiner that can show this failure again. It varies names only if the failure depends on them."""
    return varying_names(examiner, failure.renamed is not None)


def renamed(examiner: Examiner, baseline_runs: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
    """Runs and judges each graph under other variable names and another hash seed."""
    session = examiner.session.asking(hash_seed=OTHER_HASH_SEED)
    packed = run_packed(session, [under_other_names(run.graph) for run in baseline_runs], mode)
    return examiner.judged_pack(baseline_runs, mode, [one for one in packed if one.place is not None])


def _combined(own: JudgedRun, other: JudgedRun | None) -> JudgedRun:
    """Gives the result under the graph's own names, unless only the other names make it fail."""
    if other is None or not other.judgement.is_finding:
        return own
    theirs = other.judgement
    detail = f"right as written, but {theirs.verdict} under other variable names and another hash seed: {theirs.detail}"
    judgement = replace(theirs, verdict=NAME_DEPENDENT, detail=detail)
    return replace(own, outcome=other.outcome, judgement=judgement, pack_members=(), renamed=other)
