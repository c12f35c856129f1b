"""A fixed set of small graphs, which shows how well a framework on some device agrees with the reference."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import Array, GraphError, holds_floats
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.runner import OutOfTime
from mutators.shrink.shapes import with_leaves
from oracles.conformance.examples import dtypes_of, example
from oracles.conformance.precision import rounding_checks, settings_checks
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.verdicts import ABORTED

Check = tuple[str, Graph]
_BATCH = 32


@dataclass
class Conformance:
    verdicts: dict[str, Counter[str]] = field(default_factory=dict)  # by mode
    failures: list[dict[str, str]] = field(default_factory=list)
    not_reached: int = 0  # the checks that there was no time for
    unchecked: list[dict[str, str]] = field(default_factory=list)  # those that ran, and could not be judged

    def add(self, check: str, result: JudgedRun) -> None:
        judgement, mode = result.judgement, result.mode.name
        self.verdicts.setdefault(mode, Counter())[judgement.verdict] += 1
        if judgement.is_reported or judgement.verdict == ABORTED:
            what = {"verdict": judgement.verdict, "detail": judgement.detail[:2000]}
            self.failures.append({"check": check, "mode": mode, **what, "graph": to_text(result.baseline_run.graph)})
        # An op or a dtype that the framework lacks is counted among the verdicts. There is nothing to check in it.
        elif not judgement.passed and judgement.verdict != "unsupported":
            self.unchecked += [{"what": f"{check} in {mode}", "why": str(one)} for one in judgement.unchecked]


def run_conformance(examiner: Examiner, modes: Sequence[Mode]) -> Conformance:
    """Until the session's deadline. Every mode gets the checks of settings, and the main compiler all the others."""
    optimised = [mode for mode in modes if mode is not examiner.framework.baseline_of(mode)]
    main = sorted((mode for mode in optimised if mode.api is None), key=lambda mode: -mode.scheduling.weight)[:1]
    others = [*rounding_checks(), *((f"{op}:{dtype}", example(op, dtype)) for op in OPS for dtype in dtypes_of(op))]
    batches = [(list(settings_checks()), optimised)]
    batches += [(others[start : start + _BATCH], main) for start in range(0, len(others), _BATCH)]
    conformance = Conformance(not_reached=sum(len(checks) for checks, _ in batches))
    with suppress(OutOfTime):
        for checks, its_modes in batches:
            for name, result in _results(examiner, checks, its_modes):
                conformance.add(name, result)
            conformance.not_reached -= len(checks)
    return conformance


def _results(examiner: Examiner, checks: Sequence[Check], modes: Sequence[Mode]) -> Iterator[tuple[str, JudgedRun]]:
    names, sound = {}, []
    for name, graph in checks:
        run = _judgeable_run(examiner, graph)
        names[run.graph.digest] = name
        yield name, examiner.run_mode(run, run.mode)
        if run.is_sound:
            sound.append(run)
    for mode in modes:
        # One gradient changes how a whole pack is compiled.
        for _, group in groupby(sound, key=lambda run: bool(run.graph.gradients)):
            runs = list(group)
            for start in range(0, len(runs), mode.scheduling.pack):
                for result in examiner.run_pack(runs[start : start + mode.scheduling.pack], mode):
                    yield names.get(result.baseline_run.graph.digest, "several together"), result


def _judgeable_run(examiner: Examiner, graph: Graph) -> BaselineRun:
    """Runs the baseline. Where rounding in a half type would hide any fault, the check gets easier inputs."""
    run = examiner.run_baseline(graph)
    for make_easier in _EASIER_INPUTS:
        if run.judgement.verdict != "inconclusive":
            break
        with suppress(GraphError):
            run = examiner.run_baseline(with_leaves(run.graph, make_easier))
    return run


def _shorter(_node: Node, array: Array) -> Array:
    return np.array(array[tuple(slice(size // 16 if size > 16 else size) for size in array.shape)])


def _smaller(_node: Node, array: Array) -> Array:
    return np.array(array / 8, array.dtype) if holds_floats(array) else array


def _of_one_sign(_node: Node, array: Array) -> Array:
    return np.array(abs(array))


_EASIER_INPUTS = (_of_one_sign, _smaller, _shorter, _shorter)
