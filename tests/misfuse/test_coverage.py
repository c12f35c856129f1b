"""`misfuse coverage` says whether each mode reached the code that it exists for."""

from corpus.store.tested import Tested as Run
from corpus.triage.coverage import coverage_of
from misfuse.cli.coverage import _lines

FUSION, TEMPLATE = "torch/_inductor/fx_passes/mkldnn_fusion.py", "torch/_inductor/codegen/cpp_gemm_template.py"


def test_a_mode_that_missed_its_own_code_is_shown():
    files = [
        {"file": FUSION, "ran": [1, 2, 3], "statements": [1, 2, 3, 4]},
        {"file": TEMPLATE, "ran": [], "statements": [1, 2]},
    ]
    empty = {name: [] for name in ("verdicts", "ops", "unsupported", "changes", "history")}
    modes = ["freezing", "gemm_templates"]
    run = Run(campaign="c", target="torch", framework="torch", version="2", run=0, modes=modes, files=files, **empty)
    [coverage] = coverage_of([run])
    rows = [line.split() for line in "\n".join(_lines(coverage, every_op=False)).splitlines()]
    assert ["freezing", FUSION, "3", "4", "75%"] in rows
    assert ["gemm_templates", TEMPLATE, "0", "2", "not", "reached"] in rows
    assert list(coverage.row()["exists_for"]) == modes
