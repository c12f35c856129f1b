"""`misfuse shrink`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from cluster.settings.model import parse_duration
from corpus.replay.plan import recorded_target
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.finding import Finding
from corpus.triage.backlog import shrink_stored
from corpus.triage.catalog import Catalog
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, find_builds, install
from misfuse.cli import options
from misfuse.cli.output import counted, note, say, say_json
from oracles.examiner import Examiner
from oracles.investigate.minimize import SHRINK_SECONDS


def shrink(
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    time: Annotated[
        str, typer.Option(metavar="DURATION", help="The most time to shrink each finding for.")
    ] = f"{SHRINK_SECONDS}s",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Shrink and blame the findings that campaigns left unshrunk. Each is stored as it is done."""
    seconds, catalog = parse_duration(time), options.open_catalog(corpus)
    builds, custom = options.own_settings(config, build)
    builds = find_builds(builds)
    plan: dict[tuple[Target, str], list[Finding]] = {}
    for finding in catalog.unshrunk():
        plan.setdefault((recorded_target(finding, builds, custom), finding.device), []).append(finding)
    note(f"{counted(sum(map(len, plan.values())), 'finding')} to shrink.")
    for (target, device), findings in plan.items():
        with Session(install([target], builds, device, note)[0]) as session:
            for finding, outcome in _finish(Examiner(session), catalog, findings, seconds):
                bucket = catalog.bucket(finding.id)
                if as_json:
                    say_json({"id": finding.id, "outcome": outcome, "bucket": bucket.id, "title": bucket.best.title})
                else:
                    say(f"{finding.id}  {outcome}  {bucket.id} {bucket.best.title}")


def _finish(
    examiner: Examiner, catalog: Catalog, findings: Sequence[Finding], seconds: float
) -> Iterator[tuple[Finding, str]]:
    known = catalog.known()
    for finding in findings:
        outcome = shrink_stored(examiner, finding, known, seconds)
        if isinstance(outcome, Finding):
            catalog.corpus.add(outcome)
            catalog.add(outcome)
            known.append(outcome.known())
            yield finding, "shrunk"
        elif outcome:
            catalog.move(finding.id, outcome.bucket)
            yield finding, "duplicate"
        else:
            yield finding, "unchanged"
