"""Asks a framework what a user's model takes and gives, and what its layers compute. Two models are compared by that.

A framework's `runtime/interface.py` defines `described()`, `later_calls()` and `layers()`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fuzzer.errors import InputError, MisfuseError
from fuzzer.graph.types import Array
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.models.importing import ANY_GRAPH, LOADING_SECONDS, own_module, source_for
from fuzzer.targets.models.model import Model, ModelFile, Plan
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session


@dataclass(frozen=True)
class Interface:
    """What a model takes, gives and holds, under the user's own names. Each is in the model's own order."""

    inputs: Sequence[str]  # the tensors among its arguments
    outputs: Sequence[str]  # the tensors that it returns
    examples: Sequence[Array] | None  # the inputs of its first call. An export has none of its own.
    # For an export, the shape that each input must have. An open axis has its name there, which may be empty.
    shapes: Mapping[str, Sequence[int | str]]
    options: Mapping[str, str]  # the arguments that are no tensors, as Python prints them
    state: Mapping[str, Sequence[str]]  # the names of its parameters, buffers and attributes, by kind
    weights: Mapping[str, int]  # digests of the values that it starts from
    is_stateless: bool  # whether its calls leave all of these as they were
    other_outputs: Sequence[str] = ()  # what it returns besides tensors, such as numbers


@dataclass(frozen=True)
class LaterCalls:
    """The calls that an export and its reference get after the first. runtime/varying.py makes them."""

    inputs: Sequence[Sequence[Array]]  # of the reference, in each of these calls
    unvaried: Sequence[str]  # the inputs that have the same values as in the first call
    sizes: Mapping[str, int]  # of each open axis, in the examples
    other_sizes: Mapping[str, int]  # of the open axes that the third call changes


@dataclass(frozen=True)
class InnerValue:
    """A tensor that a model made on the way to its outputs."""

    size: int
    sketch: Sequence[float]  # runtime/sketches.py says what this is
    readers: Sequence[str | None]  # the modules whose code reads it. None is the model's caller.


@dataclass(frozen=True)
class Boundary:
    """The point where one call of a module takes its operand, or gives its result."""

    value: int  # its place among the inner values
    module: str  # empty for the model itself
    kind: str  # the module's class
    caller: str | None  # for an operand, the module that made the call. It is None for a result.
    eps: float
    is_new: bool  # whether no earlier boundary has this very tensor
    depends_on: str  # the nearest boundaries that its value was computed from, as a bit mask in hexadecimal


@dataclass(frozen=True)
class Layers:
    values: Sequence[InnerValue]
    boundaries: Sequence[Boundary]  # in the order that they were passed. A model without modules has none.
    returned: str  # the nearest boundaries that the outputs were computed from, as such a bit mask


def interface_of(session: Session, file: ModelFile, plan: Plan | None) -> Interface:
    """A reference has a plan, and always gives examples. Any other model gives them only if it has its own."""
    outcome = _asked(session, file, "described", plan or Plan(1), is_reference=plan is not None)
    _check_that_it_answered(file, outcome)
    return Interface(examples=outcome.calls[0] if outcome.calls else None, **outcome.answer)


def later_calls_of(
    session: Session, reference: Model, export_names: Mapping[str, str], open_axes: Mapping[str, Sequence[str | None]]
) -> LaterCalls:
    """Both mappings go by the reference's inputs. `open_axes` has a name for each axis, or None if it is fixed."""
    about_export = {"export_names": export_names, "open_axes": open_axes}
    outcome = _asked(session, reference.file, "later_calls", reference.forward, **about_export)
    _check_that_it_answered(reference.file, outcome)
    return LaterCalls(outcome.calls, **outcome.answer)


def _check_that_it_answered(file: ModelFile, outcome: Outcome) -> None:
    if problem := outcome.status == "ran" and outcome.answer.get("problem"):
        raise InputError(f"{file}: {problem}")
    if outcome.status != "ran":
        error = InputError if outcome.status in ("crash", "hang") else MisfuseError
        raise error(f"{file} could not be loaded: {outcome.message}")


def layers_of(session: Session, file: ModelFile, plan: Plan) -> Layers | None:
    """What the first call computes in the baseline. None if that could not be recorded."""
    outcome = _asked(session, file, "layers", plan)
    if outcome.status != "ran" or "problem" in outcome.answer:
        return None
    values = [InnerValue(**value) for value in outcome.answer["values"]]
    boundaries = [Boundary(**boundary) for boundary in outcome.answer.get("boundaries", ())]
    return Layers(values, boundaries, outcome.answer.get("returned", "0"))


def _asked(session: Session, file: ModelFile, question: str, plan: Plan, **more: Any) -> Outcome:
    baseline = session.framework.baseline.with_timeout(LOADING_SECONDS)
    settings = {"task": question, "wanted": [], "plan": asdict(plan), **more}
    asking = f"{runtime_module(__package__, 'asking')}.run({own_module(session, 'interface')}.{question})"
    outcome = session.run(ANY_GRAPH, baseline, addition=source_for(file, settings) + in_place_of_run(asking))
    session.refresh(baseline)  # the user's code has run in that process
    outcome.check_machine()
    return outcome
