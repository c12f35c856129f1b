"""Checks made from a framework's own catalogue: one sample of each entry."""

import re
from collections.abc import Sequence

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import EagerDied, NoAnswer
from fuzzer.graph.types import GraphError
from oracles.examiner import Examiner

_SAMPLES_TRIED = 3


class NoSample(Exception):
    """The framework takes none of an entry's first samples on this device. The message says why not the last."""


def sample_of(examiner: Examiner, samples: Sequence[str]) -> Graph:
    """Gives the first sample that the framework takes, or dies of. Raises NoSample."""
    reason = ""
    for text in samples[:_SAMPLES_TRIED]:
        try:
            return examiner.parse(text)
        except EagerDied as death:
            return death.graph
        except (GraphError, NoAnswer) as error:
            reason = str(error)
    raise NoSample(reason)


def is_lost_to_device(examiner: Examiner, samples: Sequence[str], reason: str) -> bool:
    """Whether an entry that could not be checked on a GPU, for this reason, can be checked on the CPU.

    Many entries can be checked nowhere, such as those that draw random numbers, and a GPU plainly lacks some ops.
    Neither kind is a gap.
    """
    twin = examiner.session.cpu_twin(examiner.baseline)
    if twin is None or re.search(examiner.framework.not_implemented, reason):
        return False
    on_cpu = Examiner(twin)
    try:
        return on_cpu.run_baseline(sample_of(on_cpu, samples)).judgement.passed
    except NoSample:
        return False
