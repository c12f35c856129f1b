"""The verdicts, and the evidence that comes with one."""

from dataclasses import dataclass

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
)
# These are shrunk and stored. Drift is no finding, and is listed apart.
REPORTED = (*FINDINGS, "drift")
# The order of a list of buckets. What is silently wrong does the most harm, since nobody notices it.
RANKED = (
    *("wrong-value", "wrong-gradient", "clobbered-input", "wrong-shape", "wrong-dtype", "name-dependent"),
    *("nondeterministic", "crash", "hang", "error", "nonfinite", "drift"),
)
# Neither is a finding. But where most of an output could be 10% off unseen, the verdict is not `ok`.
NOT_WRONG = ("ok", "inconclusive")
# What a finding rests on: that no permitted evaluation gives the result, or that it is far outside simulated rounding.
BOUND, STATISTICAL = "bound", "statistical"
FAILED_TO_RUN = ("crash", "hang", "error")
# Not a verdict on the framework: misfuse or the machine failed, and the graph was not judged.
ABORTED = "aborted"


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

    @property
    def evidence(self) -> str:
        """Empty unless it is a finding."""
        if not self.is_finding:
            return ""
        return STATISTICAL if self.is_statistical else BOUND

    @property
    def is_finding(self) -> bool:
        return self.verdict in FINDINGS

    @property
    def is_reported(self) -> bool:
        return self.verdict in REPORTED


OK = Judgement("ok")
