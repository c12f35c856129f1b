import tomllib

import pytest

from tests.support.helpers import ROOT, json_lines, misfuse_process, plugin_site

EXAMPLE = ROOT / "examples" / "numexpr-plugin"


@pytest.fixture
def site(tmp_path):
    """The example as pip would install it, beside a plug-in that is broken."""
    points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["misfuse.frameworks"]
    return plugin_site(tmp_path, {**points, "broken": "no_such_module:FRAMEWORK"}, EXAMPLE / "misfuse_numexpr.py")


@pytest.mark.frameworks
@pytest.mark.ray
@pytest.mark.slow
def test_the_example_runs_a_campaign(site, tmp_path):
    arguments = ("--graphs", 10, "--workers", 1, "--no-minimize", "--dtypes", "float32", "--seed", 1, "--json")
    done = misfuse_process("run", "-t", "numexpr", *arguments, cwd=tmp_path, env=site)
    assert done.returncode == 0, done.stderr
    summary = json_lines(done)[-1]
    assert (summary["graphs"], summary["troubles"]) == (10, 0)


def test_a_broken_plugin_is_named_and_costs_the_others_nothing(site):
    listed = misfuse_process("targets", "--json", env=site)
    assert {"torch", "numexpr"} <= {row["framework"] for row in json_lines(listed)}
    assert "no_such_module" in listed.stderr
    asked = misfuse_process("run", "-t", "broken", env=site)
    assert (asked.returncode, "cannot be loaded" in asked.stderr) == (2, True)
