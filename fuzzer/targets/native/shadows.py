"""Has a framework run its baseline again, plainly or with noise. The reference for native calls is made from these."""

from dataclasses import dataclass
from typing import Literal

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import Array
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.session import Session

# noisy: every op that rounds gets noise. decomposed: it also gets the noise of the steps that it is made of.
# wide: floats and integers have 64 bits. The next two put a finite number in place of each NaN or infinity.
# The last four serve a user's PyTorch program. eager: nothing is changed. float32: half types are not rounded between
# ops. unquantized: nor are activations rounded to the levels of an 8-bit type. gentle: as noisy, but half types
# get half the noise.
ShadowKind = Literal[
    "noisy", "decomposed", "wide", "without_nans", "without_infinities", "eager", "float32", "unquantized", "gentle"
]


@dataclass(frozen=True)
class PlainRun:
    """What one call gives without noise, and what was seen on the way."""

    arrays: list[Array]
    refusal: str = ""  # the error, if the framework does not take this call
    invalid: str = ""  # a condition that the call breaks and the baseline does not check, so that a mode may raise
    undefined: str = ""  # why the call has no one right result, if it has none
    doubt: str = ""  # why a right result may be outside the bands, so that such a result cannot be judged
    failure: str = ""  # why there is no reference: the runner died, or the code that watches the call raised
    is_fatal: bool = False  # whether that failure was a crash or a hang
    meets_nonfinite: bool = False  # whether any op saw a NaN or an infinity
    meets_nan: bool = False
    half_eps: float = 0  # the eps of the coarsest half type that any op made a tensor of, if there is one
    quantizes: bool = False  # whether any op rounded floats to the levels of an 8-bit type


@dataclass(frozen=True)
class ShadowRuns:
    runs: list[list[Array]]  # those that did not raise
    failure: str = ""  # what the last of the others raised


def shadows_module(framework: Framework) -> str:
    """Gives an expression for the framework's `runtime/shadows.py`, which has `plain_run` and `shadow_runs`."""
    assert framework.native is not None
    return runtime_module(framework.native.package, "shadows")


def plain_runs(session: Session, graph: Graph, baseline: Mode) -> list[PlainRun]:
    running = f"{runtime_module(__package__, 'plain_runs')}.plain_runs({shadows_module(session.framework)}, calls)"
    outcome = session.run_guarded(graph, baseline, addition=in_place_of_run(running))
    if outcome.status != "ran":
        is_fatal = outcome.status in ("crash", "hang")
        return [PlainRun([], failure=outcome.message or outcome.status, is_fatal=is_fatal)] * len(graph.calls)
    return [PlainRun(arrays, **remarks) for arrays, remarks in zip(outcome.calls, outcome.answer, strict=True)]


def shadow_runs(
    session: Session, graph: Graph, baseline: Mode, call: int, kind: ShadowKind, seeds: range
) -> ShadowRuns:
    numbers = [at for at, node in enumerate(graph.inputs) if node.type.is_python]
    differentiated = {node.reads[1] for node in graph.gradients}
    sources = [at for at, node in enumerate(graph.inputs) if node.name in differentiated]
    shadows = shadows_module(session.framework)
    running = f"{shadows}.shadow_runs(calls[{call}], {seeds}, {sources}, {numbers}, {kind!r})"
    outcome = session.run_guarded(graph, baseline, addition=in_place_of_run(running))
    return ShadowRuns(outcome.calls, outcome.message)
