"""What each rule that excuses something costs: the second table of benchmarks/native_power.py.

A planted fault is hidden by a rule if it is not caught, and is caught once that rule is taken out. Where a rule leaves
no reference to compare with, every fault that is not caught counts as hidden.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np

from fuzzer.graph.graph import Graph
from fuzzer.targets.native.shadows import ShadowKind, shadows_module
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from oracles.examiner import Examiner
from oracles.judge import differs, judge
from oracles.native.reference import NativeReference
from oracles.statistical import MARGIN
from oracles.verdicts import Place

QUANTIZED_GRAPHS = 40
# Rules that act inside a runner: the kind of shadow that has each, and the source text that takes it out.
IN_RUNNER: dict[str, dict[str, tuple[ShadowKind, str]]] = {
    "torch": {
        "noise of an op's inner steps": ("decomposed", "has_steps = lambda *_: False"),
        "absolute error of erf": ("noisy", "has_absolute_error = lambda *_: False"),
        "a step for uint8 interpolation": ("noisy", "interpolates_bytes = lambda *_: False"),
    },
    "onnxruntime": {
        "absolute error of ONNX activations": ("decomposed", "with_inner_error = lambda *arguments: arguments[-1]"),
        "a step after QuantizeLinear": ("noisy", "within_a_step = lambda _, *arguments: run_node(*arguments)"),
    },
}
Rule = tuple[str, NativeReference | None]  # its name, and the reference without it


class WithEnding:
    """A session whose module of shadows ends with some more source text."""

    def __init__(self, session: Session, ending: str) -> None:
        self._session, self._ending, self.framework = session, ending, session.framework

    def run(self, graph: Graph, mode: object, addition: str) -> Outcome:
        changing = f"exec({self._ending!r}, vars({shadows_module(self.framework)}))"
        outcome = self._session.run(graph, mode, addition=f"{addition}\n{changing}\n")
        if self._ending:
            self._session.refresh(mode)  # the module stays changed in that runner
        return outcome


def rules_that_apply(examiner: Examiner, reference: NativeReference) -> Iterator[Rule]:
    def without(ending: str = "", **attributes: object) -> NativeReference:
        other = NativeReference(reference.graph, WithEnding(examiner.session, ending), examiner.baseline)
        vars(other).update({"plain_runs": reference.plain_runs, **attributes})
        return other

    runs = reference.plain_runs
    reasons = ("eager refuses a call" if run.refusal else run.invalid or run.undefined for run in runs)
    yield from ((f"undefined: {reason}", None) for reason in set(reasons) if reason)
    if any(run.doubt for run in runs):
        yield "8-bit kernels may saturate", without(plain_runs=[replace(run, doubt="") for run in runs])
    if reference.is_accepted_by_accident:
        yield "accepted only with an empty operand", without(is_accepted_by_accident=False)
    if reference.takes_a_short_cut:
        yield "accepted only with a factor of 0 or 1", without(takes_a_short_cut=False)
    calls = [call for call in range(len(runs)) if not reference.why_undefined(call)]
    places = [Place(call, at) for call in calls for at in range(len(reference.graph.outputs))]
    for name, method, is_for in _nonfinite_rules(reference):
        if any(getattr(reference, method)(place).any() for place in filter(is_for, places)):
            yield name, without(**{method: lambda place: np.zeros(reference.expected(place).shape, bool)})
    narrower = without(margin_without_digits=MARGIN)
    if any(_first_band_differs(reference, narrower, place) for place in places):
        yield "a wider margin without a correct digit", narrower
    for name, (kind, ending) in IN_RUNNER[examiner.framework.name].items() if calls else ():
        other = without(ending)
        ours, theirs = (one.runs.shadows(calls[0], kind, range(1)).runs for one in (reference, other))
        if ours and theirs and any(a.tobytes() != b.tobytes() for a, b in zip(ours[0], theirs[0], strict=True)):
            yield name, other


def _nonfinite_rules(reference: NativeReference) -> Iterator[tuple[str, str, Callable[[Place], bool]]]:
    def is_forward_float(place: Place) -> bool:
        is_gradient = reference.observed(place.call)[place.position].kind == "gradient"
        return not is_gradient and reference.expected(place).dtype.kind not in "biu"

    yield "a NaN from infinities", "is_nan_from_infinity", is_forward_float
    yield "an index or a gradient at a NaN", "depends_on_nonfinite", lambda place: not is_forward_float(place)


def _first_band_differs(ours: NativeReference, theirs: NativeReference, place: Place) -> bool:
    a, b = (next(islice(one.bands(place), 1, None)) for one in (ours, theirs))
    return bool(differs(a.hi, b.hi).any())


class Costs:
    def __init__(self) -> None:
        self.graphs = Counter[str]()  # by framework
        self.tallies: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def add(self, examiner: Examiner, graph: Graph, faulty: Sequence[Outcome]) -> None:
        reference, framework = examiner.reference(graph), examiner.framework.name
        if not reference.is_native or reference.failure:
            return
        self.graphs[framework] += 1
        judgements = [judge(reference, outcome) for outcome in faulty]
        for name, other in rules_that_apply(examiner, reference):
            tally = self.tallies[framework, name]
            tally.update(graphs=1, faults=len(faulty))
            for outcome, judgement in zip(faulty, judgements, strict=True):
                if not judgement.is_finding and (other is None or judge(other, outcome).is_finding):
                    tally.update(hidden=1, passed=judgement.passed)

    def rows(self) -> list[list[object]]:
        return [
            [name, f"{tally['graphs']} of {self.graphs[framework]}", tally["faults"], tally["hidden"], tally["passed"]]
            for (framework, name), tally in sorted(self.tallies.items())
        ]


def quantized_layer(rng: Random, largest_weight: int, activation: str) -> str:
    """One layer as `quantize_static` writes it, and an activation behind it."""
    seed = rng.randrange(1000)
    return f"""x = input((8, 32), "float32", seed={seed})
step = constant((), "float32", values=0.03)
zero = constant((), "uint8", values=128)
w = constant((32, 16), "int8", seed={seed}, kind="integers", low={-largest_weight}, high={largest_weight})
weights = onnx.DequantizeLinear(w, constant((), "float32", values={0.25 / largest_weight}))
sums = onnx.MatMul(onnx.DequantizeLinear(onnx.QuantizeLinear(x, step, zero), step, zero), weights)
output(onnx.{activation}(onnx.DequantizeLinear(onnx.QuantizeLinear(sums, step, zero), step, zero)))"""


def quantized_cases(examiner: Examiner, rng: Random, count: int) -> Iterator[tuple[Graph, list[Outcome]]]:
    """Half have the full range of weights. The faults are a wrong index and errors of 1%, 10% and 50%."""
    for number in range(count):
        activation = rng.choice(("Identity", "Sigmoid", "Gelu"))
        graph = examiner.parse(quantized_layer(rng, 127 if number % 2 else 63, activation))
        y, x = examiner.session.run(graph, examiner.baseline).calls[0]
        misread = y.copy()
        misread.flat[-1] = y.flat[-2]
        wrong = [
            one for one in (misread, *(y * np.float32(1 + error) for error in (0.01, 0.1, 0.5))) if (one != y).any()
        ]
        yield graph, [Outcome("ran", [[one, x]]) for one in wrong]
