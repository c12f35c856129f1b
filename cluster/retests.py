"""The retests with which a campaign begins, if it was asked to.

No graph is fuzzed until they are done, since they decide which bugs the workers are taught, and in which wording.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from cluster.job_queue import JobQueue
from cluster.jobs import QueuedJob, RetestJob
from cluster.settings.model import Settings
from corpus.replay.retest_plan import retest_cases
from corpus.triage.bucket_index import BucketIndex


class Retests(JobQueue):
    """Only a worker knows which build it has, so every bucket gets a job. One that has a result there ends at once."""

    def __init__(self, settings: Settings, bucket_index: BucketIndex) -> None:
        super().__init__(_jobs(settings, bucket_index) if settings.retest else ())

    def are_done(self, can_run: Callable[[QueuedJob], bool]) -> bool:
        """Jobs that no worker can run, as those for a GPU may be, do not hold the campaign up."""
        return not self.running and not any(map(can_run, self._waiting))


def _jobs(settings: Settings, bucket_index: BucketIndex) -> Iterable[RetestJob]:
    """The modes of a target say what to fuzz. A bug in another mode is retested too, or it would go unchecked."""
    targets = [replace(target, mode_names=()) for target in settings.wanted]
    cases = [(target.label, case) for target in targets for case in retest_cases(bucket_index, target)]
    return [RetestJob(label, case) for label, case in cases if settings.device in ("auto", case.device)]
