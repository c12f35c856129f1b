"""Campaigns as users run them: the real command, on its embedded Ray."""

import ipaddress
import json
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.helpers import COMMAND, is_alive, json_lines, misfuse, survivors

pytestmark = pytest.mark.ray


def test_a_campaign_leaves_findings_to_list_show_replay_and_export(tmp_path):
    arguments = "run -t canary:error,kept_axis --graphs 100 --focus concat,sum --dtypes float32 --config small.toml"
    arguments += " --seed 1 --workers 2 --json --fail-on-new"
    (tmp_path / "small.toml").write_text("limits.max_ops = 1")
    # Workers must import nothing from the user's folder.
    for name in ("cluster", "corpus", "numpy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    command = [sys.executable, "-P", "-m", "misfuse", *arguments.split()]  # -P is as the installed command starts
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    summary = json_lines(done)[-1]
    assert (done.returncode, summary["graphs"], summary["buckets"]) == (1, 100, 2)
    assert "Next: misfuse show b" in done.stderr
    buckets = json_lines(misfuse("list", "--json", cwd=tmp_path))
    assert [(bucket["framework"], bucket["verdict"]) for bucket in buckets] == [
        ("canary", "wrong-shape"),
        ("canary", "error"),
    ]
    (tmp_path / "shown.graph").write_text(misfuse("show", buckets[1]["id"], cwd=tmp_path).stdout)
    replayed = misfuse(
        "replay", "shown.graph", buckets[0]["id"], "-t", "canary:error,kept_axis", "--json", cwd=tmp_path
    )
    assert replayed.returncode == 1
    assert [row["verdict"] for row in json_lines(replayed)] == ["ok", "error", "ok", "ok", "ok", "wrong-shape"]
    assert "PLANTED" in misfuse("export", buckets[0]["id"], cwd=tmp_path).stdout


@pytest.fixture
def campaign(tmp_path):
    """A long campaign that has stored its first finding."""
    command = [*COMMAND, "run", "-t", "canary:error", "--focus", "concat", "--time", "5m", "--workers", "1", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            process.first = json.loads(process.stdout.readline())
            process.family = psutil.Process(process.pid).children(recursive=True)
            yield process
        finally:
            process.terminate()


def test_ray_stays_on_loopback_and_ctrl_c_keeps_everything(campaign, tmp_path):
    addresses = []
    for process in [psutil.Process(campaign.pid), *campaign.family]:
        with suppress(psutil.NoSuchProcess):
            addresses += [end.ip for one in process.net_connections() for end in (one.laddr, one.raddr) if end]
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    campaign.send_signal(signal.SIGINT)
    summary = json.loads(campaign.communicate()[0].splitlines()[-1])
    assert (campaign.returncode, summary["interrupted"]) == (0, True)
    assert misfuse("show", campaign.first["id"], cwd=tmp_path).returncode == 0
    assert not survivors(campaign.family)


def test_a_killed_actor_is_replaced_and_leaves_no_runner(campaign):
    family = [one for one in campaign.family if is_alive(one)]
    [actor] = [one for one in family if " ".join(one.cmdline()).startswith("ray::Actor")]
    runners = [one for one in family if "child/start.py" in " ".join(one.cmdline())]
    # The first fork server was started beside Ray, and the actor has taken it over.
    assert campaign.pid in [one.ppid() for one in runners]
    actor.kill()
    assert not survivors(runners)
    driver, deadline = psutil.Process(campaign.pid), time.monotonic() + 60
    while time.monotonic() < deadline and not new_fork_servers(driver, campaign.family):
        time.sleep(0.2)
    assert new_fork_servers(driver, campaign.family)
    campaign.send_signal(signal.SIGINT)
    assert json.loads(campaign.communicate()[0].splitlines()[-1])["troubles"] >= 1


def new_fork_servers(driver, before):
    found = []
    for process in driver.children(recursive=True):
        with suppress(psutil.Error):
            if "child/start.py" in " ".join(process.cmdline()) and process.parent() not in before:
                found.append(process)
    return found
