"""The terms on which a session runs a program."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """The default asks for a stock run, with no deadline. `Session.asking` gives a session with another request."""

    deadline: float = math.inf  # on time.monotonic(); once it has passed, a run raises OutOfTime
    screens: bool = False  # whether the mode takes its short cuts
    probes: bool = False  # whether the runner notes what the compiler did, and which of its lines ran
    hash_seed: int = 0
    keeps_compiled: bool = False  # whether the same program, on other values, may reuse the compiled function
    # Parts of the compiler to leave out or mend. An outcome's `answer` then names those that had something to do.
    cures: tuple[str, ...] = ()
