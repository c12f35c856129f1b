"""The jobs that wait for a worker, and the share of a campaign that they may have beside fuzzing."""

import math
from collections.abc import Callable, Iterable

from cluster.jobs import Job, QueuedJob, ShrinkJob

# Queued jobs get this share of the workers at any moment, and of their time so far. The rest goes to fuzzing.
SHARE = 0.5
# Near the end they get all workers. They begin this early, since a worker must first finish the graphs that it has.
_SECONDS_FOR_FUZZ_JOB = 15
# A guess at one job's time, which counts as one more job that has come back.
_FIRST_GUESS_SECONDS = 8


class JobQueue:
    """Fuzzing has the lowest priority and never runs out, so its jobs are made only when this queue gives none."""

    def __init__(self, jobs: Iterable[QueuedJob]) -> None:
        self._waiting = list(jobs)
        self._retried: list[QueuedJob] = []
        self.running = self._returned = 0
        self._own_seconds = self._all_seconds = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, job: QueuedJob) -> None:
        self._waiting.append(job)

    def drop_shrinks(self, bucket: str) -> None:
        """Once one finding of a bucket is shrunk, the others need not be."""
        self._waiting = [
            job for job in self._waiting if not (isinstance(job, ShrinkJob) and job.finding.bucket == bucket)
        ]

    def is_within_share(self, workers: int) -> bool:
        has_room = self.running < math.ceil(workers * SHARE)
        return has_room and self._own_seconds <= SHARE * self._all_seconds

    def needs_all_time_left(self, seconds_left: float, workers: int) -> bool:
        """Whether these workers must stop fuzzing now, if the jobs that wait are to be done when the time is up."""
        job_seconds = (self._own_seconds + _FIRST_GUESS_SECONDS) / (self._returned + 1)
        return len(self._waiting) * job_seconds / max(workers, 1) + _SECONDS_FOR_FUZZ_JOB >= seconds_left

    def take(self, can_run: Callable[[QueuedJob], bool]) -> QueuedJob | None:
        """Gives the job with the first priority. Of several, it gives the one that has waited longest."""
        job = min(filter(can_run, self._waiting), key=lambda job: job.priority, default=None)
        if job:
            self._waiting = [other for other in self._waiting if other is not job]
            self.running += 1
        return job

    def give_back(self, job: Job, seconds: float, *, is_lost: bool = False) -> None:
        """Notes the time that any job took.

        A queued job whose worker was lost gets one more try and no more, since it may be what killed the worker.
        A lost `FuzzJob` is not run again, so no graph can take down one worker after another.
        """
        self._all_seconds += seconds
        if not isinstance(job, QueuedJob):
            return
        self.running -= 1
        self._returned += 1
        self._own_seconds += seconds
        if is_lost and not any(job is other for other in self._retried):
            self._retried.append(job)
            self.add(job)
