"""The transport whose workers are Ray actors, on whichever nodes there are. Import this only once Ray is set up."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.messages import Order, Report, WorkerDied
from cluster.placement import Machine, Slot, slots_for
from cluster.ray.actors import Actor, problem_with_builds
from cluster.ray.demand import Demand
from cluster.ray.embedded import Environment
from cluster.settings.model import Settings
from fuzzer.errors import InputError
from fuzzer.log import log

_CLOSE_SECONDS = 1.5  # stopping a Ray job leaves three
_BUSY_AFTER_SECONDS = 60
# Ray does not say which nodes an autoscaler could add. A cloud takes some minutes to start one with a GPU.
_MINUTES_FOR_A_GPU = 20


def alive_nodes(*, are_named: bool) -> list[Machine]:
    return [
        Machine(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})" if are_named else "",
            *(int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def _on(node: Machine) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node.id, soft=False)


class RayTransport:
    def __init__(self, settings: Settings, environment: Environment) -> None:
        self._settings, self._environment = settings, environment
        # A retry would rerun a graph that crashes. One of an actor's two threads always waits in `report`.
        self._actor_class: Any = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0, max_concurrency=2)(Actor)
        self._actors: dict[int, Any] = {}
        self._gpus: dict[int, Any] = {}  # references to each actor's GPU, which are ready once Ray has placed it
        self._awaited: dict[Any, int] = {}  # from the reference to each actor's next report, to its worker
        self._demand = Demand(settings)
        self._has_had_worker = False
        self._created_at = time.monotonic()

    def check_nodes(self) -> None:
        """Fails now on what would otherwise be waited for, or found wrong hours later."""
        if self._lacks_gpu(self._alive_nodes()) and not self._settings.workers:
            raise InputError(
                "--device cuda needs a GPU, and the Ray cluster has none; "
                "use --device cpu, or ask its autoscaler for some with --workers"
            )
        if built := [target for target in [*self._settings.wanted, *self._settings.compared] if target.build]:
            nodes = [node for node in self._alive_nodes() if slots_for([node], self._settings, ())]
            task: Any = ray.remote(num_cpus=0, max_retries=0)(problem_with_builds)
            answers = [
                task.options(scheduling_strategy=_on(node)).remote(built, self._settings.builds) for node in nodes
            ]
            for node, answer in zip(nodes, answers, strict=True):
                with suppress(ray.exceptions.RayError):  # a node that has just gone needs no build
                    if problem := ray.get(answer):
                        raise InputError(f"on node {node.name}: {problem}" if node.name else problem)

    def nodes(self) -> list[Machine]:
        nodes = self._alive_nodes()
        if self._settings.address:
            self._demand.ask_for_missing(nodes)
        if not self._has_had_worker:
            self._explain_wait(nodes)
        return nodes

    def start(self, worker: int, slot: Slot, arguments: tuple[Any, ...]) -> None:
        placed = self._actor_class.options(num_gpus=slot.gpu_share, scheduling_strategy=_on(slot.node))
        actor = self._actors[worker] = placed.remote(self._environment, bool(slot.gpu_share), arguments)
        self._gpus[worker] = actor.gpu.remote()
        self._awaited[actor.report.remote()] = worker

    def gpu_of(self, worker: int) -> str | None:
        try:
            return str(ray.get(self._gpus[worker], timeout=0))
        except ray.exceptions.RayError:
            return None

    def send(self, worker: int, order: Order) -> None:
        self._actors[worker].receive.remote(order)

    def receive(self, timeout: float) -> list[tuple[int, Report]]:
        awaited = list(self._awaited)
        if not awaited:
            time.sleep(timeout)
            return []
        ray.wait(awaited, timeout=timeout)
        ready, _ = ray.wait(awaited, num_returns=len(awaited), timeout=0)
        return list(map(self._take_report, ready))

    def end(self, workers: Sequence[int]) -> None:
        actors = [self._actors.pop(worker) for worker in workers]
        if closing := [actor.receive.remote(None) for actor in actors]:
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        for actor in actors:
            ray.kill(actor)
        self._awaited = {report: worker for report, worker in self._awaited.items() if worker in self._actors}

    def close(self) -> None:
        self._demand.withdraw()

    def _alive_nodes(self) -> list[Machine]:
        """An embedded Ray has one node. Its name would add nothing to a message, and should stay out of the corpus."""
        return alive_nodes(are_named=bool(self._settings.address))

    def _take_report(self, reference: Any) -> tuple[int, Report]:
        worker = self._awaited.pop(reference)
        try:
            report = ray.get(reference)
        except ray.exceptions.RayError as error:
            return worker, Report([WorkerDied(f"{error}\na worker died")])
        self._awaited[self._actors[worker].report.remote()] = worker
        self._has_had_worker = True
        return worker, report

    def _lacks_gpu(self, nodes: Sequence[Machine]) -> bool:
        return self._settings.device == "cuda" and not any(node.gpus for node in nodes)

    def _explain_wait(self, nodes: Sequence[Machine]) -> None:
        """Tells the user why there is no worker yet, and gives up on a GPU that does not come."""
        waited = time.monotonic() - self._created_at
        if self._lacks_gpu(nodes):
            if waited > _MINUTES_FOR_A_GPU * 60:
                raise InputError(f"--device cuda needs a GPU, and none has joined in {_MINUTES_FOR_A_GPU} minutes")
            log.warning(f"The Ray cluster has no GPU. Waiting up to {_MINUTES_FOR_A_GPU} minutes for its autoscaler.")
        elif waited > _BUSY_AFTER_SECONDS:
            log.warning("Waiting for a node with a free CPU or GPU.")
