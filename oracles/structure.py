"""Names what was seen of a run of a user's program, and finds what is wrong with it whatever its values are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzer.targets.models.running import Key, Seen
from oracles.verdicts import Place


class Fault(NamedTuple):
    key: Key
    verdict: str
    detail: str


def name_of(key: Key) -> str:
    return key.name if key.kind in ("output", "gradient", "result", "final", "call") else f"{key.kind} {key.name}"


def when_of(key: Key, calls: Sequence[str]) -> str:
    """Such as " in call 2". `calls` has the names of a scenario's calls, and is empty for a model."""
    if key.kind == "result":
        return " that the scenario returns"
    if key.kind == "final":
        return " at the end of the scenario"
    if key.call < len(calls):
        return f" {'for' if key.kind == 'gradient' else 'in'} {calls[key.call]}"
    return f" in call {key.call + 1}" if key.call else ""


def kind_of(key: Key) -> str:
    return {"result": "returned value", "final": "final value"}.get(key.kind, key.kind)


def place_of(key: Key) -> Place | None:
    """Only the call counts, since each tensor is judged alone."""
    return None if key.is_after_calls else Place(key.call, 0)


def order_of(key: Key, *, is_scenario: bool) -> tuple[int, ...]:
    """Sorts causes before their effects. A wrong forward pass makes the gradients wrong too, and those the weights."""
    if is_scenario:
        rank = {"call": 0, "output": 1, "gradient": 3, "parameter": 4, "final": 5}.get(key.kind, 2)
        return key.is_after_calls, key.call, rank
    return (key.kind == "gradient",)


def structural_faults(plain: Seen, seen: Seen, name: str) -> Iterator[Fault]:
    """Yields other outputs, other plain values and other writes than the plain run's. `name` is that run's."""

    def label(key: Key) -> str:
        return name_of(key) + when_of(key, plain.calls)

    for key, fact in plain.facts.items():
        if seen.facts.get(key) == fact or key.kind in seen.copied_kinds:
            continue
        if key.kind == "call" and seen.facts.get(key, "").startswith("raises"):
            if "raises" not in (fact, seen.facts[key]):  # both name the error's type
                yield Fault(key, "wrong-value", f"{plain.calls[key.call]} {seen.facts[key]}, but {name} {fact}")
        elif key.kind == "call" and key in seen.facts:
            error = plain.errors.get(key.call)
            yield Fault(key, "wrong-value", f"{plain.calls[key.call]} returns a value, but {name} raises {error}")
        elif key.kind == "call":
            yield Fault(
                key, "wrong-value", f"the scenario ends before {plain.calls[key.call]}, which it makes in {name}"
            )
        elif key in seen.facts:
            yield Fault(key, "wrong-value", f"{label(key)} is {seen.facts[key]}, but in {name} it is {fact}")
        elif key.kind in ("output", "result"):
            yield Fault(key, "wrong-shape", f"{label(key)} is missing, though {name} gives it")
        else:
            yield Fault(key, "wrong-value", f"{label(key)} is left as it was, though {name} changes it")
    for key in seen.facts:
        if key.kind in ("output", "result") and key not in plain.facts:
            yield Fault(key, "wrong-shape", f"it gives {label(key)}, and {name} does not")
    changed = set(plain.changed)
    for key in seen.changed:
        if key not in changed:
            how = "is overwritten by a later call" if key.kind == "output" else "is changed"
            yield Fault(key, "clobbered-input", f"{label(key)} {how}, though {name} leaves it alone")
    for key in plain.tensors:
        if key not in seen.tensors and key not in seen.unchecked and key.kind not in seen.copied_kinds:
            yield Fault(key, "wrong-shape", f"{label(key)} is missing, though {name} has it")
