"""A worker fuzzes blocks of graphs and shrinks findings. It knows nothing of Ray, and writes no corpus."""

import time
import traceback
from collections.abc import Iterator, Sequence

from cluster.messages import Block, Event, InternalError, Notice, Task
from cluster.settings.model import Settings
from cluster.worker.fuzzing import Fuzzer
from cluster.worker.search import Search
from cluster.worker.tally import Tally
from cluster.worker.targets import CannotRun, Targets
from cluster.worker.triage import Triage
from fuzzer.errors import DeviceError
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.scratch import remove_abandoned
from oracles.investigate.records import KnownBug


class Worker:
    def __init__(self, settings: Settings, campaign: str, gpu_share: float = 0) -> None:
        self._settings = settings
        self._targets, search = Targets(settings, gpu_share), Search(settings)
        self._catalogues = search.catalogues
        self._tally = Tally(self._targets, search)
        self._triage = Triage(settings, campaign, self._targets, search, self._tally)
        self._fuzzer = Fuzzer(settings, campaign, self._targets, search, self._tally, self._triage)

    def prepare(self) -> Iterator[Event]:
        """Finds each target's environment. No framework starts until a task needs it."""
        remove_abandoned()
        yield from self._targets.install()

    def close(self) -> None:
        self._catalogues.close()
        self._targets.close()

    def learn(self, known: Sequence[KnownBug]) -> None:
        """May be called from another thread, in the middle of a task."""
        self._triage.known.extend(known)

    def work(self, task: Task, seconds_left: float) -> Iterator[Event]:
        ends_at = time.monotonic() + seconds_left
        try:
            yield from (
                self._fuzzer.run(task, ends_at) if isinstance(task, Block) else self._triage.shrink(task, ends_at)
            )
        except OutOfTime:
            pass
        except (DeviceError, CannotRun):
            raise
        except Exception:
            # One block is a small loss, and an overnight campaign is a large one.
            where = f"graphs {task.indices} of seed {self._settings.seed}" if isinstance(task, Block) else task.id
            yield InternalError(f"in {where}:\n{traceback.format_exc()}")
        yield from (Notice(text) for session in self._targets.sessions for text in session.take_warnings())
        yield self._tally.take()
