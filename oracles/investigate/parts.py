"""Narrows blame from a subsystem to one pattern, decomposition or lowering."""

from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.records import Blame
from oracles.investigate.switches import is_cured

# Each trial is a compile in a fresh process.
_MOST_TRIALS = 6
# The parts are wanted even if the program raises.
_WATCHING = """
ANSWER, run_watched = watch_parts(), run
def run(calls):
    try:
        run_watched(calls)
    except Exception:
        pass
    return []
"""


def find_parts(examiner: Examiner, failure: JudgedRun, found: Blame) -> None:
    """Those of the first kind that cure it. Leaving out any one op of a fused loop may, so there can be several."""
    mode = failure.mode
    kinds = next((switch.part_kinds for switch in mode.switches if switch.id == found.switch_id), ())
    if not (kinds and mode.instruments.parts):
        return
    watching = mode.with_setup("# watched")
    used = (
        examiner.session.run(failure.baseline_run.graph, watching, addition=mode.instruments.parts + _WATCHING).answer
        or []
    )
    trials = [(kind, name) for kind in kinds for its_kind, name in used if its_kind == kind][:_MOST_TRIALS]
    for kind, name in trials:
        if found.parts and not found.parts[0].startswith(kind):
            return
        without = mode.with_setup(f"{mode.instruments.parts}\nleave_out({kind!r}, {name!r})")
        trial = examiner.run_mode(failure.baseline_run, without)
        if is_cured(trial, failure):
            found.parts.append(f"{kind} {name}")
