"""Keeps fork servers from one command to the next, for tests that are not about the life of those processes.

Importing the framework is most of the time of a short command. A fork server never runs a graph, so each command still
gets fresh runners and an empty work folder.
"""

import copy
import os
import sys
from collections import defaultdict

from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.run.runner import Runners


class KeptForkServers:
    def __init__(self):
        self._idle = defaultdict(list)

    def runners(self, python, environment, memory_limit):
        """Stands in for the class Runners."""
        if python != sys.executable and not python.startswith(str(cache_dir() / "environments")):
            return Runners(python, environment, memory_limit)  # a build that a test has made may change or go
        inherited = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        idle = self._idle[python, memory_limit, frozenset({**inherited, **environment}.items())]
        return idle.pop() if idle else _KeptRunners(idle, python, environment, memory_limit)

    def close(self):
        for idle in self._idle.values():
            for runners in idle:
                Runners.close(runners)


class _KeptRunners(Runners):
    """Once it is closed, it looks ended to its session. Its fork server lives on in a copy, for the next session."""

    def __init__(self, idle, *arguments):
        super().__init__(*arguments)
        self._idle, self._is_handed_on = idle, False

    @property
    def alive(self):
        return not self._is_handed_on and super().alive

    def close(self):
        if self.alive:
            self.start_afresh()
            self._idle.append(copy.copy(self))
            self._is_handed_on = True
        elif not self._is_handed_on:
            super().close()
