"""Narrows blame from a subsystem to one pattern, decomposition or lowering."""

from fuzzer.targets.emit.source import in_place_of_run
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import Blame
from oracles.investigate.switches import is_cured

# Each trial is a compile in a fresh process.
_MOST_TRIALS = 6


def find_parts(examiner: Examiner, failure: JudgedRun, found: Blame) -> None:
    """Notes the parts without which the failure vanishes, of the first kind that has any.

    There can be several, since leaving out any one op of a fused loop may cure it.
    """
    mode = failure.mode
    kinds = next((switch.part_kinds for switch in mode.switches if switch.id == found.switch_id), ())
    if not (kinds and mode.instruments.parts):
        return
    watching = in_place_of_run(f"{mode.instruments.parts}.watched(own_run, calls)")
    alone = mode.with_setup("# Watching changes the compiler, so no other program shares this runner.")
    used = examiner.session.run(failure.baseline_run.graph, alone, addition=watching).answer or []
    trials = [(kind, name) for kind in kinds for its_kind, name in used if its_kind == kind][:_MOST_TRIALS]
    for kind, name in trials:
        if found.parts and not found.parts[0].startswith(kind):
            return
        without = mode.with_setup(f"{mode.instruments.parts}.leave_out({kind!r}, {name!r})")
        trial = examiner.run_mode(failure.baseline_run, without)
        if is_cured(trial, failure):
            found.parts.append(f"{kind} {name}")
