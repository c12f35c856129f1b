"""Asks an autoscaler for nodes. Import this only once Ray is set up.

Workers are pinned to nodes that exist, so an autoscaler never sees one wait. Each missing worker is therefore stood for
by a task that does nothing and needs the same resources. Unlike `request_resources`, such tasks leave the requests of
other jobs alone, and vanish with the driver however it ends.
"""

from collections.abc import Sequence
from typing import Any

import ray

from cluster.placement import Machine, gpu_share, slots_on
from cluster.settings.model import Settings

_MOST_WAITING = 1000


def _nothing() -> None:
    pass


class Demand:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._task: Any = ray.remote(num_cpus=1, max_retries=0)(_nothing)
        self._waiting: list[Any] = []

    def ask_for_missing(self, nodes: Sequence[Machine]) -> None:
        """As many as --workers says, or else just one, so that a cluster without workers grows."""
        settings = self._settings
        missing = min((settings.workers or 1) - sum(len(slots_on(node, settings)) for node in nodes), _MOST_WAITING)
        self._waiting = ray.wait(self._waiting, num_returns=len(self._waiting), timeout=0)[1] if self._waiting else []
        self.withdraw(keep=max(missing, 0))
        if missing > len(self._waiting):
            task = self._task.options(num_gpus=gpu_share(settings.workers_per_gpu) if self._wants_gpus(nodes) else 0)
            self._waiting += [task.remote() for _ in range(missing - len(self._waiting))]

    def withdraw(self, keep: int = 0) -> None:
        while len(self._waiting) > keep:
            ray.cancel(self._waiting.pop())

    def _wants_gpus(self, nodes: Sequence[Machine]) -> bool:
        """Under `auto`, GPUs are asked for only where the cluster has some already."""
        if self._settings.device != "auto":
            return self._settings.device == "cuda"
        return any(node.gpus for node in nodes)
