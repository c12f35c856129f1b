"""Writes to the corpus that wait while its storage does not answer. A copy of what waits is kept on the local disk.

One write to an S3 server that is cut off takes minutes to fail, and no worker would get a job meanwhile. So a thread
makes the writes, one at a time. Whenever `send` returns, its rows are in the corpus or in the local copy.
"""

import shlex
import shutil
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from corpus.store.corpus import Corpus
from corpus.store.failures import Refused, Unreachable
from fuzzer.errors import InputError, MachineError
from fuzzer.log import log

# An outage of S3 or of the network should not end a night's campaign.
PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 10
# The campaign waits this long for a write, and then goes on beside it.
_PROMPT_SECONDS = 0.5
# A write that has taken this long counts as an outage, although it may yet succeed.
_UNANSWERED_SECONDS = 30
Write = Callable[[Corpus], None]


@dataclass(frozen=True)
class _Attempt:
    key: Hashable
    write: Write
    future: Future[None]
    started: float


class Outbox:
    """Makes writes in order. Each must be safe to repeat, and to make in another corpus that is merged in later.

    A write must hold its own rows, since the campaign changes while it runs. Without patience, as for a local folder,
    every write is waited for.
    """

    def __init__(self, corpus: Corpus, spill_folder: Path, patience: float) -> None:
        self._corpus, self._spill_folder, self._patience = corpus, spill_folder, patience
        self._thread = ThreadPoolExecutor(1)
        self._attempt: _Attempt | None = None
        self._waiting: dict[Hashable, Write] = {}
        self._spilled: set[Write] = set()
        self._spill: Corpus | None = None
        self._spill_problem = ""
        self._failure: MachineError | Refused | None = None
        self._has_warned = False
        self._failing_since = self._next_try = 0.0

    def send(self, write: Write, key: Hashable = None) -> None:
        """Takes the place of a waiting write with the same key. If it fails, it waits, and `flush` says so."""
        self._waiting[key or object()] = write
        self._write_what_waits()

    def flush(self) -> None:
        """Tries again if that is due, and raises the storage's error once the patience has run out."""
        self._write_what_waits()
        if self._failure and time.monotonic() - self._failing_since >= self._patience:
            self._give_up()

    def drain(self, is_stopped: Callable[[], bool]) -> None:
        """Waits until all is written. A campaign that is stopped makes one more try, since it may soon be killed."""
        self._next_try = 0
        self.flush()
        while self._waiting:
            if is_stopped() and self._failure and (self._attempt is None or self._is_unanswered()):
                self._give_up()
            time.sleep(0.05)
            self.flush()

    def _give_up(self) -> None:
        assert self._failure is not None
        raise type(self._failure)(f"{self._failure}. {self._whereabouts()}")

    def _is_unanswered(self) -> bool:
        return self._attempt is not None and time.monotonic() - self._attempt.started > _UNANSWERED_SECONDS

    def _write_what_waits(self) -> None:
        # Once a write has been slow, the others are not waited for until the storage has caught up.
        ends_at = time.monotonic() + (0 if self._spill else _PROMPT_SECONDS)
        while self._waiting and (attempt := self._attempt or self._start_attempt()):
            if wait([attempt.future], max(ends_at - time.monotonic(), 0) if self._patience else None).not_done:
                break
            self._settle(attempt)
        if self._is_unanswered() and self._failure is None:
            self._note_failure(
                Unreachable(f"{self._corpus.location} has not answered in {_UNANSWERED_SECONDS} seconds")
            )
        if self._waiting:
            self._spill_what_waits()
        elif self._spill:
            shutil.rmtree(self._spill_folder, ignore_errors=True)
            self._spill, self._spilled = None, set()
        self._tell_user()

    def _start_attempt(self) -> _Attempt | None:
        if time.monotonic() >= self._next_try:
            key, write = next(iter(self._waiting.items()))
            self._attempt = _Attempt(key, write, self._thread.submit(write, self._corpus), time.monotonic())
        return self._attempt

    def _settle(self, attempt: _Attempt) -> None:
        self._attempt = None
        try:
            attempt.future.result()
        except (MachineError, Refused) as failure:
            self._note_failure(failure)
            self._next_try = time.monotonic() + _RETRY_SECONDS
            return
        self._failure = None
        # A newer write may have taken its place. That one goes to the back, or a slow storage would get no other.
        if (latest := self._waiting.pop(attempt.key)) is not attempt.write:
            self._waiting[attempt.key] = latest

    def _note_failure(self, failure: MachineError | Refused) -> None:
        if self._failure is None:
            self._failing_since = time.monotonic()
        self._failure = failure

    def _tell_user(self) -> None:
        if self._failure and self._patience and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"The corpus cannot be written: {self._failure}. Its rows wait, and are retried for"
                f" {self._patience / 60:.0f} minutes. {self._whereabouts()}"
            )
        elif self._has_warned and not self._waiting:
            self._has_warned = False
            log.warning("The corpus answers again, and has all the rows that waited.")

    def _spill_what_waits(self) -> None:
        """Copies at once, so that even a campaign that is killed loses nothing."""
        self._spilled.intersection_update(self._waiting.values())
        try:
            self._spill = self._spill or Corpus.for_writing(self._spill_folder)
            for write in self._waiting.values():
                if write not in self._spilled:
                    write(self._spill)
                    self._spilled.add(write)
            self._spill_problem = ""
        except (MachineError, InputError) as error:
            self._spill_problem = str(error)

    def _whereabouts(self) -> str:
        if self._spill_problem:
            return f"The rows that wait could not all be kept on this machine either: {self._spill_problem}"
        merge = shlex.join(["misfuse", "merge", str(self._spill_folder), "--corpus", self._corpus.location])
        return f"The rows that wait are kept on this machine. If the campaign ends without them, run: {merge}"
