"""Keeps a campaign from being resumed while it still runs."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from cluster.journal import CHECKPOINT_SECONDS
from corpus.store.corpus import Checkpoint, Corpus
from fuzzer.errors import InputError
from fuzzer.targets.install.environments import cache_dir

# A live driver on another machine would have checked in again by then.
_SILENCE_SECONDS = 3 * CHECKPOINT_SECONDS


def _lock_path(campaign: str, run: int | str) -> Path:
    return cache_dir() / "running" / f"{campaign}.{run}.lock"


def running(campaign: str, run: int) -> AbstractContextManager[None]:
    """Holds this run's lock, which the system gives up when the driver dies in any way."""
    return _locked(_lock_path(campaign, run), _still_running(campaign))


def holding_night(campaign: str) -> AbstractContextManager[None]:
    """Holds a night's lock, since a night goes on after its campaign has ended."""
    return _locked(
        _lock_path(campaign, "night"),
        InputError(f"another `nightly` is still running campaign {campaign}; wait for it to end, or stop it"),
    )


@contextmanager
def _locked(path: Path, refusal: InputError) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w")
    except OSError:  # without a cache folder, `check_has_ended` watches the corpus, as it does from another machine
        yield
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refusal from None
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def check_has_ended(corpus: Corpus, campaign: str = "") -> None:
    """Raises InputError if this campaign, or else the last, is still running. That may take a few seconds to tell."""
    last = next((one for one in reversed(corpus.checkpoints()) if campaign in ("", one.campaign)), None)
    if last is None or last.state not in ("starting", "running"):
        return
    if _lock_path(last.campaign, last.run).exists():
        with running(last.campaign, last.run):
            return
    if _checks_in_again(corpus, last):
        raise _still_running(last.campaign)


def _checks_in_again(corpus: Corpus, last: Checkpoint) -> bool:
    age = max((datetime.now(UTC) - last.at).total_seconds(), 0)
    ends_at = time.monotonic() + _SILENCE_SECONDS - age
    while time.monotonic() < ends_at:
        time.sleep(1)
        if last not in corpus.checkpoints():
            return True
    return False


def _still_running(campaign: str) -> InputError:
    return InputError(f"campaign {campaign} is still running; stop it first, or start another without --resume")
