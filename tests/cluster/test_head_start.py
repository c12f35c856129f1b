import os
import signal

import psutil
import pytest

from cluster.head_start import ADDRESS_VARIABLE, WorkerResources, head_start
from fuzzer.targets.run.fork_server import ServerKilled
from fuzzer.targets.run.session import Session
from oracles.examiner import Examiner
from oracles.selftest import control_graph
from tests.support.helpers import survivors


def test_a_worker_takes_over_a_fork_server_that_was_started_for_it(canary, monkeypatch):
    target, mode = canary.session.target, canary.baseline
    before = set(psutil.Process().children())
    with head_start([(target, mode)] * 2) as variables:
        spares = set(psutil.Process().children()) - before
        monkeypatch.setenv(ADDRESS_VARIABLE, variables[ADDRESS_VARIABLE])
        with Session(target, WorkerResources()) as session:
            server = session.start(mode).server
            assert psutil.Process(server.pid) in spares
            assert Examiner(session).run_baseline(control_graph()).judgement.passed
            # No spare has this hash seed.
            assert psutil.Process(session.asking(hash_seed=7).start(mode).server.pid) not in spares
            os.kill(server.pid, signal.SIGKILL)
            with pytest.raises(ServerKilled):
                server.execute("pass")
    assert len(spares) == 2
    assert not survivors(spares)
    assert not server.log.parent.exists()
