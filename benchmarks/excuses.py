"""What each rule that excuses something costs, for the tables of rules in benchmarks/native_power.py.

A planted fault is hidden by a rule if it is caught only once that rule is taken out, or if it passes only with the
rule. Where a rule leaves no reference to compare with, every fault that is not caught counts as hidden.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from harness import THIS_CHECKOUT

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.shadows import ShadowKind, shadows_module
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.envelope.interval import MAY_NAN, UNDEFINED, Interval
from oracles.examiner import Examiner
from oracles.judge import differs, judge
from oracles.native.bands import UNDECIDED
from oracles.native.reference import NativeReference
from oracles.resolution import BLIND
from oracles.statistical import MARGIN
from oracles.verdicts import Place

REFUSED = "undefined: the baseline refuses a call"
# The rule about saturation is measured as it acts on a CPU without VNNI, whichever CPU this is.
ALWAYS_PATCHED = {"onnxruntime": {"cpu_saturates": "lambda: True"}}
# This follows a program. It patches the shadows only while that program runs, since its runner goes on to others.
PATCHING = """
def run(calls, sound_run=run):
    from contextlib import ExitStack
    from unittest import mock

    shadows = {shadows}
    with ExitStack() as stack:
        for name, text in {patches!r}.items():
            owner, _, attribute = name.rpartition(".")
            patched = getattr(shadows, owner) if owner else shadows
            stack.enter_context(mock.patch.object(patched, attribute, eval(text, vars(shadows))))
        return sound_run(calls)
"""
HEADINGS = ["Framework", "Rule", "Graphs that it applies to", "Faults in those", "Hidden", "Of those, passed"]


class Patched:
    """A session whose shadows have some names replaced. `patches` gives the source text of each new value."""

    def __init__(self, session: Session, patches: dict[str, str]) -> None:
        self._session, self.framework = session, session.framework
        patches = {**ALWAYS_PATCHED.get(self.framework.name, {}), **patches}
        self._ending = PATCHING.format(shadows=shadows_module(self.framework), patches=patches)

    def run(self, graph: Graph, mode: Mode, *, addition: str) -> Outcome:
        return self._session.run(graph, mode, addition=f"{addition}\n{self._ending}")

    run_guarded = run  # the guard is for GPUs


class Subject:
    """One graph's reference, from which others can be made that each lack one rule."""

    def __init__(self, examiner: Examiner, graph: Graph, baseline: Mode) -> None:
        self.session = examiner.session
        self.reference = NativeReference(graph.with_eager(examiner.eager), Patched(self.session, {}), baseline)

    def changed(self, patches: dict[str, str] | None = None, **attributes: object) -> NativeReference:
        """The reference with patches to its shadows, or with other attributes."""
        other = NativeReference(self.reference.graph, Patched(self.session, patches or {}), self.reference.baseline)
        vars(other).update({"plain_runs": self.reference.plain_runs, **attributes})
        return other

    def places(self) -> list[Place]:
        """The outputs of every call that has one right result."""
        reference = self.reference
        calls = [call for call in range(reference.call_count) if not reference.why_undefined(call)]
        return [Place(call, at) for call in calls for at in range(len(reference.graph.outputs))]

    def is_forward_float(self, place: Place) -> bool:
        is_gradient = self.reference.observed(place.call)[place.position].kind == "gradient"
        return not is_gradient and self.reference.expected(place).dtype.kind not in "biu"

    def no_element(self, place: Place, *_: object) -> np.ndarray:
        return np.zeros(self.reference.expected(place).shape, bool)


# Each function below gives the reference without one rule, or None if that rule does not apply to the graph.
def without_in_runner(kind: ShadowKind, name: str, text: str, subject: Subject) -> NativeReference | None:
    """The rule acts in shadows of this kind, and is taken out by giving `name` the value of `text`."""
    if not (places := subject.places()):
        return None
    other = subject.changed({name: text})
    ours, theirs = (one.runs.shadows(places[0].call, kind, range(1)).runs for one in (subject.reference, other))
    if ours and theirs and any(a.tobytes() != b.tobytes() for a, b in zip(ours[0], theirs[0], strict=True)):
        return other
    return None


def without_property(name: str, subject: Subject) -> NativeReference | None:
    return subject.changed(**{name: False}) if getattr(subject.reference, name) else None


def without_saturation(subject: Subject) -> NativeReference | None:
    runs = subject.reference.plain_runs
    if any(run.doubt for run in runs):
        return subject.changed(plain_runs=[replace(run, doubt="") for run in runs])
    return None


def without_nans_from_infinities(subject: Subject) -> NativeReference | None:
    places = [place for place in subject.places() if subject.is_forward_float(place)]
    if any(subject.reference.is_nan_from_infinity(place).any() for place in places):
        return subject.changed(is_nan_from_infinity=subject.no_element)
    return None


def without_dependence_on_nans(subject: Subject) -> NativeReference | None:
    places = [place for place in subject.places() if not subject.is_forward_float(place)]
    if any(subject.reference.depends_on_nonfinite(place).any() for place in places):
        return subject.changed(depends_on_nonfinite=subject.no_element)
    return None


def without_spreading_nans(subject: Subject) -> NativeReference | None:
    flags = subject.reference._flags
    if any((flags(place) & MAY_NAN).any() for place in subject.places()):
        return subject.changed(_flags=lambda place: flags(place) - (flags(place) & MAY_NAN))
    return None


def first_band(reference: NativeReference, place: Place) -> Interval:
    return next(islice(reference.bands(place), 1, None))


def without_wider_margin(subject: Subject) -> NativeReference | None:
    other = subject.changed(margin_without_digits=MARGIN)
    for place in subject.places():
        if differs(first_band(subject.reference, place).hi, first_band(other, place).hi).any():
            return other
    return None


def without_undecided_elements(subject: Subject) -> NativeReference | None:
    bands_of = subject.reference._bands_of

    def decided_bands(call: int, trial: int) -> list[Interval]:
        return [replace(band, flags=band.flags - (band.flags & UNDECIDED)) for band in bands_of(call, trial) or ()]

    for place in subject.places():
        if (bands := bands_of(place.call, 0)) and (bands[place.position].flags & UNDEFINED).any():
            return subject.changed(_bands_of=decided_bands)
    return None


def without_agreement(subject: Subject) -> NativeReference | None:
    reference = subject.reference
    if any((reference.sharpness(place, None).resolution or 0) > BLIND for place in subject.places()):
        return subject.changed(_errors=lambda place, band, _actual: reference._errors(place, band, None))
    return None


def without_zeros_in_theory(subject: Subject) -> NativeReference | None:
    other = subject.changed(_is_zero_in_theory=subject.no_element, _bands_of=subject.reference._bands_of)
    if any(subject.reference.sharpness(place, None) != other.sharpness(place, None) for place in subject.places()):
        return other
    return None


Rules = dict[str, Callable[[Subject], NativeReference | None]]
SHARED_RULES: Rules = {
    "a NaN from infinities": without_nans_from_infinities,
    "an index or a gradient at a NaN": without_dependence_on_nans,
    "a NaN may spread in a gradient": without_spreading_nans,
    "an element that varies among the shadows": without_undecided_elements,
    "a wider margin without a correct digit": without_wider_margin,
    "agreement within 5% in a wide band": without_agreement,
    "a value that is zero in theory": without_zeros_in_theory,
    "eager takes this call only because an operand is empty": partial(without_property, "is_accepted_by_accident"),
    "eager takes these integers only because a factor is 0 or 1": partial(without_property, "takes_a_short_cut"),
    # The replacement still draws its numbers, so that the rest of the noise stays the same.
    "either derivative at a kink": partial(
        without_in_runner, "noisy", "Noise.source", "lambda self, tensor, _: [self.uniform(tensor), tensor][1]"
    ),
}
OWN_RULES: dict[str, Rules] = {
    "torch": {
        "noise of an op's inner steps": partial(
            without_in_runner, "decomposed", "dispatch_modes.has_steps", "lambda *_: False"
        ),
        "absolute error of erf": partial(
            without_in_runner, "noisy", "dispatch_modes.has_absolute_error", "lambda *_: False"
        ),
        "a step for uint8 interpolation": partial(
            without_in_runner, "noisy", "dispatch_modes.interpolates_bytes", "lambda *_: False"
        ),
        "a comparison may round an operand": partial(
            without_in_runner, "noisy", "dispatch_modes.rounds_an_operand", "lambda _: False"
        ),
        "signed overflow": partial(
            without_in_runner,
            "wide",
            "dispatch_modes.WIDER",
            "dict.fromkeys((*dispatch_modes.HALF_TYPES, torch.float32), torch.float64)",
        ),
    },
    "onnxruntime": {
        "8-bit kernels may saturate": without_saturation,
        "absolute error of ONNX activations": partial(
            without_in_runner, "decomposed", "with_inner_error", "lambda *arguments: arguments[-1]"
        ),
        "a step after QuantizeLinear": partial(
            without_in_runner, "noisy", "within_a_step", "lambda _, *arguments: run_node(*arguments)"
        ),
    },
}


def rules_that_apply(subject: Subject, only: str | None) -> Iterator[tuple[str, NativeReference | None]]:
    """Gives each rule's name, and the reference without it. A call that is undefined has no such reference."""
    reasons = set()
    for run in subject.reference.plain_runs:
        if run.refusal:
            reasons.add(REFUSED)
        elif run.invalid or run.undefined:
            reasons.add(f"undefined: {run.invalid or run.undefined}")
    yield from ((reason, None) for reason in reasons)
    for name, without in {**SHARED_RULES, **OWN_RULES.get(subject.session.framework.name, {})}.items():
        if only in (None, name) and (other := without(subject)):
            yield name, other


class Costs:
    def __init__(self) -> None:
        self.graphs = Counter[tuple[str, str | None]]()  # by framework, and by the rule that they were aimed at
        self.tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def add(
        self, examiner: Examiner, graph: Graph, faulty: Sequence[Outcome], baseline: Mode, aim: str | None = None
    ) -> None:
        """A graph that is aimed at a rule counts for that rule alone."""
        if graph.is_portable:
            return
        framework = examiner.framework
        subject = Subject(examiner, graph, baseline)
        if subject.reference.failure:
            return
        self.graphs[framework.name, aim] += 1
        judgements = [judge(subject.reference, outcome) for outcome in faulty]
        for name, other in rules_that_apply(subject, aim):
            if aim not in (None, name):
                continue
            tally = self.tallies[framework.name, name]
            tally.update(graphs=1, faults=len(faulty))
            for outcome, judgement in zip(faulty, judgements, strict=True):
                if judgement.is_finding:
                    continue
                unexcused = other and judge(other, outcome)
                if unexcused is None or unexcused.is_finding or (judgement.passed and not unexcused.passed):
                    tally.update(hidden=1, passed=judgement.passed)

    def rows(self) -> Iterator[list[object]]:
        for (framework, name), tally in sorted(self.tallies.items()):
            graphs = f"{tally['graphs']} of {self.graphs[framework, name] + self.graphs[framework, None]}"
            yield [framework, name, graphs, tally["faults"], tally["hidden"], tally["passed"]]

    def unmeasured(self) -> list[str]:
        """The rules in the code in whose graphs no fault was planted. A shared rule needs only one framework."""
        measured = [key for key, tally in self.tallies.items() if tally["faults"]]
        return sorted(
            f"{framework or 'any framework'}: {rule}"
            for framework, rule in set(rules_in_the_code())
            if not any(framework in (None, where) and rule in name for where, name in measured)
        )


# Each of these makes a user's whole scenario `undefined`, so that it cannot pass. No graph meets them.
SCENARIO_REASONS = ("it draws random numbers from Python's or NumPy's generator", "the scenario has no tensor on")


def rules_in_the_code() -> Iterator[tuple[str | None, str]]:
    """Gives each rule's framework, if it has one, and words from its row.

    The reasons that a verdict may give are read from the source, so that nobody can add one and forget its cost. A
    rule that only widens a band gives no reason, and has to be listed above.
    """
    yield from ((None, name) for name in (REFUSED, *SHARED_RULES))
    yield from ((framework, name) for framework, rules in OWN_RULES.items() for name in rules)
    for path in THIS_CHECKOUT.glob("oracles/native/**/*.py"):
        yield from ((None, reason) for reason in reasons_in(path))
    for marker in THIS_CHECKOUT.glob("fuzzer/targets/frameworks/*/runtime/undefined.py"):
        for path in marker.parent.rglob("*.py"):
            reasons = (reason for reason in reasons_in(path) if reason not in SCENARIO_REASONS)
            yield from ((marker.parents[1].name, reason) for reason in reasons)


def reasons_in(path: Path) -> Iterator[str]:
    """The sentences that this file gives as a reason for not judging something."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Return(value=ast.expr() as value) if path.name == "undefined.py":
                values = [value]
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant("undefined" | "invalid"))], value=value):
                values = [value]
            case ast.Dict(keys=[ast.Constant("undefined" | "invalid")], values=values):
                pass
            case ast.Call(func=ast.Name("excused" | "Invalid"), args=values):
                pass
            case _:
                continue
        for part in (part for value in values for part in ast.walk(value)):
            if isinstance(part, ast.Constant) and isinstance(part.value, str) and " " in part.value.strip():
                yield part.value.strip()
