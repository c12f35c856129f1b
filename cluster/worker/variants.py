"""The variants of a `FuzzJob`: plain, under other names, and hunting for drift."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzer.targets.framework import Mode
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.hunt import hunted
from oracles.names import varying_names


@dataclass(frozen=True)
class Variant:
    varies_names: bool
    hunts_drift: bool

    @property
    def wants_sharp_outputs(self) -> bool:
        """Whether to leave out what rounding could move too far to judge. Drift is hunted exactly there."""
        return not self.hunts_drift

    def run_pack(self, examiner: Examiner, members: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
        results = varying_names(examiner, self.varies_names).run_pack(members, mode)
        if self.hunts_drift:
            return [hunted(examiner.asking(probes=False), result) for result in results]
        return results
