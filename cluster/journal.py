"""A campaign's record in its corpus, for `status` and `--resume`."""

import hmac
import json
import os
import secrets
import traceback
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.corpus import Checkpoint, Corpus
from corpus.store.private_files import keep_privately, private_path
from corpus.store.private_text import PRIVATE_SETTINGS, WITHHELD, private_words_in, shareable_message, split_settings
from corpus.store.tested import Tested
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.target import Target

CHECKPOINT_SECONDS = 5
# These pick interpreters, set variables or reach other machines, and a corpus may be a stranger's.
_TRUSTED_ONLY = ("builds", "modes", "address")


@dataclass(frozen=True)
class Journal:
    """One run of a campaign. Each `--resume` starts another."""

    settings: Settings
    campaign: str
    run: int = 0
    graphs_before: int = 0
    seconds_before: float = 0
    stem: str = field(default_factory=lambda: uuid.uuid4().hex)
    job: str = ""  # the name of the Ray job that it runs in, if `submit` started it

    @staticmethod
    def new(settings: Settings) -> "Journal":
        return Journal(settings, f"{datetime.now(UTC):%Y%m%dT%H%M%S}-seed{settings.seed}-{uuid.uuid4().hex[:4]}")

    @staticmethod
    def resumed(corpus: Corpus, given: Mapping[str, Any]) -> "Journal":
        """The corpus's last campaign. What is `given` replaces its settings, and a budget then counts from now."""
        if not (checkpoints := corpus.checkpoints()):
            raise InputError(f"{corpus.location} has no campaign to resume; leave out --resume to start one")
        last = checkpoints[-1]
        values = _settings_to_resume(last, given)
        values |= given
        if given.keys() & {"seconds", "graphs"}:
            for name, spent in (("seconds", last.seconds), ("graphs", last.graphs)):
                values[name] = given[name] + spent if name in given else None
        return Journal(Settings.checked(**values), last.campaign, last.run + 1, last.graphs, last.seconds)

    def with_settings(self, **changes: Any) -> "Journal":
        return replace(self, settings=self.settings.model_copy(update=changes))

    @property
    def seconds_left(self) -> float:
        return self.settings.time_limit - self.seconds_before

    @property
    def graphs_left(self) -> int | None:
        return None if self.settings.graphs is None else self.settings.graphs - self.graphs_before

    @property
    def is_spent(self) -> bool:
        return self.seconds_left <= 0 or (self.graphs_left is not None and self.graphs_left <= 0)

    @property
    def private_words(self) -> list[str]:
        return private_words_in(self.settings.model_dump())

    def checkpoint(self, progress: Progress, state: str, reason: str = "") -> Checkpoint:
        """Gives this run's row. The settings that are private go to the user's own cache, and not into the row."""
        settings, private = split_settings(self.settings.model_dump_json())
        seal = _seal(settings + private)
        if private and seal and not os.path.exists(private_path(f"{seal}.json")):
            with suppress(OSError):  # --resume then asks for those settings again
                keep_privately(f"{seal}.json", private.encode())
        return Checkpoint(
            campaign=self.campaign,
            run=self.run,
            settings=settings,
            seal=seal,
            state=state,
            graphs=self.graphs_before + progress.done,
            seconds=self.seconds_before + progress.seconds,
            workers=progress.workers,
            troubles=progress.internal_errors.total(),
            at=datetime.now(UTC),
            job=self.job,
            reason=shareable_message(reason, self.private_words) if reason else "",
            **asdict(progress.tally.counts),
        )

    def tested(self, progress: Progress) -> list[Tested]:
        """What this run has tested so far, on each target."""
        return [self._tested(progress, target) for target in self.settings.wanted]

    def _tested(self, progress: Progress, target: Target) -> Tested:
        label, account = target.label, progress.accounts[target.label]
        verdicts, unsupported = progress.by_mode.items(), progress.unsupported.most_common()
        return Tested(
            campaign=self.campaign,
            run=self.run,
            target=label,
            framework=target.name,
            version=account.version,
            modes=[mode for its, mode in progress.offered if its == label],
            verdicts=[
                {"mode": mode, "verdict": verdict, "count": n} for (its, mode, verdict), n in verdicts if its == label
            ],
            ops=account.op_rows(),
            unsupported=[{"what": what, "count": count} for (its, what), count in unsupported if its == label],
            files=account.file_rows(),
            sweeps=account.sweep_rows(),
            changes=account.change_rows(),
            history=list(account.history),
            checked=progress.checked[label].count,
            doubts=[reason for its, reason in progress.doubts if its == label],
            **asdict(account.tally.counts),
        )


def reason_of(error: BaseException) -> str:
    """Says why a campaign failed, for `status`."""
    if isinstance(error, InputError | MisfuseError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "it was stopped before it started"
    return "".join(traceback.format_exception_only(error))


def stored_settings(checkpoint: Checkpoint) -> Settings:
    """Gives a campaign's settings, without the private ones."""
    shared, _ = _stored_values(checkpoint)
    shared.pop(WITHHELD, None)
    return Settings.parsed(shared, f"campaign {checkpoint.campaign}")


def _stored_values(checkpoint: Checkpoint) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives the shared settings and the private ones. Only a row of an earlier release holds private ones."""
    try:
        shared, private = split_settings(checkpoint.settings)
        values = json.loads(shared)
        return values | {WITHHELD: dict(values.get(WITHHELD, {}))}, json.loads(private or "{}")
    except (ValueError, TypeError, LookupError):
        raise InputError(f"the settings of campaign {checkpoint.campaign} are damaged") from None


def _settings_to_resume(checkpoint: Checkpoint, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives all of a campaign's settings. A private one that this user does not have must be `given` again."""
    shared, private = _stored_values(checkpoint)
    kept = ""
    with suppress(OSError, UnicodeError):
        kept = private_path(f"{checkpoint.seal}.json").read_text(encoding="utf-8")
    if checkpoint.seal and checkpoint.seal == _seal(checkpoint.settings + kept):
        private |= json.loads(kept or "{}")
    else:
        private = {name: value for name, value in private.items() if name not in _TRUSTED_ONLY}
    withheld = shared.pop(WITHHELD)
    for name, flag in PRIVATE_SETTINGS.items():
        if name in withheld and name not in private and name not in given:
            raise InputError(
                f"campaign {checkpoint.campaign} was started by another user or machine, and its {name} setting is"
                f" private to them; give it again with {flag}"
            )
    private = {name: value for name, value in private.items() if name not in given}
    return Settings.parsed(shared | private, f"campaign {checkpoint.campaign}").model_dump()


def _seal(settings: str) -> str:
    """Shows that this user wrote these settings. Empty if there is nowhere to keep a key."""
    path = cache_dir() / "campaign.key"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            suppress(FileExistsError),
            open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            file.write(secrets.token_bytes(32))
        key = path.read_bytes()
    except OSError:
        return ""
    return hmac.new(key, settings.encode(), "sha256").hexdigest() if key else ""
