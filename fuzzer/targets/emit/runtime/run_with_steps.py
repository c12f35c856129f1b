"""The entry point of a program whose caller keeps state, or restarts the compiler between calls."""

from typing import Any

from fuzzer.targets.child.provided import (
    CARRIED,
    RESTARTED,
    STATES,
    build,
    call,
    overwritten,
    restart,
    to_numpy,
    to_tensor,
)


def run(calls: list[Any]) -> list[Any]:
    """For each call, and for the first once more from the start: the outputs, then the inputs as the call left them."""
    compiled, results = build(), []
    kept: dict[int, Any] = {}
    for number, (arguments, carried) in enumerate(zip([*calls, calls[0]], [*CARRIED, []])):
        if number in RESTARTED:
            restart()
        tensors = [to_tensor(*argument) for argument in arguments]
        for at, state in kept.items():
            tensors[at] = state if at in carried else overwritten(state, tensors[at])
        observed = call(compiled, *tensors)
        # The next call may write to these tensors, so their values are copied now.
        results.append([(dtype, array.copy()) for dtype, array in map(to_numpy, observed)])
        for at in STATES:
            place = at - len(tensors)
            # Where a write became a functional update, the call gave a new tensor for the state.
            is_updated = observed[place] is not tensors[at]
            kept[at] = overwritten(tensors[at], to_tensor(*results[-1][place])) if is_updated else tensors[at]
    return results
