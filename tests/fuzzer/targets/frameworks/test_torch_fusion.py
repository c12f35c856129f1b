"""What the probe sees of Inductor's scheduler, and the switches that turn fusion off."""

from pathlib import Path

import pytest

from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.source import in_place_of_run
from fuzzer.targets.target import find_mode

pytestmark = pytest.mark.frameworks
ROWS = parse('x = input((9, 17), "float32", seed=1)\ny = abs(-x)\noutput(y - sum(y, axis=1, keepdims=True), y)')


def decisions(torch, mode):
    [result] = torch.screening().asking(probes=True).run_pack([torch.run_baseline(ROWS)], mode)
    assert result.judgement.verdict == "ok"
    return {text for text, _ in result.outcome.activity}


def without(mode, switch_id):
    return next(switch.mode for switch in mode.switches if switch.id == switch_id)


def test_the_probe_sees_loops_merged_and_the_switch_merges_none(torch):
    mode = find_mode(torch.framework, "inductor")
    assert "fused reduction + pointwise in outer loops" in decisions(torch, mode)
    unfused = decisions(torch, without(mode, "inductor.fusion"))
    assert "not fused reduction + pointwise: exceeds max fusion" in unfused
    assert not [text for text in unfused if text.startswith("fused")]


def test_without_inlining_even_a_unary_op_has_its_own_loop(torch):
    mode = without(find_mode(torch.framework, "inductor"), "inductor.inlining")
    # The loops are counted before any C++ is compiled.
    counting = """
from torch._inductor import scheduler
def count(self):
    raise RuntimeError(f"{len(self.nodes)} loops")
scheduler.Scheduler.codegen = count
"""
    assert "4 loops" in torch.session.run(ROWS, mode.with_setup(counting)).message


def test_the_files_that_modes_exist_for_are_in_the_tested_version(torch):
    asking = in_place_of_run("globals().update(ANSWER=torch.__path__[0]) or []")
    packages = Path(torch.session.run(ROWS, torch.baseline, addition=asking).answer).parent
    files = {file for mode in torch.framework.modes for file in mode.instruments.exists_for}
    assert files and not [file for file in files if not (packages / file).exists()]
