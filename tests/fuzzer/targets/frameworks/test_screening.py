"""Short cuts and line coverage, on real frameworks."""

import re

import pytest

from fuzzer.graph.text.parser import parse
from fuzzer.targets.emit.source import runtime_module
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.generated_code import generated_code
from fuzzer.targets.target import find_mode
from mutators.search.signal import lines_in
from tests.support.helpers import with_x

pytestmark = pytest.mark.frameworks
WRONG_IN_A_KERNEL = parse('x = input((16,), "float32", values=1e-7)\noutput(expm1(x))')
WRONG_IN_A_PASS = parse('x = input((3,), "float32", values=[1, inf, 3])\noutput(x * 0)')


def screened(torch, mode, *graphs, probe=False):
    mode = mode if isinstance(mode, Mode) else find_mode(torch.framework, mode)
    return torch.screening().asking(probes=probe).run_pack([torch.run_baseline(graph) for graph in graphs], mode)


def verdicts(results):
    return [result.judgement.verdict for result in results]


def test_bugs_show_under_short_cuts_and_those_of_passes_without_code_generation(torch):
    graphs = WRONG_IN_A_KERNEL, WRONG_IN_A_PASS, with_x("y = sin(x) * x\noutput(y, grad(y, x))")
    assert verdicts(screened(torch, "inductor", *graphs)) == ["wrong-value", "nonfinite", "ok"]
    assert verdicts(screened(torch, "inductor_passes", *graphs)) == ["ok", "nonfinite", "ok"]


def test_kernels_are_compiled_together_under_the_settings_that_made_them(torch):
    """With another vector width than their own, they would write past their buffers."""
    graphs = [parse(f'x = input((3, {size}), "float32", seed=1)\noutput(sum(x * x, axis=0), -x)') for size in (9, 27)]
    assert verdicts(screened(torch, "inductor_avx2", *graphs)) == ["ok", "ok"]


@pytest.mark.parametrize(("fault", "verdict"), [("1 / 0", "error"), ("__import__('os').abort()", "crash")])
def test_a_graph_that_fails_to_run_spoils_no_other(torch, fault, verdict):
    inductor = find_mode(torch.framework, "inductor")
    failing = inductor.with_setup(f"if 'tan' in model.__code__.co_names:\n    {fault}")
    graphs = [with_x(f"output({op}(x) + 1)") for op in ("sin", "tan", "cos")]
    assert verdicts(screened(torch, failing, *graphs)) == ["ok", verdict, "ok"]


def test_the_short_cuts_in_python_leave_inductors_code_as_it_is(torch):
    graph = with_x("u = reshape(roll(x, 2).mT, (3, 5))\noutput(sum(tile(u, (4, 4)), axis=0), repeat(u, 7)[1::2] + 1)")
    stock = find_mode(torch.framework, "inductor")
    short_cuts = runtime_module("fuzzer.targets.frameworks.torch", "less_python")
    quick = stock.with_setup(short_cuts)

    def kernels(mode):
        torch.session.refresh(mode)
        return re.findall(r"(?s)'''.*?'''", generated_code(torch.session, graph, mode))

    assert kernels(quick) == kernels(stock) != []


def test_new_lines_are_put_down_to_the_graph_that_reached_them(torch):
    plain, scan = with_x("output(x + 1)"), with_x("output(cumulative_prod(x, axis=0))")
    torch.session.start(find_mode(torch.framework, "inductor")).retire(screening=True)
    first, _, again, other = screened(torch, "inductor", plain, plain, plain, scan, probe=True)
    files = [{file for file, _ in lines_in(result.outcome.blocks)} for result in (first, again, other)]
    assert {"torch/_inductor/scheduler.py", "torch/_dynamo/output_graph.py"} <= files[0]
    assert ["torch/_inductor/lowering.py" in reached for reached in files[1:]] == [False, True]


def test_coverage_leaves_alone_the_functions_that_numba_compiles(examiner_of):
    """Their modules are imported by the first compile, so only a later one could meet the notes."""
    pytensor = examiner_of("pytensor")
    results = [screened(pytensor, "numba", with_x(f"output(x {op} 2)"), probe=True)[0] for op in "+*-"]
    assert verdicts(results) == ["ok"] * 3
    assert pytensor.session.covered
