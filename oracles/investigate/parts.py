"""Narrows blame from a subsystem to one pattern, pass, decomposition or lowering."""

from fuzzer.targets.emit.source import in_place_of_run
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import Blame
from oracles.investigate.switches import is_cured

# Each trial is a compile.
_MOST_TRIALS = 6


def find_parts(examiner: Examiner, failure: JudgedRun, found: Blame) -> None:
    """Notes the parts without which the failure vanishes, of the first kind that has any, and their lines.

    There can be several, since leaving out any one op of a fused loop may cure it.
    """
    mode = failure.mode
    kinds = next((switch.part_kinds for switch in mode.switches if switch.id == found.switch_id), ())
    if not (kinds and mode.instruments.parts):
        return
    watching = in_place_of_run(f"{mode.instruments.parts}.watched(own_run, calls)")
    used = examiner.session.run(failure.baseline_run.graph, mode, addition=watching).answer or {}
    trials = [(kind, part) for kind in kinds for part in used if part.startswith(f"{kind} ")][:_MOST_TRIALS]
    for kind, part in trials:
        if found.parts and not found.parts[0].startswith(kind):
            return
        if is_cured(examiner.asking(cures=(part,)).run_mode(failure.baseline_run, mode), failure):
            found.parts.append(part)
            found.lines += sorted(used[part])
