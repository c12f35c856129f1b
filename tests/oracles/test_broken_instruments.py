"""A probe or a switch that a framework's version no longer supports is reported once, and never taken for a result."""

from dataclasses import replace

import pytest

from corpus.export.explain import blame_sentences
from corpus.store.corpus import Corpus
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.frameworks.instruments import check_name_in_libraries
from fuzzer.targets.mode import Instruments, Screening, Switch
from fuzzer.targets.target import find_mode
from tests.support.helpers import campaign_without_ray, fault_graph, use_canary_with

CANARY = find_framework("canary")
FAULTY = find_mode(CANARY, "kept_axis")


@pytest.mark.parametrize(
    ("probe", "problem"),
    [
        ("probe.spy(__import__('numpy'), 'gone')", "AttributeError"),
        ("probe.spy(__import__('numpy'), 'array', before=lambda *_, **__: 1 / 0)", "ZeroDivisionError"),
        ("probe.note('something')\ndef done():\n    raise KeyError(1)", "KeyError"),
        ("probe.spy(__import__('numpy'), 'busday_count', before=probe.note)", "it saw nothing"),
        ("probe.note('something')", None),
    ],
)
def test_a_probe_that_does_not_work_is_reported_once_and_changes_no_verdict(probe, problem, tmp_path, monkeypatch):
    use_canary_with(monkeypatch, instruments=Instruments(probe))
    progress = campaign_without_ray(tmp_path, "canary", seed=1, graphs=3, dtypes=("float32",), focus=("tanh",))
    assert (progress.graphs, progress.buckets(), progress.internal_errors) == (3, [], {})
    assert [problem in notice for notice in progress.notices] == ([True] if problem else [])


def test_a_switch_that_is_rejected_or_unknown_is_not_said_to_change_nothing(tmp_path, monkeypatch):
    switches = (
        Switch("rejected", "a rejected option", replace(FAULTY, build="refuse('no such option')")),
        Switch("unknown", "an unknown pass", FAULTY, check_name_in_libraries("a pass that no library has")),
        Switch("innocent", "an innocent pass", FAULTY, check_name_in_libraries("matmul")),
    )
    use_canary_with(monkeypatch, override=FAULTY.override, switches=switches)
    progress = campaign_without_ray(tmp_path, "canary", [fault_graph("kept_axis")], seed=1, graphs=1)
    finding = Corpus(tmp_path).findings()[-1]
    assert blame_sentences(finding)[0].splitlines() == [
        "Turning off any one of these does not help: an innocent pass.",
        "These could not be turned off in this version: a rejected option, an unknown pass.",
    ]
    assert ["no such option" in progress.notices[0], "an unknown pass" in progress.notices[1]] == [True, True]
    assert len(progress.notices) == 2


def test_short_cuts_that_do_not_work_are_given_up_and_reported_once(tmp_path, monkeypatch):
    use_canary_with(monkeypatch, screening=Screening("import a_module_that_is_gone"))
    progress = campaign_without_ray(tmp_path, "canary", seed=1, graphs=3, dtypes=("float32",), focus=("tanh",))
    assert (progress.graphs, progress.buckets(), progress.internal_errors) == (3, [], {})
    assert ["Screening does not work" in notice for notice in progress.notices] == [True]


def test_a_failure_that_only_short_cuts_cause_is_never_stored(tmp_path, monkeypatch):
    use_canary_with(monkeypatch, screening=Screening("import numpy\nnumpy.tanh = numpy.cos"))
    progress = campaign_without_ray(tmp_path, "canary", seed=1, graphs=5, dtypes=("float32",), focus=("tanh",))
    assert (progress.buckets(), progress.unconfirmed > 0) == ([], True)
