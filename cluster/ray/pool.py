"""Workers as Ray actors, on whichever nodes there are. Import this only once Ray is set up."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.messages import BatchStats, Done, Event, Gone, InternalError, Notice, Ready, Task
from cluster.placement import MOST_FAILED_STARTS, Machine, Slot, slots_for
from cluster.ray.actors import Actor, problem_with_builds
from cluster.ray.demand import Demand
from cluster.ray.embedded import Environment
from cluster.settings.model import Settings
from fuzzer.errors import DeviceError, InputError, MisfuseError
from oracles.investigate.records import KnownBug

NODES_EVERY_SECONDS = 2
_CLOSE_SECONDS = 1.5  # stopping a Ray job leaves three
_BUSY_AFTER_SECONDS = 60
# Ray does not say which nodes an autoscaler could add. A cloud takes some minutes to start one with a GPU.
_MINUTES_FOR_A_GPU = 20


@dataclass
class _Member:
    actor: Any
    slot: Slot
    gpu: Any  # a reference to its GPU's id, which is ready once Ray has placed it
    is_ready: bool = False
    is_retired: bool = False  # it then keeps its slot and its share of the GPU, so that no other worker gets them


def alive_nodes() -> list[Machine]:
    return [
        Machine(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})",
            *(int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def _on(node: Machine) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node.id, soft=False)


class RayPool:
    def __init__(self, settings: Settings, campaign: str, environment: Environment) -> None:
        self._settings, self._campaign, self._environment = settings, campaign, environment
        # A retry would rerun a graph that crashes.
        self._actor_class: Any = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0, max_concurrency=2)(Actor)
        self._members: dict[int, _Member] = {}
        self._streams: dict[Any, int] = {}
        self._numbers = itertools.count()
        self._known: list[KnownBug] = []
        self._failed_starts: Counter[Slot] = Counter()
        self._demand = Demand(settings)
        self._ever_ready = self._has_judged = False
        self._created_at, self._looked_at = time.monotonic(), -float("inf")

    @property
    def size(self) -> int:
        return max(len(self._members), 1)

    def check_nodes(self) -> None:
        """Fails now on what would otherwise be waited for, or found wrong hours later."""
        if self._lacks_gpu(alive_nodes()) and not self._settings.workers:
            raise InputError(
                "--device cuda needs a GPU, and the Ray cluster has none; "
                "use --device cpu, or ask its autoscaler for some with --workers"
            )
        if built := [target for target in [*self._settings.wanted, *self._settings.compared] if target.build]:
            nodes = [node for node in alive_nodes() if slots_for([node], self._settings, ())]
            task: Any = ray.remote(num_cpus=0, max_retries=0)(problem_with_builds)
            answers = [
                task.options(scheduling_strategy=_on(node)).remote(built, self._settings.builds) for node in nodes
            ]
            for node, answer in zip(nodes, answers, strict=True):
                with suppress(ray.exceptions.RayError):  # a node that has just gone needs no build
                    if problem := ray.get(answer):
                        raise InputError(f"on node {node.name}: {problem}")

    def submit(self, worker: int, task: Task, seconds_left: float) -> None:
        self._streams[self._members[worker].actor.work.remote(task, seconds_left)] = worker

    def teach(self, known: Sequence[KnownBug]) -> None:
        self._known += known
        for member in self._members.values():
            member.actor.learn.remote(known)

    def poll(self, timeout: float) -> Iterator[tuple[int, Event]]:
        if time.monotonic() - self._looked_at > NODES_EVERY_SECONDS:
            yield from self._follow_nodes()
        streams = list(self._streams)
        if not streams:
            time.sleep(timeout)
        elif ray.wait(streams, timeout=timeout)[0]:
            for stream in ray.wait(streams, num_returns=len(streams), timeout=0)[0]:
                yield from self._next_event(stream) if stream in self._streams else ()

    def close(self) -> None:
        """Runners end with their actor. Asking first lets them remove their scratch folders."""
        self._demand.withdraw()
        if closing := [member.actor.close.remote() for member in self._members.values()]:
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)
        for member in self._members.values():
            ray.kill(member.actor)

    def _follow_nodes(self) -> Iterator[tuple[int, Event]]:
        nodes, self._looked_at = alive_nodes(), time.monotonic()
        for worker, member in list(self._members.items()):
            if member.slot.node not in nodes:
                yield from self._lose(worker, "a node was lost, with its workers")
        given_up = [slot for slot, count in self._failed_starts.items() if count >= MOST_FAILED_STARTS]
        occupied = [
            *(member.slot for member in self._members.values()),
            *(one for one in given_up if one.node in nodes),
        ]
        for slot in slots_for(nodes, self._settings, occupied):
            self._start(slot)
        if self._settings.address:
            self._demand.ask_for_missing(nodes)
        if not self._ever_ready and (notice := self._wait_for_first_worker(nodes)):
            yield -1, notice

    def _lacks_gpu(self, nodes: Sequence[Machine]) -> bool:
        return self._settings.device == "cuda" and not any(node.gpus for node in nodes)

    def _wait_for_first_worker(self, nodes: Sequence[Machine]) -> Notice | None:
        waited = time.monotonic() - self._created_at
        if self._lacks_gpu(nodes):
            if waited > _MINUTES_FOR_A_GPU * 60:
                raise InputError(f"--device cuda needs a GPU, and none has joined in {_MINUTES_FOR_A_GPU} minutes")
            return Notice(f"The Ray cluster has no GPU. Waiting up to {_MINUTES_FOR_A_GPU} minutes for its autoscaler.")
        is_placed = self._members and ray.wait([member.gpu for member in self._members.values()], timeout=0)[0]
        is_late = waited > _BUSY_AFTER_SECONDS and not is_placed
        return Notice("Waiting for a node with a free CPU or GPU.") if is_late else None

    def _start(self, slot: Slot) -> None:
        options = {"num_gpus": slot.gpu_share, "scheduling_strategy": _on(slot.node)}
        actor = self._actor_class.options(**options).remote(
            self._settings, self._campaign, slot.gpu_share, self._environment
        )
        worker = next(self._numbers)
        self._members[worker] = _Member(actor, slot, actor.gpu.remote())
        actor.learn.remote(self._known)
        self._streams[actor.prepare.remote()] = worker

    def _next_event(self, stream: Any) -> Iterator[tuple[int, Event]]:
        worker = self._streams[stream]
        member = self._members[worker]
        try:
            event = ray.get(next(stream))
        except StopIteration:
            del self._streams[stream]
            yield from [(worker, Done())] if member.is_ready else self._lose(worker, "a worker ended as it started")
        except ray.exceptions.RayError as error:
            yield from self._lose(worker, f"{error}\na worker died, and was replaced")
        else:
            if isinstance(event, Exception):
                yield from self._retire(worker, event)
                return
            self._has_judged = self._has_judged or (isinstance(event, BatchStats) and bool(event.verdicts))
            if isinstance(event, Ready) and not member.is_ready:
                del self._streams[stream]
                member.is_ready = self._ever_ready = True
                del self._failed_starts[member.slot]
            yield worker, event

    def _forget_streams(self, worker: int) -> None:
        self._streams = {stream: owner for stream, owner in self._streams.items() if owner != worker}

    def _lose(self, worker: int, why: str) -> Iterator[tuple[int, Event]]:
        member = self._members.pop(worker)
        ray.kill(member.actor)
        self._forget_streams(worker)
        yield worker, InternalError(why)
        yield worker, Gone()
        if not member.is_ready:
            self._failed_starts[member.slot] += 1
        if self._failed_starts[member.slot] >= MOST_FAILED_STARTS:
            yield worker, Notice(f"Workers keep dying as they start on node {member.slot.node.name}, so it gets fewer.")
            self._check_some_remain(MisfuseError(f"no worker can start: {why}"))

    def _retire(self, worker: int, error: Exception) -> Iterator[tuple[int, Event]]:
        """A GPU's fault takes all who share it out of the campaign. Any other is the user's to mend, if found early."""
        member = self._members[worker]
        node, sharing = member.slot.node, [worker]
        if isinstance(error, DeviceError):
            gpu = _gpu_of(member)
            sharing = [at for at, one in self._members.items() if one.slot.node == node and _gpu_of(one) == gpu]
            yield worker, Notice(f"Retired GPU {gpu} of node {node.name}, which keeps failing its self-test: {error}")
        elif not (self._settings.address and self._has_judged):
            raise type(error)(f"on node {node.name}: {error}") if self._settings.address else error
        else:
            yield worker, Notice(f"Node {node.name} gets no work: {error}")
        for one in sharing:
            self._members[one].is_retired = True
            self._members[one].actor.close.remote()
            self._forget_streams(one)
            yield one, Gone()
        self._check_some_remain(error)

    def _check_some_remain(self, error: Exception) -> None:
        """A cluster that has judged a graph may yet get a new node."""
        may_grow = self._settings.address and self._has_judged
        is_hopeful = any(not member.is_retired for member in self._members.values())
        if not (may_grow or is_hopeful):
            raise error


def _gpu_of(member: _Member) -> str | None:
    try:
        return str(ray.get(member.gpu, timeout=0))
    except ray.exceptions.RayError:
        return None
