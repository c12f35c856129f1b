"""From a campaign's settings to its closing summary."""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from cluster.campaign import check_ray_is_installed, progress_of, run_campaign, this_machine
from cluster.journal import Journal, reason_of
from cluster.liveness import check_has_ended, running
from cluster.placement import slots_on
from cluster.progress import Progress
from cluster.settings.model import Settings
from corpus.store.corpus import Corpus, Submission
from corpus.store.private_text import shareable_message
from corpus.store.seeds import USER_SEED, new_seed
from corpus.store.tested import Tested
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.target import check_targets, find_builds, install
from misfuse.cli.ci_files import Ending
from misfuse.cli.display import Display
from misfuse.cli.gate import gaps_in, lines_that_never_ran, warning_of
from misfuse.cli.options import warn_of_damage
from misfuse.cli.output import FAILED, FINDING, counted, note, say, say_json, stdout_to_ourselves, unchecked_status
from misfuse.cli.shrink import shrink_all, shrunk_line
from misfuse.cli.summary import summary_row, summary_text


def launch(
    values: Mapping[str, Any],
    location: str,
    *,
    given: Sequence[str],
    resume: bool,
    allow_unchecked: bool,
    as_json: bool,
    job: str = "",
    ending: Ending | None = None,
) -> int:
    """Gives the exit status. `given` has the text of the graphs to start from, and `job` names the Ray job, if any.

    `ending` is filled in with what came of the campaign.
    """
    ending = ending or Ending()
    with recording_failure(job, location):
        if resume:
            check_has_ended(Corpus.for_reading(location))
            journal = Journal.resumed(Corpus.for_reading(location), values)
        else:
            journal = Journal.new(Settings.checked(**{"seed": secrets.randbelow(10**6), **values}))
    ending.is_gate, ending.private_words = journal.settings.gate is not None, journal.private_words
    with recording_failure(job, location, journal.private_words):
        journal = replace(journal, job=job)
        ending.status = launch_run(journal, location, given, ending, allow_unchecked=allow_unchecked, as_json=as_json)
    return ending.status


@contextmanager
def recording_failure(job: str, location: str, private_words: Sequence[str] = ()) -> Iterator[None]:
    """Nobody watches a job's output, so `status` must be able to say why it failed, even before its campaign began."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if job:
            failure = Submission(job=job, state="failed", reason=shareable_message(reason_of(error), private_words))
            with suppress(InputError, MisfuseError):  # the corpus may be what failed
                Corpus.for_writing(location).add_submission(failure)
        raise


def launch_run(
    journal: Journal, location: str, given: Sequence[str], ending: Ending, *, allow_unchecked: bool, as_json: bool
) -> int:
    """Runs the journal's run of its campaign, and gives the exit status."""
    journal = checked_here(journal)
    corpus = Corpus.for_writing(location)
    progress = ending.progress = progress_of(journal, corpus)
    earlier_runs = corpus.tested([journal.campaign]) if journal.run else []
    warn_of_damage(corpus)
    try:
        if journal.is_spent:
            _shrink_what_is_left(journal, progress.bucket_index)
        else:
            with running(journal.campaign, journal.run):
                journal = journal if journal.settings.address else _installed_here(journal)
                _run(journal, progress, given, as_json=as_json)
            (note if as_json else say)(summary_text(progress, journal.settings, location))
            if journal.run:
                note("Those are the graphs of this run. `misfuse status` adds up all runs of the campaign.")
    except KeyboardInterrupt:  # from the time when nothing has taken it over yet
        progress.interrupted = True
        note("Stopped early. Everything found is kept.")
    if journal.job and progress.ended is None:  # no campaign has checked in for this job
        corpus.add_submission(Submission(job=journal.job, state="stopped" if progress.interrupted else "finished"))
    runs = earlier_runs if journal.is_spent else [*earlier_runs, *journal.tested(progress)]
    return _conclude(progress, journal, runs, ending, allow_unchecked=allow_unchecked, as_json=as_json)


def _run(journal: Journal, progress: Progress, given: Sequence[str], *, as_json: bool) -> None:
    progress.bucket_index.corpus.add_seeds(new_seed(USER_SEED, text, journal.campaign) for text in given)
    starts_from = f" It starts from {counted(len(given), 'given graph')}." if given else ""
    note(_opening(journal) + starts_from)
    with stdout_to_ourselves(), Display(progress, as_json=as_json) as display:
        run_campaign(journal, progress, display.watch)


def _shrink_what_is_left(journal: Journal, bucket_index: BucketIndex) -> None:
    settings = journal.settings
    waiting = bucket_index.unshrunk(journal.campaign) if settings.minimize else []
    seconds = settings.limits.shrink_seconds
    for row in shrink_all(bucket_index, waiting, settings.builds, settings.custom_modes, seconds):
        note(shrunk_line(row))
    note(f"Campaign {journal.campaign} has used its budget. To go on with it, add --time or --graphs.")


def _conclude(
    progress: Progress,
    journal: Journal,
    runs: Sequence[Tested],
    ending: Ending,
    *,
    allow_unchecked: bool,
    as_json: bool,
) -> int:
    """Gives the exit status. A finding outranks a fault of the machine's, which outranks too little checking."""
    settings, failing = journal.settings, progress.failing()
    is_gate = settings.gate is not None
    gaps = []
    if (is_gate or settings.diff) and not failing:
        gaps = gaps_in(runs, settings, is_cut_short=progress.interrupted)
    ending.reasons = gaps
    if as_json:
        say_json({**summary_row(progress, journal), "too_little": gaps})
    if is_gate and failing:
        note(f"The gate fails on {', '.join(bucket.id for bucket in failing)}.")
        return FINDING
    if cause := progress.fault_that_fails_it(is_gate=is_gate):
        note(f"misfuse or the machine failed, so some graphs were not checked: {cause}")
        ending.reasons = [f"some graphs were not checked: {cause}"]
        return FAILED
    if gaps and is_gate:
        return unchecked_status(f"\n{warning_of(gaps, is_gate=True)}", is_allowed=allow_unchecked)
    if gaps:
        note(f"\n{warning_of(gaps, is_gate=False)}")
    elif is_gate and (lines := lines_that_never_ran(runs)):
        note(f"The gate passes, since every hunk ran in part. But it has NOT CHECKED {', '.join(lines)}.")
    return 0


def checked_here(journal: Journal) -> Journal:
    """All that can be refused before anything is written."""
    settings = journal.settings
    check_ray_is_installed(settings)
    if settings.address:
        return journal
    builds = find_builds(settings.builds)
    check_targets([*(settings.wanted if settings.targets else ()), *settings.compared], builds, settings.device)
    return journal.with_settings(builds=builds)


def _installed_here(journal: Journal) -> Journal:
    """Workers would do this too, but here its progress can be shown."""
    settings = journal.settings
    install(settings.compared, settings.builds, settings.device)
    if settings.targets:
        install(settings.wanted, settings.builds, settings.device)
        return journal
    note("No -t was given, so using every framework.")
    left_out = []
    for target in settings.wanted:
        try:
            install([target], {}, settings.device)
        except InputError as error:
            left_out.append(target.name)
            note(f"Leaving out {target.name}: {error}")
    if len(left_out) == len(settings.wanted):
        raise InputError("no framework can run here, for the reasons above")
    return journal.with_settings(left_out=(*settings.left_out, *left_out))


def _opening(journal: Journal) -> str:
    settings = journal.settings
    workers = "workers on this Ray cluster" if settings.address == "auto" else f"workers at {settings.address}"
    if not settings.address:
        counts = Counter("cuda" if slot.gpu_share else "cpu" for slot in slots_on(this_machine(settings), settings))
        workers = " and ".join(f"{counted(count, 'worker')} on {device}" for device, count in counts.items())
    names = ", ".join(target.label for target in settings.wanted)
    resuming = f"Resuming campaign {journal.campaign}. " if journal.run else ""
    return f"{resuming}Starting {workers} for {names}, with --seed {settings.seed}."
