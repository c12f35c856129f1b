"""Hands out jobs, takes in events, and alone writes the corpus. It reaches workers through a Supervisor."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cluster.feedback import Feedback
from cluster.job_queue import JobQueue
from cluster.jobs import Duplicate, FuzzJob, Job, QueuedJob, RetestJob, ShrinkJob
from cluster.journal import Journal, reason_of
from cluster.messages import Activity, BatchStats, Done, Doubt, Event, Evicted, Gone, InternalError, Located, Ready
from cluster.progress import Progress
from cluster.retests import Retests
from cluster.schedule import schedules_for
from cluster.settings.model import GRACE_SECONDS
from cluster.supervisor import Supervisor
from cluster.sweeps import Sweeps
from cluster.writer import Writer
from corpus.store.finding import Finding
from corpus.store.history import Observation
from corpus.triage.bucket import Bucket
from corpus.triage.listed import listed_bug_of
from fuzzer.errors import InputError, MisfuseError
from fuzzer.log import logging_to

POLL_SECONDS = 0.25
# Past the grace, a worker that has not answered is left behind.
LAST_WORD_SECONDS = 10
# With less of the grace left than this, no more findings are handed out.
_LEAST_SHRINK_SECONDS = 10
# After this many graphs in a row for each worker that no mode could judge, more would be no better.
FRUITLESS_LIMIT = 500

# It sees each event once that is stored, and None as time passes.
Watch = Callable[[Event | None], None]


@dataclass
class _Worker:
    offer: Ready
    started: set[int] = field(default_factory=set)  # the targets that it has been given
    job: Job | None = None
    since: float = 0


class Coordinator:
    def __init__(self, journal: Journal, progress: Progress, supervisor: Supervisor, watch: Watch) -> None:
        self._supervisor, self._watch = supervisor, watch
        self._journal, self._progress, self._settings = journal, progress, journal.settings
        self._targets, bucket_index = journal.settings.wanted, progress.bucket_index
        self._schedules = schedules_for(self._settings, journal.graphs_left, journal.run)  # by a worker's device
        self._feedback = Feedback(self._settings, journal.campaign, bucket_index.corpus.seeds())
        self._sweeps = Sweeps(self._targets, bucket_index.corpus.tested_briefly("sweeps"), progress.accounts)
        self._writer = Writer(journal, progress)
        unshrunk = bucket_index.unshrunk(journal.campaign) if journal.run and self._settings.minimize else []
        self._queue = JobQueue(map(self._shrink_job, unshrunk))
        self._workers: dict[int, _Worker] = {}
        self._retests = Retests(self._settings, bucket_index)
        self._is_retesting = bool(self._retests)
        self._shrunk_buckets: set[str] = set()
        self._not_for_gpus: set[int] = set()  # the targets that a worker with a GPU runs on its CPU
        self._fruitless = 0
        self._is_hopeless = False  # once more graphs would be of no use
        self._failing: list[Bucket] = []  # under --stop-at-first, those that end the campaign

    def run(self) -> None:
        with logging_to(lambda record: self._take_events([(-1, record)])):
            self._run()

    def _run(self) -> None:
        progress = self._progress
        self._writer.check_in("starting")
        if not self._is_retesting:
            self._teach_known_bugs()
        if self._settings.stop_at_first:
            self._failing = progress.failing()
        try:
            while not progress.interrupted:
                self._hand_out()
                if not self._is_going():
                    break
                self._take_events(self._supervisor.poll(POLL_SECONDS))
                self._writer.write_what_is_due()
                self._watch(None)
            self._take_events(self._supervisor.poll(0))
            self._note_unfinished_jobs()
        except BaseException as error:
            with suppress(InputError, MisfuseError):  # the corpus may be what failed
                self._writer.close("failed", reason_of(error), is_cut_short=True)
            raise
        self._note_idle_gpus()
        if progress.interrupted:
            self._writer.close("stopped")
        elif fault := progress.fault_that_fails_it(is_gate=self._settings.gate is not None):
            self._writer.close("failed", f"some graphs were not checked: {fault}")
        else:
            self._writer.close("finished")

    def _teach_known_bugs(self) -> None:
        bucket_index = self._progress.bucket_index
        self._shrunk_buckets |= {one.id for one in bucket_index.buckets() if one.is_shrunk and one.status != "fixed"}
        # With a base, only the same failure there excuses one here. An old bug may look much like a regression.
        if not self._settings.compared:
            self._supervisor.teach([bug for issue in self._settings.known for bug in issue.known()])
            self._supervisor.teach(bucket_index.known())

    def _is_going(self) -> bool:
        progress, wanted = self._progress, self._journal.graphs_left
        is_busy = any(worker.job for worker in self._workers.values())
        if self._failing and not self._awaits_shrinking():
            progress.stopped_at_first = True
            return False
        if progress.seconds_left <= 0:
            grace = self._settings.grace_seconds if self._fuzzing_workers() else GRACE_SECONDS
            return is_busy and progress.seconds_left > -grace - LAST_WORD_SECONDS
        if self._is_hopeless:
            return is_busy
        return is_busy or not wanted or progress.done < wanted

    def _fuzzing_workers(self) -> list[int]:
        """Gives the workers that have graphs to fuzz, and are past starting the modes for them."""
        activities = self._progress.activities
        busy = [number for number, worker in self._workers.items() if isinstance(worker.job, FuzzJob)]
        return [number for number in busy if number not in activities or activities[number].verb != "starting"]

    def _note_unfinished_jobs(self) -> None:
        """A worker that is left behind at the end of the time may hold a failure that it has not reported."""
        if self._progress.interrupted or self._progress.stopped_at_first:
            return
        for number in self._fuzzing_workers():
            trouble = InternalError(f"worker {number + 1} did not finish its graphs in time, and was ended")
            self._progress.roster.note_end(number, "lost", trouble.message)
            self._take_events([(number, trouble)])

    def _note_idle_gpus(self) -> None:
        """Workers on the CPU go on when every GPU has failed, and their graphs must not pass a gate for the GPU's."""
        if self._progress.interrupted or not self._progress.roster.has_gpus:
            return
        judged = {label for device, label, _ in self._progress.by_device if device == "cuda"}
        for at, target in enumerate(self._targets):
            if target.label not in judged and at not in self._not_for_gpus:
                self._progress.doubts[target.label, "no graph was judged on a GPU"] = None

    def _awaits_shrinking(self) -> bool:
        """Until a finding is shrunk, it may yet turn out to be a bug that is known."""
        is_shrinking = self._queue or self._queue.running
        return bool(is_shrinking) and not any(bucket.is_shrunk for bucket in self._failing)

    def _hand_out(self) -> None:
        for number, worker in self._workers.items():
            if worker.job is None and (job := self._job_for(worker)):
                worker.job, worker.since = job, time.monotonic()
                self._supervisor.submit(number, job, self._progress.seconds_left)

    def _job_for(self, worker: _Worker) -> Job | None:
        retest = self._retests.take(lambda job: self._place_for(worker, job) is not None)
        self._progress.retests_left = len(self._retests)
        if self._is_retesting and self._retests.are_done(self._can_any_worker_run):
            self._is_retesting = False
            self._teach_known_bugs()
        if retest or self._is_retesting:
            return retest
        return self._queued_job_for(worker) or self._fuzz_job_for(worker)

    def _can_any_worker_run(self, job: QueuedJob) -> bool:
        return any(self._place_for(worker, job) is not None for worker in self._workers.values())

    def _shrink_job(self, finding: Finding) -> ShrinkJob:
        return ShrinkJob(finding, self._settings.limits.shrink_seconds)

    def _queued_job_for(self, worker: _Worker) -> QueuedJob | None:
        """The queue keeps to its share only while fuzzing has a limited time, and could lose by it."""
        seconds_left = self._progress.seconds_left
        if not self._queue or seconds_left + GRACE_SECONDS < _LEAST_SHRINK_SECONDS:
            return None
        has_rival = seconds_left > 0 and not self._settings.graphs and not self._failing
        if has_rival and not self._queue.is_within_share(len(self._workers)):
            # A job is left to the workers that have started its target.
            peers = sum(not worker.started.isdisjoint(other.started) for other in self._workers.values())
            if not self._queue.needs_all_time_left(seconds_left, peers):
                return None
        return self._queue.take(lambda job: self._should_run(worker, job))

    def _should_run(self, worker: _Worker, job: QueuedJob) -> bool:
        """A worker that has not started the job's target leaves the job to a worker that has."""
        place = self._place_for(worker, job)
        if place is None or place in worker.started:
            return place is not None
        return not any(self._place_for(other, job) in other.started for other in self._workers.values())

    def _place_for(self, worker: _Worker, job: QueuedJob) -> int | None:
        """Gives the place of the job's target in the campaign, or None if the worker cannot run the job."""
        label, device, mode = job.needs
        for offered in worker.offer.targets:
            if self._targets[offered.target].label == label and mode in (None, *offered.modes):
                return offered.target if worker.offer.device_of(offered.target) == device else None
        return None

    def _fuzz_job_for(self, worker: _Worker) -> FuzzJob | None:
        if self._progress.seconds_left <= 0 or self._failing or self._is_hopeless:
            return None
        schedule = self._schedules[worker.offer.device]
        progress = self._progress
        job = schedule.take(worker.offer, worker.started, progress.done, self._supervisor.size, progress.seconds_left)
        if job is None:
            return None
        worker.started.update(assigned.target for assigned in job.targets)
        return self._sweeps.with_steps(self._feedback.with_seeds(replace(job, hunts_drift=self._settings.hunt_drift)))

    def _take_events(self, events: Iterable[tuple[int, Event]]) -> None:
        for worker, event in events:
            if self._take(worker, event):
                self._watch(event)
            has_hits = isinstance(event, BatchStats) and event.hits
            if self._settings.stop_at_first and (isinstance(event, Finding | Duplicate | Observation) or has_hits):
                self._failing = self._progress.failing()

    def _take(self, worker: int, event: Event) -> bool:
        """Acts on an event, and returns whether the user has yet to hear of it."""
        progress = self._progress
        match event:
            case BatchStats():
                self._count(worker, event)
            case Activity():
                progress.note_activity(worker, event)
            case Finding():
                return self._store(event)
            case Observation():
                self._writer.store_retest(event)
            case Duplicate():
                self._writer.move(event.finding, event.bucket)
            case Located():
                progress.accounts[self._targets[event.target].label].changes = event.changes
                self._feedback.aim_at(event)
            case Evicted() if worker in self._workers:
                self._workers[worker].started.discard(event.target)
            case Ready():
                self._welcome(worker, event)
            case Done() | Gone():
                self._take_back(worker, is_gone=isinstance(event, Gone))
            case InternalError():
                return progress.note_trouble(event)
            case Doubt() if (event.target, event.reason) not in progress.doubts:
                progress.doubts[event.target, event.reason] = None
                self._writer.write_batch()
            case logging.LogRecord():
                return progress.note_record(event)
        return True

    def _count(self, worker: int, stats: BatchStats) -> None:
        progress, before = self._progress, self._progress.done
        has_new_hits = any(bucket not in progress.hit_buckets for bucket, _ in stats.hits)
        progress.add(stats)
        self._sweeps.learn(stats.outlines)
        seeds = self._feedback.learn(stats.search, stats.versions)
        progress.kept += len(seeds)
        self._writer.keep(stats, seeds)
        if has_new_hits and self._settings.gate:
            self._writer.write_batch()
        if worker in self._workers and isinstance(job := self._workers[worker].job, FuzzJob):
            schedule = self._schedules[self._workers[worker].offer.device]
            schedule.note_reaching(stats.reaching)
            schedule.reward_seeds(job, [seed.signal for seed in seeds])
            # A start is paid once, and says nothing of what the mode's next job will cost.
            self._workers[worker].since += stats.seconds.get("start", 0)
        if progress.done > before:
            self._fruitless = 0

    def _welcome(self, worker: int, offer: Ready) -> None:
        self._workers.setdefault(worker, _Worker(offer)).offer = offer
        self._progress.workers = len(self._workers)
        self._not_for_gpus.update(offer.on_cpu)
        for offered in offer.targets:
            self._progress.note_offer(self._targets[offered.target], offered.modes)

    def _take_back(self, number: int, *, is_gone: bool) -> None:
        """Accounts for a worker's job, which is finished or else lost with the worker."""
        if (worker := self._workers.get(number)) is None:
            return
        job, worker.job = worker.job, None
        self._progress.activities.pop(number, None)
        if is_gone:
            del self._workers[number]
            self._progress.workers = len(self._workers)
        if job is None:
            return
        if isinstance(job, RetestJob):
            self._retests.give_back(job, time.monotonic() - worker.since, is_lost=is_gone)
            return
        self._progress.start_clock()
        self._schedules[worker.offer.device].give_back(job, time.monotonic() - worker.since)
        self._queue.give_back(job, time.monotonic() - worker.since, is_lost=is_gone)
        if isinstance(job, FuzzJob):
            if self._progress.seconds_left > 0:  # otherwise the end of the time may have cut it short
                self._sweeps.finish(job)
            for assigned in job.targets if is_gone else ():
                self._progress.doubts[self._targets[assigned.target].label, "a worker was lost with its graphs"] = None
            self._check_fruitful(0 if is_gone else len(job.indices))

    def _store(self, finding: Finding) -> bool:
        is_first_met = finding.id not in self._progress.findings
        self._progress.note_finding(finding.id)
        if not self._writer.store(finding):
            if is_first_met:
                # Its row is an earlier campaign's. A hit records that this one met it too, for `status` and a resume.
                self._writer.keep(BatchStats(hits=Counter([(finding.bucket, finding.mode)])), [])
                if self._settings.gate:
                    self._writer.write_batch()
            return False
        is_new = finding.bucket not in self._shrunk_buckets
        if finding.stage == "shrunk" and is_new:
            self._shrunk_buckets.add(finding.bucket)
            self._queue.drop_shrinks(finding.bucket)
            # A mode gets more time for a new cause, and not for a known bug or for another form of a stored one.
            is_joined = self._progress.bucket_index.joined(finding.bucket) != finding.bucket
            if not (is_joined or listed_bug_of(finding)):
                for schedule in self._schedules.values():
                    schedule.reward_bucket(finding)
        elif finding.stage == "confirmed" and self._settings.minimize:
            self._queue.add(self._shrink_job(finding))
        # Until it is shrunk, a finding's signature is all that it can be recognised by.
        if finding.stage == "shrunk" or finding.signature:
            self._supervisor.teach([finding.known()])
        return True

    def _check_fruitful(self, graphs: int) -> None:
        self._fruitless += graphs
        progress = self._progress
        is_hopeless = self._settings.graphs or not (progress.graphs or progress.baseline_only)
        limit = FRUITLESS_LIMIT * max(len(self._workers), 1)
        if self._fruitless < limit or not is_hopeless or progress.seconds_left <= 0:
            return
        if self._settings.gate:
            self._is_hopeless = True  # its exit status then says whether it found something, or checked too little
            return
        if progress.internal_errors:
            raise MisfuseError(f"no graph can be judged: {progress.internal_errors.most_common(1)[0][0]}")
        lacking = ", ".join(f"{target} {op}" for (target, op), _ in progress.unsupported.most_common(3))
        raise InputError(f"no target supports these graphs ({lacking}); change --focus or --dtypes")
