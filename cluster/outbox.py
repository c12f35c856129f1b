"""Writes to the corpus that wait while its storage does not answer. A copy of what waits is kept on the local disk."""

import shlex
import shutil
import time
from collections.abc import Callable, Hashable
from pathlib import Path

from corpus.store.corpus import Corpus
from corpus.store.failures import Refused
from fuzzer.errors import InputError, MachineError
from fuzzer.log import log

# An outage of S3 or of the network should not end a night's campaign.
PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 10
Write = Callable[[Corpus], None]


class Outbox:
    """Makes writes in order. Each must be safe to repeat, and to make in another corpus that is merged in later."""

    def __init__(self, corpus: Corpus, spill_folder: Path, patience: float) -> None:
        self._corpus, self._spill_folder, self._patience = corpus, spill_folder, patience
        self._waiting: dict[Hashable, Write] = {}
        self._spilled: set[Write] = set()
        self._spill: Corpus | None = None
        self._spill_problem = ""
        self._failure: MachineError | Refused | None = None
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
            if is_stopped():
                self._give_up()
            time.sleep(0.05)
            self.flush()

    def _give_up(self) -> None:
        assert self._failure is not None
        raise type(self._failure)(f"{self._failure}. {self._whereabouts()}")

    def _write_what_waits(self) -> None:
        try:
            while self._waiting and time.monotonic() >= self._next_try:
                key = next(iter(self._waiting))
                self._waiting[key](self._corpus)
                del self._waiting[key]
                self._failure = None
        except (MachineError, Refused) as failure:
            is_new, self._failure = self._failure is None, failure
            self._next_try = time.monotonic() + _RETRY_SECONDS
            if is_new:
                self._failing_since = time.monotonic()
                self._spill_what_waits()
            if is_new and self._patience:
                log.warning(
                    f"The corpus cannot be written: {failure}. Its rows wait, and are retried for"
                    f" {self._patience / 60:.0f} minutes. {self._whereabouts()}"
                )
        if self._waiting:
            self._spill_what_waits()
        elif self._spill:
            shutil.rmtree(self._spill_folder, ignore_errors=True)
            self._spill, self._spilled = None, set()
            log.warning("The corpus answers again, and has all the rows that waited.")

    def _spill_what_waits(self) -> None:
        """Copies at once, so that even a campaign that is killed loses nothing."""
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
