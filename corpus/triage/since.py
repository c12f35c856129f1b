"""The values of --since and --campaign."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from corpus.store.corpus import Checkpoint, Corpus
from corpus.store.history import NOT_CHECKED, RETEST
from fuzzer.errors import InputError

BEGINNING = datetime.fromtimestamp(0, UTC)
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def moment_of(text: str, corpus: Corpus) -> datetime:
    """Reads "last", an age such as "36h", a date or time in ISO's form, or a campaign's id, which means its start."""
    text = text.strip()
    if text == "last":
        return start_of_last_night(corpus)
    if age := re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) ?([smhdw])", text, re.ASCII):
        now = datetime.now(UTC)
        return now - min(timedelta(seconds=float(age[1]) * _SECONDS_IN[age[2]]), now - BEGINNING)
    checkpoints = corpus.checkpoints()
    named = [one for one in checkpoints if "T" in text and one.campaign.startswith(text)]
    if len(named) == 1:
        return _start_of(named[0], checkpoints)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise InputError(
        f"--since takes an age such as 24h or 7d, a date such as 2027-01-04, a campaign's id, or last, and not {text!r}"
    )


def campaign_named(text: str, corpus: Corpus) -> str:
    """Gives the id of the campaign that has this job or this start of an id. "last" is the latest."""
    checkpoints = corpus.checkpoints()
    if text == "last" and checkpoints:
        return checkpoints[-1].campaign
    names = {one.campaign for one in checkpoints} | set(corpus.columns("campaign")["campaign"].unique().to_pylist())
    matches = {one.campaign for one in checkpoints if text and one.job == text} or names & {text}
    matches = matches or {name for name in names if text and name.startswith(text)}
    if not matches:
        raise InputError(f"{corpus.location} has no campaign {text!r}; `misfuse status` lists them")
    if len(matches) > 1:
        raise InputError(f"{text!r} is the start of several campaigns: {', '.join(sorted(matches)[:10])}")
    return matches.pop()


def start_of_last_night(corpus: Corpus) -> datetime:
    """A night is a campaign with the retests that came before it, or else the retests since the last campaign."""
    if not (checkpoints := corpus.checkpoints()):
        return BEGINNING
    last, nights = checkpoints[-1], corpus.nights()
    # A night of `misfuse nightly` goes on after its campaign, and may have taken over one that was cut short.
    own = next((night for night in nights if night.campaign == last.campaign), None)
    end = max(last.at, own.at) if own else last.at
    retests = [one for one in corpus.history() if one.source == RETEST and not one.campaign]
    if any(one.at > end and one.state != NOT_CHECKED for one in retests):
        return end
    if own:
        return own.since
    start = _start_of(last, checkpoints)
    ends = [*(one.at for one in checkpoints if one is not last), *(night.at for night in nights if night.has_ended)]
    return max((at for at in ends if at <= start), default=BEGINNING)


def _start_of(campaign: Checkpoint, checkpoints: Sequence[Checkpoint]) -> datetime:
    """A campaign's id has the second in which it began. Another campaign may have ended within that second."""
    latest = campaign.at - timedelta(seconds=campaign.seconds)
    try:
        second = datetime.strptime(campaign.campaign[:15], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return latest
    ends = [one.at for one in checkpoints if one.at < min(latest, second + timedelta(seconds=1))]
    return min(latest, max([second, *ends]))
