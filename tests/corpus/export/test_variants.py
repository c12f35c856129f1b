from dataclasses import replace

import pytest

from cluster.jobs import ShrinkJob
from corpus.export.explain import blame_sentences
from corpus.export.variants import with_variants_tried
from fuzzer.targets.frameworks import canary as canary_package
from fuzzer.targets.run.session import Session
from oracles.examiner import Examiner


@pytest.fixture
def with_variant(canary, monkeypatch):
    """A canary in which `kept_axis` is a variant of `error`."""
    framework = canary_package.FRAMEWORK
    modes = [replace(mode, variant_of="error") if mode.name == "kept_axis" else mode for mode in framework.modes]
    changed = replace(framework, modes=tuple(modes))
    monkeypatch.setattr("fuzzer.targets.target.with_custom_modes", lambda *_: changed)
    monkeypatch.setattr("corpus.export.explain.frameworks", lambda: {"canary": changed})
    with Session(canary.session.target) as session:
        yield Examiner(session)


def test_a_campaign_leaves_a_variant_to_the_report_and_says_so(planted_findings, with_variant):
    [shrunk] = ShrinkJob(planted_findings("error")[0], 60).run(with_variant, [])
    assert "kept_axis" not in shrunk.verdicts
    assert shrunk.known().shows_in(with_variant.framework.mode_named("kept_axis"))
    assert "not tried in kept_axis" in " ".join(blame_sentences(shrunk))
    tried = with_variants_tried(shrunk, with_variant.session.target)
    assert tried.verdicts == {**shrunk.verdicts, "kept_axis": "ok"}
    assert "not tried" not in " ".join(blame_sentences(tried))
    of_other_release = replace(shrunk, framework_version="0.1")
    assert with_variants_tried(of_other_release, with_variant.session.target) is of_other_release
