"""`misfuse replay` and `minimize`: the commands that run graphs which the user names."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from cluster.settings import parse_duration
from corpus import replay as replaying
from corpus.catalog import Catalog
from corpus.finding import Finding
from corpus.record import stages
from corpus.replay import Entry, Loader, recorded_target
from corpus.store import DEFAULT_CORPUS, Corpus
from fuzzer.errors import InputError, MisfuseError
from fuzzer.graph.parser import read_graph
from fuzzer.targets.session import Session
from fuzzer.targets.target import (
    Installed,
    Target,
    check_targets,
    find_builds,
    install,
    parse_target,
    parse_targets,
)
from misfuse.cli import options
from misfuse.cli.browse import warn_of_damage
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, command, counted, note, say, say_json
from oracles.examiner import Examiner, Result
from oracles.investigate import SHRINK_SECONDS, confirm
from oracles.verdicts import ABORTED, REPORTED


def replay(
    cases: Annotated[list[str] | None, typer.Argument(metavar="(ID | FILE.graph)...", show_default=False)] = None,
    everything: Annotated[bool, typer.Option("--all", help="Replay every bucket of the corpus.")] = False,
    target: options.Targets = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    vary_names: options.VaryNames = False,
    drift_rtol: options.DriftRtol = None,
    device: options.Device = "auto",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Run graph files or stored findings, and give each mode's verdict. Exits 1 on a finding."""
    if bool(cases) == everything:
        raise InputError("name some ids or .graph files, or else give --all")
    builds, custom = options.own_settings(config, build)
    drift, builds, named = options.drift_rule(drift_rtol), find_builds(builds), parse_targets(target or (), custom)
    loader = Loader(corpus)
    entries, status = _loaded(loader, cases or [bucket.id for bucket in loader.catalog.buckets()])
    if loader.corpus:
        warn_of_damage(loader.corpus)
    plan = _plan(entries, named, lambda finding: recorded_target(finding, builds, custom), device)
    for installed, its_entries in zip(install(plan, builds, device, note), plan.values(), strict=True):
        for entry, result in replaying.replay(installed, its_entries, drift, rename=vary_names):
            status = max(status, _report(entry, installed, result, as_json))
    raise typer.Exit(status)


def _loaded(loader: Loader, names: Sequence[str]) -> tuple[list[Entry], int]:
    entries = []
    for name in names:
        try:
            entries.append(loader.load(name))
        except InputError as error:
            note(f"error: {error}")
    return entries, BAD_INPUT if len(entries) < len(names) else 0


def _plan(
    entries: Sequence[Entry], named: Sequence[Target], found_in: Callable[[Finding], Target], device: str
) -> dict[Target, list[Entry]]:
    """Without -t, a finding runs where it was found."""
    has_files = any(entry.finding is None for entry in entries)
    for_files = named or (options.installed_targets(device) if has_files else [])
    plan: dict[Target, list[Entry]] = {}
    for entry in entries:
        for target in [found_in(entry.finding)] if entry.finding and not named else for_files:
            plan.setdefault(target, []).append(entry)
    return plan


def _report(entry: Entry, target: Installed, result: Result, as_json: bool) -> int:
    """Gives the exit status that this result asks for."""
    judgement, where = result.judgement, f"{entry.name}  {target.label}:{result.mode.name}"
    if judgement.verdict == ABORTED:
        note(f"misfuse failed: {where} was not judged: {judgement.detail}")
        return FAILED
    if as_json:
        row = {"case": entry.name, "framework": target.name, "mode": result.mode.name, "verdict": judgement.verdict}
        say_json({**row, "target": target.label, "device": target.device, "detail": judgement.detail})
    else:
        say(f"{where}  {judgement.verdict}  {' '.join(judgement.detail.split())[:300]}".rstrip())
    return FINDING if judgement.is_finding else 0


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
    graph, seconds, drift = read_graph(file), parse_duration(time), options.drift_rule(drift_rtol)
    builds, custom = options.own_settings(config, build)
    wanted, builds = [parse_target(target, custom)], find_builds(builds)
    check_targets(wanted, builds, device)
    store = corpus and Corpus.for_writing(corpus)
    with Session(install(wanted, builds, device, note)[0]) as session:
        session.check_device()
        examiner = Examiner(session, drift)
        case = confirm(examiner, _gravest(file, target, list(examiner.in_every_mode(graph, rename=vary_names))))
        if case is None:
            raise InputError(f"{file} failed once on {target}, but not again in a fresh process")
        for finding in stages(examiner, case, "minimize", seconds):
            if store and not Catalog(store).has(finding):
                store.add(finding)
    note(f"{finding.title}: from {counted(len(graph.ops), 'op')} to {finding.ops}.")
    if not finding.minimal:
        note("It may not be minimal yet; a longer --time may shrink it further.")
    if as_json:
        names = ("id", "bucket", "framework", "mode", "verdict", "ops", "minimal", "graph", "detail")
        say_json({"case": file, **{name: getattr(finding, name) for name in names}})
    else:
        say(finding.graph.rstrip())
    if corpus:
        note(f"Stored. Next: {command('show', finding.id, corpus=corpus)}")


def _gravest(file: str, target: str, results: Sequence[Result]) -> Result:
    if failures := [result for result in results if result.judgement.is_reported]:
        return min(failures, key=lambda result: REPORTED.index(result.judgement.verdict))
    if aborted := [result for result in results if result.judgement.verdict == ABORTED]:
        raise MisfuseError(aborted[0].judgement.detail)
    verdicts = ", ".join(f"{result.mode.name} {result.judgement.verdict}" for result in results)
    raise InputError(f"{file} does not fail on {target}, so there is nothing to minimize ({verdicts})")
