"""Runs graphs in a framework's modes and judges them. Campaigns, replay and the shrinker all go through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import is_of_member, pack, unpack
from fuzzer.targets.framework import Mode
from fuzzer.targets.session import Outcome, Session
from oracles.drift import DriftRule
from oracles.judge import judge
from oracles.names import OTHER_HASH_SEED, under_other_names
from oracles.reference import Reference
from oracles.verdicts import ABORTED, FAILED_TO_RUN, Judgement


@dataclass
class Subject:
    """A graph, with what the reference and the baseline make of it."""

    reference: Reference
    outcome: Outcome
    judgement: Judgement
    baseline: Mode
    on_cpu: Outcome | None = None  # what the baseline gave there, if it ran on a GPU
    origin: int | None = None  # in a campaign, the number of the generated graph; a pack has none

    @property
    def graph(self) -> Graph:
        return self.reference.graph


@dataclass
class Result:
    subject: Subject
    mode: Mode
    outcome: Outcome
    judgement: Judgement
    company: Sequence[Subject] = field(default=())  # the pack that it ran in, if it was not alone
    renamed: "Result | None" = None  # if it is name-dependent, what it gave under the other names


class Examiner:
    def __init__(self, session: Session, drift: DriftRule | None = None) -> None:
        self.against: Examiner | None = None  # if there is one, only failures that it passes are wanted
        self.session = session
        self.framework = session.framework
        self.baseline = session.framework.baseline
        self.drift = drift or DriftRule()

    def reference(self, graph: Graph) -> Reference:
        return Reference(graph, self.framework)

    def subject(self, graph: Graph | Reference, mode: Mode | None = None) -> Subject:
        """Runs the baseline, or the one that `mode` is compared with."""
        reference = graph if isinstance(graph, Reference) else self.reference(graph)
        baseline = self.framework.baseline_of(mode or self.baseline)
        outcome = self.session.run(reference.graph, baseline)
        on_cpu = self._on_cpu(reference.graph, baseline) if outcome.status == "ran" else None
        judgement = judge(reference, outcome, on_cpu, self.drift)
        if judgement.verdict == "drift":
            judgement = replace(judgement, detail=judgement.detail.replace("in the baseline", "on the CPU"))
        return Subject(reference, outcome, judgement, baseline, on_cpu)

    def _on_cpu(self, graph: Graph, baseline: Mode) -> Outcome | None:
        if self.session.on_cpu is None or "cpu" not in baseline.devices:
            return None
        self.session.on_cpu.deadline = self.session.deadline
        return self.session.on_cpu.run(graph, baseline)

    def examine(self, graph: Graph, mode: Mode, *, rename: bool = False) -> Result:
        return self.alone(self.subject(graph, mode), mode, rename=rename)

    def alone(self, subject: Subject, mode: Mode, *, rename: bool = False, keep: bool = False) -> Result:
        subject = self._for_mode(subject, mode)
        # What the baseline lacks, the framework lacks. And without a baseline no other mode's refusal can be judged.
        if mode is subject.baseline or subject.judgement.verdict in ("unsupported", ABORTED):
            result = Result(subject, mode, subject.outcome, subject.judgement)
        else:
            result = self._judged(subject, mode, self.session.run(subject.graph, mode, keep=keep))
        return self.with_other_names([result])[0] if rename else result

    def is_inherited(self, result: Result) -> bool:
        """Whether the other target does not pass it either: in the same mode, or else in those that were named."""
        if self.against is None:
            return False
        other = self.against.session
        other.deadline = self.session.deadline
        same = [
            mode
            for mode in other.target.modes
            if (other.target.name, mode.name) == (self.framework.name, result.mode.name)
        ]
        modes = same or other.target.modes[: None if other.target.mode_names else 1]
        passes = ("ok", "drift") if result.judgement.is_finding else ("ok",)
        theirs = (self.against.examine(result.subject.graph, mode, rename=bool(result.renamed)) for mode in modes)
        return any(one.judgement.verdict not in passes for one in theirs)

    def _for_mode(self, subject: Subject, mode: Mode) -> Subject:
        return subject if subject.baseline.api is mode.api else self.subject(subject.reference, mode)

    def in_every_mode(self, graph: Graph, *, rename: bool = False) -> Iterator[Result]:
        subject = self.subject(graph)
        for mode in self.session.target.modes:
            subject = self._for_mode(subject, mode)
            yield self.alone(subject, mode, rename=rename)

    def packed(self, subjects: Sequence[Subject], mode: Mode, *, probe: bool = False) -> list[Result]:
        """A result for each subject, from as few compiles as their errors allow.

        If they fail to run together though each half runs, the whole pack is one more result.
        """
        if mode is self.framework.baseline_of(mode):
            return [self.alone(subject, mode) for subject in subjects]
        return self._split_until_run([self._for_mode(one, mode) for one in subjects], mode, probe=probe)

    def renamed(self, subjects: Sequence[Subject], mode: Mode) -> list[Result]:
        """As `packed`, under other variable names and another hash seed."""
        return self._split_until_run(subjects, mode, renamed=True)

    def with_other_names(self, results: Sequence[Result]) -> list[Result]:
        """The results of one mode, where each that is right only under its own names becomes `name-dependent`."""
        right = [one.subject for one in results if one.outcome.status == "ran" and not one.judgement.is_finding]
        others = {id(one.subject): one for one in self.renamed(right, results[0].mode)} if right else {}
        return [_unless_name_dependent(result, others.get(id(result.subject))) for result in results]

    def _split_until_run(
        self, subjects: Sequence[Subject], mode: Mode, *, renamed: bool = False, probe: bool = False
    ) -> list[Result]:
        if not subjects:
            return []
        graphs = [under_other_names(subject.graph) if renamed else subject.graph for subject in subjects]
        outcome = self.session.run(pack(graphs), mode, OTHER_HASH_SEED * renamed, is_pack=len(graphs) > 1, probe=probe)
        if len(subjects) == 1:
            return [self._judged(subjects[0], mode, outcome)]
        if outcome.status == "ran":
            parts = zip(subjects, _parts(graphs, outcome), strict=True)
            return [self._judged(subject, mode, part, subjects) for subject, part in parts]
        half = len(subjects) // 2
        results = [
            one
            for part in (subjects[:half], subjects[half:])
            for one in self._split_until_run(part, mode, renamed=renamed, probe=probe)
        ]
        if outcome.status in FAILED_TO_RUN and not renamed and all(one.outcome.status == "ran" for one in results):
            results.append(self._judged(self.subject(pack(graphs), mode), mode, outcome))
        return results

    def _judged(self, subject: Subject, mode: Mode, outcome: Outcome, company: Sequence[Subject] = ()) -> Result:
        promise = mode.deterministic is not None
        judgement = judge(subject.reference, outcome, subject.outcome, self.drift, deterministic=promise)
        return Result(subject, mode, outcome, judgement, company)


def _parts(graphs: Sequence[Graph], whole: Outcome) -> Iterator[Outcome]:
    for number, calls in enumerate(unpack(graphs, whole.calls)):
        yield Outcome("ran", calls, activity=[note for note in whole.activity if is_of_member(note[1], number)])


def _unless_name_dependent(result: Result, other: Result | None) -> Result:
    if other is None or not other.judgement.is_finding:
        return result
    theirs = other.judgement
    detail = f"right as written, but {theirs.verdict} under other variable names and another hash seed: {theirs.detail}"
    judgement = Judgement("name-dependent", detail, theirs.signature, theirs.place)
    return Result(result.subject, result.mode, other.outcome, judgement, renamed=other)
