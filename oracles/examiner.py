"""Runs graphs in a framework's modes and judges them. Campaigns, replay and the shrinker all go through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fuzzer.graph.graph import Graph
from fuzzer.graph.pack import pack, unpack
from fuzzer.targets.framework import Mode
from fuzzer.targets.session import Outcome, Session
from oracles.drift import DriftRule
from oracles.judge import judge
from oracles.reference import Reference
from oracles.verdicts import ABORTED, FAILED_TO_RUN, Judgement


@dataclass
class Subject:
    """A graph, with what the reference and the baseline make of it."""

    reference: Reference
    outcome: Outcome
    judgement: Judgement
    origin: str = ""  # in a campaign, the digest of the generated graph; a pack has none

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


class Examiner:
    def __init__(self, session: Session, drift: DriftRule | None = None) -> None:
        self.session = session
        self.framework = session.framework
        self.baseline = session.framework.baseline
        self.drift = drift or DriftRule()

    def reference(self, graph: Graph) -> Reference:
        return Reference(graph, sums_in_half=self.framework.sums_in_half)

    def subject(self, graph: Graph | Reference) -> Subject:
        """Runs the baseline."""
        reference = graph if isinstance(graph, Reference) else self.reference(graph)
        outcome = self.session.run(reference.graph, self.baseline)
        return Subject(reference, outcome, judge(reference, outcome))

    def alone(self, subject: Subject, mode: Mode) -> Result:
        # What the baseline lacks, the framework lacks. And without a baseline no other mode's refusal can be judged.
        if mode is self.baseline or subject.judgement.verdict in ("unsupported", ABORTED):
            return Result(subject, mode, subject.outcome, subject.judgement)
        return self._judged(subject, mode, self.session.run(subject.graph, mode))

    def in_every_mode(self, graph: Graph, modes: Sequence[Mode] | None = None) -> Iterator[Result]:
        subject = self.subject(graph)
        for mode in modes or self.session.target.modes:
            yield self.alone(subject, mode)

    def packed(self, subjects: Sequence[Subject], mode: Mode) -> list[Result]:
        """A result for each subject, from as few compiles as their errors allow.

        If they fail to run together though each half runs, the whole pack is one more result.
        """
        if len(subjects) <= 1 or mode is self.baseline:
            return [self.alone(subject, mode) for subject in subjects]
        graphs = [subject.graph for subject in subjects]
        outcome = self.session.run(pack(graphs), mode)
        if outcome.status == "ran":
            parts = zip(subjects, unpack(graphs, outcome.calls), strict=True)
            return [self._judged(subject, mode, Outcome("ran", calls), subjects) for subject, calls in parts]
        half = len(subjects) // 2
        results = self.packed(subjects[:half], mode) + self.packed(subjects[half:], mode)
        if outcome.status in FAILED_TO_RUN and all(result.outcome.status == "ran" for result in results):
            results.append(self._judged(self.subject(pack(graphs)), mode, outcome))
        return results

    def _judged(self, subject: Subject, mode: Mode, outcome: Outcome, company: Sequence[Subject] = ()) -> Result:
        return Result(subject, mode, outcome, judge(subject.reference, outcome, subject.outcome, self.drift), company)
