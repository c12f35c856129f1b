"""PyTorch's graph caches are on, each program has its own, and a fault in one is caught and blamed."""

import json
import subprocess
from dataclasses import replace

import pytest

from fuzzer.targets.emit.program import emit
from fuzzer.targets.emit.source import in_place_of_run
from fuzzer.targets.run.fork_server import environment_for
from fuzzer.targets.target import find_mode
from oracles.investigate.records import Blame
from oracles.investigate.switches import find_switch
from tests.support.helpers import with_x

pytestmark = pytest.mark.frameworks

# These only take views, so Inductor needs no C++ kernel for them.
INPUTS = 'x = input((4,), "float32", values=[1, 2, 3, 4])\nk = scalar(True)\n'
TWINS = INPUTS + "output(x[:2] if k else x[2:])\nrestart()\nagain(k=scalar(False))\nrestart()\nagain()"
COUNT_HITS = """
from torch._dynamo.utils import counters

def counted(own_run, calls):
    global ANSWER
    counters.clear()
    results = own_run(calls)
    ANSWER = [counters["aot_autograd"][f"autograd_cache_{what}"] for what in ("miss", "hit")]
    return results
""" + in_place_of_run("counted(own_run, calls)")
# PLANTED: all graphs of a program get one key in AOTAutograd's cache.
ONE_KEY = """from torch._functorch._aot_autograd import autograd_cache
autograd_cache.autograd_cache_key = lambda *_, **__: ("a" + torch.compiler.config.cache_key_tag, [])"""


@pytest.mark.parametrize("screens", [False, True])
def test_a_restarted_program_hits_its_own_cache_and_no_other(torch, screens):
    graph, mode = torch.parse(TWINS), find_mode(torch.framework, "inductor")
    for _ in range(2):
        assert torch.session.asking(screens=screens).run(graph, mode, addition=COUNT_HITS).answer == [2, 1]


def test_a_key_that_misses_a_difference_is_caught_and_blamed_on_the_cache(torch):
    sound = find_mode(torch.framework, "inductor")
    switches = tuple(replace(switch, mode=switch.mode.with_setup(ONE_KEY)) for switch in sound.switches)
    failure = torch.examine(torch.parse(TWINS), replace(sound.with_setup(ONE_KEY), switches=switches))
    assert (failure.judgement.verdict, failure.judgement.place.call) == ("wrong-value", 1)
    find_switch(torch, failure, blame := Blame())
    assert blame.switch_id == "caches.autograd"


def test_only_the_side_of_a_choice_that_is_taken_runs(torch):
    source = emit(torch.parse(TWINS), torch.framework, torch.baseline, "cpu").source
    assert "(x[:2]) if k else (x[2:])" in source


def test_the_plain_mode_passes_nothing_that_ran_eagerly(torch):
    graph, mode = torch.parse(INPUTS + "output(x if k else x)"), find_mode(torch.framework, "inductor_automatic")
    assert "torch.compile(model)" in emit(graph, torch.framework, mode, "cpu").source
    assert torch.examine(graph, mode).judgement.verdict == "unsupported"


SETTINGS = """
import importlib, json, torch

def settings():
    packages = ("_dynamo", "_functorch", "_inductor", "compiler", "fx.experimental")
    found = {}
    for package in packages:
        config = importlib.import_module(f"torch.{package}.{'_config' if package.startswith('fx') else 'config'}")
        for name, value in config.get_config_copy().items():
            if isinstance(value, (bool, int, float, str, type(None))) and "_dir" not in name:
                found[f"{package}.{name}"] = value
    return found
"""
PLANTED_SETTING = "from torch._inductor import config\nconfig.fx_graph_cache = False"


def test_a_runner_has_the_settings_of_a_bare_process(torch):
    """docs/reference/stock.md lists the two that differ."""
    command = [torch.session.target.python, "-c", f"{SETTINGS}\nprint(json.dumps(settings()))"]
    bare = json.loads(subprocess.run(command, capture_output=True, check=True, env=environment_for({})).stdout)

    def differences(mode):
        addition = SETTINGS + in_place_of_run("(own_run(calls), globals().update(ANSWER=settings()))[0]")
        ours = torch.session.run(with_x("output(x[1:])"), mode, addition=addition).answer
        return {name for name, value in bare.items() if ours[name] != value} - {"_inductor.compile_threads"}

    plain = find_mode(torch.framework, "inductor_automatic")
    assert differences(plain) == {"compiler.cache_key_tag"}
    assert "_inductor.fx_graph_cache" in differences(plain.with_setup(PLANTED_SETTING))
