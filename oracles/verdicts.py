"""What can come of a check: its verdict, the evidence for it, and which of three results that is.

A check passes, fails, or leaves something unchecked. Code that acts on a `Judgement` asks for its `result`, and
handles all three. "Could not tell" is never a pass.
"""

from dataclasses import dataclass
from enum import Enum

MISSING_ERROR = "missing-error"
# Where several apply, the first is given.
FINDINGS = (
    "crash",
    "hang",
    "error",
    "wrong-shape",
    "wrong-dtype",
    "clobbered-input",
    "wrong-value",
    "wrong-gradient",
    "nonfinite",
    "nondeterministic",
    "name-dependent",
    MISSING_ERROR,
)
# These are shrunk and stored. Drift is no finding, and is listed apart.
REPORTED = (*FINDINGS, "drift")
# The order of a list of buckets. What is silently wrong does the most harm, since nobody notices it.
RANKED = (
    *("wrong-value", "wrong-gradient", "clobbered-input", "wrong-shape", "wrong-dtype", "name-dependent"),
    *("nondeterministic", "crash", "hang", "error", "nonfinite", MISSING_ERROR, "drift"),
)
# What a finding rests on: that no permitted evaluation gives the result, or that it is far outside simulated rounding.
BOUND, STATISTICAL = "bound", "statistical"
FAILED_TO_RUN = ("crash", "hang", "error")
# Not a verdict on the framework: misfuse or the machine failed, and the graph was not judged.
ABORTED = "aborted"


class Result(Enum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_CHECKED = "not checked"


# Every verdict that there is. One that is missing here is refused, so that a new one cannot pass by default.
RESULT_OF: dict[str, Result] = {
    **dict.fromkeys(FINDINGS, Result.FAILED),
    **dict.fromkeys(("ok", "drift"), Result.PASSED),
    **dict.fromkeys(("inconclusive", "undefined", "unsupported", ABORTED), Result.NOT_CHECKED),
}


@dataclass(frozen=True)
class Unchecked:
    """Something that a check could not vouch for. Both fields are shown to the user, as "what: why"."""

    what: str  # in the user's names, such as "logits" or "fc.weight.grad"
    why: str  # such as "rounding alone could move it by 400%"

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


@dataclass(frozen=True)
class Compared:
    """One thing that the check of a user's program compared with its reference, and what came of that."""

    what: str  # in the user's names, such as "logits" or "fc.weight.grad in call 2"
    kind: str  # a singular noun, such as "output", "gradient", "buffer" or "module"
    verdict: str
    resolution: float | None = None  # about the least relative error that would have been caught; 0 if any would
    remark: str = ""  # for people, such as how it was checked


EVERY_OUTPUT = "every output"


@dataclass(frozen=True)
class Place:
    """Where the wrong value is."""

    call: int
    position: int  # in Graph.observed
    index: tuple[int, ...] = ()


@dataclass(frozen=True)
class Judgement:
    verdict: str
    detail: str = ""  # the evidence, in plain words
    signature: str = ""  # of an error or a crash; "op:dtype" if unsupported
    place: Place | None = None
    is_statistical: bool = False
    # What was left out. Beside `ok` or `drift`, these are outputs that have no defined value.
    unchecked: tuple[Unchecked, ...] = ()
    # For a user's program, everything that was compared, up to the first that is wrong. It is empty for a graph.
    compared: tuple[Compared, ...] = ()

    def __post_init__(self) -> None:
        if RESULT_OF[self.verdict] is Result.NOT_CHECKED and not self.unchecked:
            object.__setattr__(self, "unchecked", (Unchecked(EVERY_OUTPUT, self.detail or self.verdict),))

    @property
    def result(self) -> Result:
        """A failure outranks what was left out, and a check of only some outputs is no pass."""
        if self.is_finding:
            return Result.FAILED
        return Result.NOT_CHECKED if self.unchecked else Result.PASSED

    @property
    def passed(self) -> bool:
        return self.result is Result.PASSED

    @property
    def is_right(self) -> bool:
        """Whether every value that is defined was checked, and is right. Some outputs may have no defined value."""
        return RESULT_OF[self.verdict] is Result.PASSED

    @property
    def unchecked_beside_detail(self) -> list[str]:
        """A line for each thing that was not checked, unless the detail says so already."""
        return [f"not checked: {one}" for one in self.unchecked if one.why not in (self.detail or self.verdict)]

    @property
    def evidence(self) -> str:
        """Empty unless it is a finding."""
        if not self.is_finding:
            return ""
        return STATISTICAL if self.is_statistical else BOUND

    @property
    def is_finding(self) -> bool:
        return RESULT_OF[self.verdict] is Result.FAILED

    @property
    def is_reported(self) -> bool:
        return self.verdict in REPORTED


OK = Judgement("ok")
