"""Runs entries on a target, and compares each verdict with the recorded one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from corpus.replay.control import Controls, passes, tried_again
from corpus.replay.files import framework_of
from corpus.replay.models import FirstFault, model_results
from corpus.replay.plan import Entry, Record, check_mode
from corpus.replay.reference import held_results
from corpus.store.builds import version_number
from corpus.store.finding import Finding
from corpus.store.passing import Passing
from fuzzer.graph.graph import Graph
from fuzzer.log import log
from fuzzer.targets.framework import Mode
from fuzzer.targets.install.machine import hardware
from fuzzer.targets.target import Installed, find_mode, why_unavailable
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.names import NAME_DEPENDENT, varying_names
from oracles.verdicts import FAILED_TO_RUN, FINDINGS, REPORTED, Judgement, Result, Unchecked
from oracles.windows import in_every_mode

CHANGES = ("failing-anew", "still-failing", "fixed", "still-passing", "not-run")

_FOREIGN = Judgement("unsupported", "native: the graph has another framework's own calls", "native")


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    target: Installed
    version: str
    mode: str
    judgement: Judgement
    recorded: str = ""  # the verdict that this mode had, if there is one
    change: str = ""  # one of CHANGES, or empty if there is nothing to compare with
    resolution: float | None = None  # None if no values came back
    first_fault: FirstFault | None = None  # for a model that fails

    @property
    def is_baseline(self) -> bool:
        framework = self.target.framework
        mode = framework.mode_named(self.mode)
        return mode is not None and mode is framework.baseline_of(mode)

    @property
    def is_passing_control(self) -> bool:
        """Whether this is a model's baseline, which passed, and which ran only as the control for other modes."""
        if not (self.entry.model and self.is_baseline and self.judgement.passed) or self.entry.model.reference:
            return False
        has_others = any(mode is not self.target.framework.baseline_of(mode) for mode in self.target.modes)
        return has_others and self.mode not in self.target.mode_names


class Replayer:
    """Runs entries on one target."""

    def __init__(self, examiner: Examiner, controls: Controls) -> None:
        self._examiner, self._controls = examiner, controls
        self._target, self._version = examiner.session.target, examiner.session.version()

    def replay(self, entries: Sequence[Entry]) -> Iterator[Replayed]:
        records = filter(None, map(self._own_record, entries))
        differences = (text for record in records for text in _differences(record, self._target, self._version))
        for difference in dict.fromkeys(differences):
            log.info(f"note: {difference}")
        for entry in entries:
            if entry.model and framework_of(entry.model.file.library).name == self._target.name:
                yield from self._of_model(entry)
            elif entry.graph is None:
                yield from (self._replayed(entry, mode.name, _FOREIGN) for mode in self._target.modes)
            else:
                yield from self._of_graph(entry, entry.graph)

    def _replayed(self, entry: Entry, mode: str, judgement: Judgement) -> Replayed:
        return Replayed(entry, self._target, self._version, mode, judgement)

    def _own_record(self, entry: Entry) -> Record | None:
        """What another framework made of a graph says nothing of this one."""
        return entry.record if entry.record and entry.record.framework == self._target.name else None

    def _of_model(self, entry: Entry) -> Iterator[Replayed]:
        assert entry.model is not None
        results = held_results if entry.model.reference else model_results
        examiner = varying_names(self._examiner, False)
        for result in results(examiner, entry.model, log.info, gradients=entry.with_gradients):
            replayed = self._replayed(entry, result.mode.name, result.judgement)
            yield replace(replayed, resolution=result.resolution, first_fault=result.first_fault)

    def _of_graph(self, entry: Entry, graph: Graph) -> Iterator[Replayed]:
        record = self._own_record(entry)
        recorded, own_mode = _recorded(record), self._mode_of(record)
        if record and own_mode and (reason := why_unavailable(own_mode, self._target.device)):
            judgement = Judgement("unsupported", f"this mode {reason}", "mode")
            yield replace(
                self._replayed(entry, record.mode, judgement), recorded=recorded[record.mode], change="not-run"
            )
            own_mode = None
        for result in self._results(graph, entry.record, own_mode):
            before = recorded.get(result.mode.name, "")
            change, doubt = self._change(entry, before, result)
            judgement = result.judgement
            if doubt:
                judgement = replace(judgement, unchecked=(*judgement.unchecked, doubt))
            replayed = self._replayed(entry, result.mode.name, judgement)
            yield replace(replayed, recorded=before, change=change, resolution=result.resolution)

    def _mode_of(self, record: Record | None) -> Mode | None:
        """The mode that a record was made in, unless the user has asked only for others."""
        if record is None:
            return None
        if self._target.mode_names and record.mode not in (mode.name for mode in self._target.modes):
            return None
        check_mode(record, self._target.custom)
        return find_mode(self._examiner.framework, record.mode)

    def _results(self, graph: Graph, record: Record | None, own_mode: Mode | None) -> Iterator[JudgedRun]:
        examiner = self._examiner
        if isinstance(record, Passing) and record.framework == self._target.name:
            if own_mode:
                yield examiner.examine(graph, own_mode)
            return
        finding = record if isinstance(record, Finding) else None
        if finding and finding.verdict == NAME_DEPENDENT:
            examiner = varying_names(examiner)
        for result in in_every_mode(examiner, graph):
            if finding and finding.is_flaky and result.mode is own_mode:
                yield tried_again(examiner, finding, finding.mode)
            else:
                yield result
        if record is None and not self._target.mode_names:
            further = [mode for mode in examiner.framework.modes if mode.scheduling.is_replayed]
            further += [mode for mode in examiner.framework.modes if mode.scheduling.is_for_objects and graph.objects]
            yield from (examiner.examine(graph, mode) for mode in further if mode not in self._target.modes)
        if finding and own_mode and all(mode is not own_mode for mode in self._target.modes):
            yield tried_again(examiner, finding, finding.mode)

    def _should_be_fixed(self, entry: Entry, finding: Finding) -> bool:
        """A bucket that a retest has closed still fails where it was found, and on any version before its fix."""
        if not entry.fixed_in:
            return entry.is_marked_fixed
        is_where_found = (self._version, self._target.build or "") == (finding.framework_version, finding.build)
        return not is_where_found and version_number(self._version) >= version_number(entry.fixed_in)

    def _change(self, entry: Entry, before: str, result: JudgedRun) -> tuple[str, Unchecked | None]:
        """How the result compares with the recorded verdict. With `not-run`, it may also say what is in doubt."""
        record, now = self._own_record(entry), result.judgement
        finding = record if isinstance(record, Finding) else None
        if now.result is Result.FAILED:
            if finding and not self._should_be_fixed(entry, finding) and _is_as_recorded(finding, before, now.verdict):
                return "still-failing", None
            if not before:
                return "", None
            # What an earlier graph left behind in the process must not fail a gate. Nor does that make it a pass.
            if confirm(self._examiner, result):
                return "failing-anew", None
            return "not-run", Unchecked("this failure", "it did not show again in a fresh process")
        if before not in ("ok", *REPORTED):
            return "", None
        if not (passes(result, finding) if finding and before != "ok" else now.is_right):
            return "not-run", None
        if before == "ok":
            return "still-passing", None
        if before == now.verdict:
            return "still-failing", None
        assert finding is not None
        if problem := self._controls.problem(finding, result.mode.name, self._target.device):
            return "not-run", Unchecked("whether it is fixed", problem)
        return "fixed", None


def _is_as_recorded(finding: Finding, before: str, now: str) -> bool:
    """An error that has become a wrong value is a new failure. Only a flaky bug may show in several ways."""
    if finding.is_flaky and (before or finding.verdict) in FINDINGS and finding.verdict not in FAILED_TO_RUN:
        return True
    # A finding that was never shrunk has run in its own mode alone. In the others, its verdict is no news.
    return now == (before or finding.verdict)


def _differences(record: Record, target: Installed, version: str) -> Iterator[str]:
    if record.framework_version != version:
        yield f"recorded on {target.name} {record.framework_version}, and replayed on {version}"
    if (record.device, record.hardware) != (target.device, here := hardware(target.device)):
        yield f"recorded on {record.device} ({record.hardware}), and replayed on {target.device} ({here})"


def _recorded(record: Record | None) -> dict[str, str]:
    """The verdict that each mode had."""
    if record is None:
        return {}
    if isinstance(record, Passing):
        return {record.mode: "ok"}
    # In the other modes, a flaky bug may have passed or failed by chance.
    return {record.mode: record.verdict} if record.is_flaky else {**record.verdicts, record.mode: record.verdict}
