"""Decides whether `misfuse nightly` begins a night, or goes on with a night that was cut short."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from cluster.journal import Journal
from cluster.settings.model import Settings
from corpus.store.corpus import Checkpoint
from corpus.store.nights import Night

# Tomorrow's cron job must get a whole night, and not the minutes that were left of today's.
_LONGEST_BREAK = timedelta(hours=12)
# A night may go on with other machines than it began with.
_PLACEMENT = {"workers", "workers_per_gpu", "address", "ray"}


def settings_of_night(values: Mapping[str, Any]) -> Settings:
    return Settings.checked(**{"seed": secrets.randbelow(10**6), **values, "retest": True})


def night_for(
    settings: Settings, nights: Sequence[Night], checkpoints: Sequence[Checkpoint], *, has_seed: bool
) -> tuple[Night, Journal]:
    """Gives the night to work on, and the next run of its campaign. `has_seed` says whether the user chose the seed.

    A new night takes over the digest of an unfinished one, so that nothing which that one found goes untold.
    """
    asked = settings.model_dump_json(exclude=_PLACEMENT if has_seed else _PLACEMENT | {"seed"})
    request = hashlib.sha256(asked.encode()).hexdigest()[:16]
    frameworks = " ".join(sorted({target.name for target in settings.wanted}))
    last = next((night for night in reversed(nights) if night.frameworks == frameworks), None)
    since = now = datetime.now(UTC)
    if last and last.has_ended:
        since = max([last.at, *(one.at for one in checkpoints)])
    elif last:
        since = last.since
        done = next((one for one in checkpoints if one.campaign == last.campaign), None)
        if last.request == request and now - (done or last).at < _LONGEST_BREAK:
            settings = settings.model_copy(update={"seed": int(last.seed)})
            if done is None:
                return last, Journal(settings, last.campaign)
            return last, Journal(settings, last.campaign, done.run + 1, done.graphs, done.seconds)
    journal = Journal.new(settings)
    night = Night(
        campaign=journal.campaign,
        frameworks=frameworks,
        request=request,
        seed=str(settings.seed),
        since=min(since, now),
    )
    return night, journal
