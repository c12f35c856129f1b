"""A worker fuzzes blocks of graphs and shrinks findings. It knows nothing of Ray, and writes no corpus."""

import time
import traceback
from collections.abc import Iterator, Sequence

from cluster.messages import Block, Event, Evicted, InternalError, Located, Task
from cluster.settings.model import Settings
from cluster.worker.fuzzing import Fuzzer
from cluster.worker.memory import MemoryKeeper
from cluster.worker.search import Search
from cluster.worker.tally import Tally
from cluster.worker.targets import CannotRun, Targets
from cluster.worker.triage import Triage
from corpus.store.finding import Finding
from fuzzer.errors import DeviceError, InputError, MachineError
from fuzzer.targets.patches.changes import changes_in, spans_of
from fuzzer.targets.run.runner import OutOfTime, Runners
from fuzzer.targets.run.scratch import remove_abandoned
from oracles.investigate.records import KnownBug


class Worker:
    def __init__(self, settings: Settings, campaign: str, gpu_share: float = 0) -> None:
        self._settings = settings
        self._targets, search = Targets(settings, gpu_share), Search(settings)
        self._search, self._keeper = search, MemoryKeeper(settings.limits.worker_memory_gib * 2**30)
        self._tally = Tally(self._targets, search)
        self._triage = Triage(settings, campaign, self._targets, search, self._tally)
        self._fuzzer = Fuzzer(settings, campaign, self._targets, search, self._tally, self._triage)

    def prepare(self) -> Iterator[Event]:
        """Finds each target's environment. No framework starts until a task or a patch needs it."""
        remove_abandoned()
        Runners.before_start = self._keeper.make_room
        yield from self._targets.install()
        if self._settings.diff:
            yield from self._locate_patch()
        yield self._targets.offer()

    def _locate_patch(self) -> Iterator[Event]:
        for at, examiner in self._targets.examiners.items():
            session = examiner.session
            try:
                changes = self._search.changes[session.target.label] = changes_in(session, self._settings.diff)
            except InputError as error:
                raise CannotRun(str(error)) from None
            session.watched = spans_of(changes)
            yield Located(at, tuple(changes))

    def close(self) -> None:
        self._search.catalogues.close()
        self._targets.close()
        Runners.before_start = None

    def learn(self, known: Sequence[KnownBug]) -> None:
        """May be called from another thread, in the middle of a task."""
        self._triage.known.extend(known)

    def work(self, task: Task, seconds_left: float) -> Iterator[Event]:
        ends_at = time.monotonic() + seconds_left
        self._tally.holds_graphs = bool(self._settings.graphs)
        self._keeper.make_room()
        try:
            if isinstance(task, Block):
                yield from self._fuzz(task, ends_at)
            else:
                yield from self._triage.shrink(task, ends_at)
        except OutOfTime:
            pass
        except (DeviceError, CannotRun):
            raise
        except MachineError as error:
            yield InternalError(str(error), is_machine_fault=True)
        except Exception:
            # One block is a small loss, and an overnight campaign is a large one.
            where = f"graphs {task.indices} of seed {self._settings.seed}" if isinstance(task, Block) else task.id
            yield InternalError(f"in {where}:\n{traceback.format_exc()}")
        yield from (Evicted(at) for at, one in self._targets.examiners.items() if one.session.was_evicted)
        self._tally.holds_graphs = False
        yield self._tally.take()

    def _fuzz(self, block: Block, ends_at: float) -> Iterator[Event]:
        for event in self._fuzzer.run(block, ends_at):
            yield event
            # The rest of the block is likely to fail for the same cause, and each failure would be confirmed.
            if self._settings.stop_at_first and isinstance(event, Finding) and event.verdict != "drift":
                return
