"""A fixed set of small graphs, which shows how well a framework on some device agrees with the reference."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

import numpy as np

from fuzzer.errors import InputError, MachineError, MisfuseError
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import Array, GraphError, holds_floats
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.catalogue import Catalogue, Entries
from fuzzer.targets.run.runner import OutOfTime
from mutators.shrink.shapes import with_leaves
from oracles.conformance.examples import dtypes_of, example
from oracles.conformance.native import NoSample, is_lost_to_device, sample_of
from oracles.conformance.precision import rounding_checks, settings_checks
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.selftest import RemovedMode, self_test
from oracles.verdicts import ABORTED, Judgement, Result

Check = tuple[str, Graph]
_BATCH = 32
MODES, PORTABLE, NATIVE, MODELS = "modes", "portable checks", "catalogue entries", "models"


@dataclass
class Conformance:
    modes: dict[str, str | None] = field(default_factory=dict)  # each one's problem in the self-test, if it has one
    verdicts: dict[str, Counter[str]] = field(default_factory=dict)  # by mode
    failures: list[dict[str, str]] = field(default_factory=list)
    unchecked: list[dict[str, str]] = field(default_factory=list)  # what ran, and could not be judged
    # By the kinds above: how many there are, and how many of those there was time for.
    planned: Counter[str] = field(default_factory=Counter)
    reached: Counter[str] = field(default_factory=Counter)

    @property
    def not_reached(self) -> int:
        return (self.planned - self.reached).total()

    def add(self, check: str, mode: Mode, judgement: Judgement, graph: Graph | None, *, must_pass: bool = True) -> None:
        self.verdicts.setdefault(mode.name, Counter())[judgement.verdict] += 1
        if judgement.is_reported or judgement.verdict == ABORTED:
            what = {"verdict": judgement.verdict, "detail": judgement.detail[:2000]}
            self.failures.append({"check": check, "mode": mode.name, **what, "graph": to_text(graph) if graph else ""})
        # An op or a dtype that the framework lacks is counted among the verdicts. There is nothing to check in it.
        elif must_pass and not judgement.passed and judgement.verdict != "unsupported":
            self.unchecked += [{"what": f"{check} in {mode.name}", "why": str(one)} for one in judgement.unchecked]


class ConformanceRun:
    """Works until its examiner's deadline, and then raises OutOfTime. `found` has what was done until then.

    Every mode gets the self-test and the checks of settings. The baseline and the main compiler get all the others.
    """

    def __init__(self, examiner: Examiner, catalogue: Catalogue | None) -> None:
        self._examiner, self._catalogue = examiner, catalogue
        self._waiting_modes = by_weight(examiner.session.target.modes[1:])
        self._portable = [*rounding_checks()]
        self._portable += [(f"{op}:{dtype}", example(op, dtype)) for op in OPS for dtype in dtypes_of(op)]
        self.main: list[Mode] = []  # the heaviest mode that works, once there is one
        self.found = Conformance({examiner.baseline.name: None})
        self.found.planned.update({MODES: len(self._waiting_modes) + 1, PORTABLE: len(self._portable)})
        self._no_entries = {"what": "native calls", "why": "the time ran out before the catalogue was read"}
        if catalogue:
            self.found.unchecked.append(self._no_entries)

    def find_main_mode(self) -> None:
        self._check(list(settings_checks()), [])
        self.found.reached[MODES] += 1
        while self._waiting_modes and not self.main:
            self._check_next_mode()

    def check_the_rest(self) -> None:
        """The kinds of checks take turns, so that a run which is cut short has seen some of each."""
        for _ in zip_longest(self._portable_batches(), self._native_batches(), self._other_modes()):
            pass

    def _other_modes(self) -> Iterator[None]:
        while self._waiting_modes:
            self._check_next_mode()
            yield

    def _check_next_mode(self) -> None:
        mode = self._waiting_modes.pop(0)
        try:
            self_test(self._examiner, mode)
        except RemovedMode:
            pass
        except InputError as error:
            self.found.modes[mode.name] = str(error)
        else:
            self.found.modes[mode.name] = None
            if mode is not self._examiner.framework.baseline_of(mode):
                self._check(list(settings_checks()), [mode], with_baseline=False)
                if not self.main and mode.api is None:
                    self.main = [mode]
        self.found.reached[MODES] += 1

    def _check(self, checks: Sequence[Check], modes: Sequence[Mode], *, with_baseline: bool = True) -> None:
        for name, result in _results(self._examiner, checks, modes):
            if with_baseline or result.mode is not self._examiner.baseline:
                self.found.add(name, result.mode, result.judgement, result.baseline_run.graph)

    def _portable_batches(self) -> Iterator[None]:
        for start in range(0, len(self._portable), _BATCH):
            self._check(batch := self._portable[start : start + _BATCH], self.main)
            self.found.reached[PORTABLE] += len(batch)
            yield

    def _native_batches(self) -> Iterator[None]:
        if self._catalogue is None:
            return
        while not self._catalogue.is_ready:
            if time.monotonic() > self._examiner.session.request.deadline:
                raise OutOfTime
            time.sleep(0.1)
            yield
        try:
            entries = self._catalogue.entries()
        except MachineError:
            raise
        except MisfuseError as error:
            self._no_entries["why"] = str(error)
            return
        self.found.unchecked.remove(self._no_entries)
        self.found.planned[NATIVE] = len(entries)
        # Related ops have neighbouring names, so each batch takes from the whole alphabet.
        names, batches = sorted(entries), -(-len(entries) // _BATCH)
        for start in range(batches):
            self._check_entries({name: entries[name] for name in names[start::batches]})
            self.found.reached[NATIVE] += len(names[start::batches])
            yield

    def _check_entries(self, entries: Entries) -> None:
        examiner, checks, reasons = self._examiner, [], {}
        for name, samples in entries.items():
            try:
                checks.append((name, sample_of(examiner, samples)))
            except NoSample as reason:
                reasons[name] = str(reason)
        for name, result in _results(examiner, checks, self.main):
            judgement = result.judgement
            self.found.add(name, result.mode, judgement, result.baseline_run.graph, must_pass=False)
            if result.mode is examiner.baseline and judgement.result is Result.NOT_CHECKED:
                reasons[name] = str(judgement.unchecked[0])
        for name, why in reasons.items():
            if is_lost_to_device(examiner, entries[name], why):
                self.found.unchecked.append({"what": f"{name}, which can be checked on the CPU", "why": why})


def by_weight(modes: Sequence[Mode]) -> list[Mode]:
    """Puts the mode that gets most of a campaign first."""
    return sorted(modes, key=lambda mode: -mode.scheduling.weight)


def _results(examiner: Examiner, checks: Sequence[Check], modes: Sequence[Mode]) -> Iterator[tuple[str, JudgedRun]]:
    names, sound = {}, []
    for name, graph in checks:
        run = _judgeable_run(examiner, graph)
        names[run.graph.digest] = name
        yield name, examiner.run_mode(run, run.mode)
        if run.is_sound and run.judgement.verdict != "undefined":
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
        if run.judgement.verdict != "inconclusive" or not graph.is_portable:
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
