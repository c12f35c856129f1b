"""`misfuse minimize`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from cluster.settings.model import parse_duration
from corpus.replay.files import GraphFiles
from corpus.store.corpus import Corpus
from corpus.store.rows import stages
from corpus.triage.catalog import Catalog
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import check_targets, find_builds, install, parse_target
from misfuse.cli import options
from misfuse.cli.output import command, counted, note, say, say_json
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.investigate.minimize import SHRINK_SECONDS
from oracles.verdicts import ABORTED, REPORTED


def minimize(
    file: Annotated[str, typer.Argument(metavar="FILE.graph", show_default=False)],
    target: Annotated[str, typer.Option("--target", "-t", metavar="TARGET", help="Where the graph fails.")],
    corpus: Annotated[str | None, typer.Option(metavar="DIR|URI", help="Store the finding here.")] = None,
    time: Annotated[
        str, typer.Option(metavar="DURATION", help="The most time to shrink for.")
    ] = f"{SHRINK_SECONDS * 5}s",
    vary_names: options.VaryNames = False,
    drift_rtol: options.DriftRtol = None,
    device: options.Device = "auto",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Print the smallest graph that fails in the same way."""
    seconds, drift = parse_duration(time), options.drift_rule(drift_rtol)
    builds, custom = options.own_settings(config, build)
    wanted, builds = [parse_target(target, custom)], find_builds(builds)
    check_targets(wanted, builds, device)
    with GraphFiles(wanted, builds, note) as files:
        graph = files.read(file)
    store = corpus and Corpus.for_writing(corpus)
    with Session(install(wanted, builds, device, note)[0]) as session:
        session.check_device()
        examiner = Examiner(session, drift)
        failure = confirm(examiner, _gravest(file, target, list(examiner.in_every_mode(graph, rename=vary_names))))
        if failure is None:
            raise InputError(f"{file} failed once on {target}, but not again in a fresh process")
        for finding in stages(examiner, failure, "minimize", seconds):
            if store and not Catalog(store).has(finding):
                store.add(finding)
        for warning in session.take_warnings():
            note(f"warning: {warning}")
    note(f"{finding.title}: from {counted(len(graph.ops), 'op')} to {finding.ops}.")
    if not finding.minimal:
        note("It may not be minimal yet; a longer --time may shrink it further.")
    if as_json:
        names = ("id", "bucket", "framework", "mode", "verdict", "ops", "minimal", "graph", "detail", "evidence")
        say_json({"case": file, **{name: getattr(finding, name) for name in names}})
    else:
        say(finding.graph.rstrip())
    if corpus:
        note(f"Stored. Next: {command('show', finding.id, corpus=corpus)}")


def _gravest(file: str, target: str, results: Sequence[JudgedRun]) -> JudgedRun:
    if failures := [result for result in results if result.judgement.is_reported]:
        return min(failures, key=lambda result: REPORTED.index(result.judgement.verdict))
    if aborted := [result for result in results if result.judgement.verdict == ABORTED]:
        raise MisfuseError(aborted[0].judgement.detail)
    verdicts = ", ".join(f"{result.mode.name} {result.judgement.verdict}" for result in results)
    raise InputError(f"{file} does not fail on {target}, so there is nothing to minimize ({verdicts})")
