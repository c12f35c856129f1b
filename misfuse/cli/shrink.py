"""`misfuse shrink`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import typer

from cluster.jobs import ShrinkJob
from cluster.settings.flags import parse_duration
from corpus.replay.plan import found_on
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.finding import Finding
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.targets.custom import CustomMode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, find_builds, install
from misfuse.cli import options
from misfuse.cli.output import counted, note, say, say_json
from oracles.examiner import Examiner
from oracles.investigate.minimize import SHRINK_SECONDS


def shrink(
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    time: Annotated[
        str, typer.Option(metavar="DURATION", help="Shrink each finding for at most this long.")
    ] = f"{SHRINK_SECONDS}s",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Shrink the findings that a campaign had no time for, and find the pass to blame.

    Some of them may prove to be duplicates. Each result is stored at once, so you can stop and run this again.
    """
    seconds, bucket_index = parse_duration(time), options.open_bucket_index(corpus)
    builds, custom = options.own_settings(config, build)
    findings = bucket_index.unshrunk()
    note(f"{counted(len(findings), 'finding')} to shrink." if findings else "No finding is waiting to be shrunk.")
    for row in shrink_all(bucket_index, findings, find_builds(builds), custom, seconds):
        if as_json:
            say_json(row)
        else:
            say(shrunk_line(row))


def shrunk_line(row: Mapping[str, str]) -> str:
    return "{id}  {outcome}  {bucket} {title}".format_map(row)


def shrink_all(
    bucket_index: BucketIndex,
    findings: Sequence[Finding],
    builds: Mapping[str, str],
    custom: tuple[CustomMode, ...],
    seconds: float,
) -> Iterator[dict[str, str]]:
    plan: dict[tuple[Target, str], list[Finding]] = {}
    for finding in findings:
        try:
            finding.check_can_run()
            plan.setdefault((found_on(finding, builds, custom), finding.device), []).append(finding)
        except InputError as error:
            note(f"warning: {error}")
            yield _row(bucket_index, finding, "unchanged")
    for (target, device), its_findings in plan.items():
        with Session(install([target], builds, device)[0]) as session:
            known = bucket_index.known()
            for finding in its_findings:
                outcome = "unchanged"
                for event in ShrinkJob(finding, seconds).run(Examiner(session), known):
                    if isinstance(event, Finding):
                        bucket_index.corpus.add(event)
                        bucket_index.add(event)
                        known.append(event.known())
                        outcome = "shrunk"
                    else:
                        bucket_index.move(finding.id, event.bucket)
                        outcome = "duplicate"
                yield _row(bucket_index, finding, outcome)


def _row(bucket_index: BucketIndex, finding: Finding, outcome: str) -> dict[str, str]:
    bucket = bucket_index.bucket(finding.id)
    return {"id": finding.id, "outcome": outcome, "bucket": bucket.id, "title": bucket.title}
