"""`misfuse replay`."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer

from corpus.replay.files import GraphFiles, framework_of
from corpus.replay.junit import junit
from corpus.replay.plan import Entry, Loader, Record, entry_of, plan_all, recorded_target
from corpus.replay.run import CHANGES, Replayed, replay_entries
from corpus.store.corpus import DEFAULT_CORPUS
from fuzzer.errors import InputError
from fuzzer.targets.target import Target, find_builds, install, parse_targets
from misfuse.cli import options
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, check_writable, note, say, say_json, sharpness, write_file
from oracles.verdicts import ABORTED, REPORTED


def replay(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="(ID | FILE.graph | MODEL)...", show_default=False)
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every bucket, and the sample of passing graphs.")] = False,
    target: options.Targets = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    fail_on_new: Annotated[bool, typer.Option("--fail-on-new", help="Exit 1 only if what passed now fails.")] = False,
    junit_path: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE.xml", readable=False, help="Also write JUnit XML.")
    ] = None,
    strict: options.Strict = False,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    no_gradients: Annotated[bool, typer.Option("--no-gradients", help="Check a model's forward pass only.")] = False,
    vary_names: options.VaryNames = False,
    drift_rtol: options.DriftRtol = None,
    device: options.Device = "auto",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Run graph files, models or stored findings, and give each mode's verdict. Exits 1 on a finding.

    A MODEL is FILE.onnx, FILE.pt2, or FILE.py:NAME, where NAME() returns (model, example_inputs).
    """
    if bool(cases) == everything:
        raise InputError("name some ids, .graph files or models, or else give --all")
    builds, custom = options.own_settings(config, build)
    drift, builds, named = options.drift_rule(drift_rtol), find_builds(builds), parse_targets(target or (), custom)
    if junit_path:
        check_writable(junit_path)
    found_in = partial(recorded_target, builds=builds, custom=custom)
    with GraphFiles(named, builds, note, options.model_inputs(inputs, size, cases or ())) as files:
        loader = Loader(corpus, files)
        loads = (
            [partial(loader.load_all, name, gradients=not no_gradients) for name in cases]
            if cases
            else [partial(_stored, *record) for record in loader.records()]
        )
        entries, status = _loaded(loads)
    if loader.corpus:
        options.warn_of_damage(loader.corpus)
        if everything and loader.corpus.damaged:
            note("error: some of the corpus could not be read, so it is not all checked")
            status = BAD_INPUT
    entries = loader.with_marks(entries)
    plan = plan_all(entries, named, found_in) if everything else _plan(entries, named, found_in, device)
    results = []
    for installed, its_entries in zip(install(plan, builds, device, note), plan.values(), strict=True):
        for result in replay_entries(installed, its_entries, drift, note, rename=vary_names):
            _report(result, as_json=as_json, changes_only=everything)
            results.append(result)

    def fails(result: Replayed) -> bool:
        if strict and result.judgement.verdict == "inconclusive":
            return True
        return result.change == "failing-anew" if fail_on_new else result.judgement.is_finding

    if everything:
        (note if as_json else say)(_summary(results))
    if junit_path:
        write_file(junit_path, junit(results, fails))
    if any(result.judgement.verdict == ABORTED for result in results):
        raise typer.Exit(FAILED)
    if status:
        raise typer.Exit(status)
    raise typer.Exit(FINDING if any(map(fails, results)) else 0)


def _stored(name: str, record: Record) -> list[Entry]:
    return [entry_of(name, record)]


def _loaded(loads: Sequence[Callable[[], list[Entry]]]) -> tuple[list[Entry], int]:
    entries, status = [], 0
    for load in loads:
        try:
            entries += load()
        except InputError as error:
            note(f"error: {error}")
            status = BAD_INPUT
    return entries, status


def _plan(
    entries: Sequence[Entry], named: Sequence[Target], found_in: Callable[[Record], Target], device: str
) -> dict[Target, list[Entry]]:
    """Without -t, a finding runs where it was found."""
    plan: dict[Target, list[Entry]] = {}
    for entry in entries:
        for target in named or _targets_for(entry, found_in, device):
            plan.setdefault(target, []).append(entry)
    return plan


def _targets_for(entry: Entry, found_in: Callable[[Record], Target], device: str) -> Sequence[Target]:
    if entry.record:
        return [found_in(entry.record)]
    if entry.model:
        return [Target(framework_of(entry.model.file.library).name)]
    if entry.graph and entry.graph.library:
        return [Target(framework_of(entry.graph.library).name)]
    return _installed_targets(device)


_installed_targets = cache(options.installed_targets)


def _report(result: Replayed, *, as_json: bool, changes_only: bool) -> None:
    entry, target, judgement = result.entry, result.target, result.judgement
    is_remarkable = judgement.verdict in (*REPORTED, "inconclusive") or result.change not in ("", "still-passing")
    where = f"{entry.name}  {target.label}:{result.mode}"
    if judgement.verdict == ABORTED:
        note(f"misfuse failed: {where} was not judged: {judgement.detail}")
    elif as_json:
        row = {"case": entry.name, "framework": target.name, "mode": result.mode, "verdict": judgement.verdict}
        row |= {"target": target.label, "version": result.version, "device": target.device, "detail": judgement.detail}
        row |= {"recorded": result.recorded, "change": result.change}
        if fault := result.first_fault:
            row |= {"first_node": fault.call, "module": fault.origin.module, "line": fault.origin.line}
        say_json({**row, **sharpness(judgement, result.resolution)})
    elif not changes_only or is_remarkable:
        change = "" if result.change in ("", "still-passing") else f" ({result.change})"
        detail = textwrap.shorten(judgement.detail, 600 if entry.model else 300, placeholder=" ...")
        if entry.model and judgement.verdict == "ok" and not detail and result.resolution:
            detail = f"an error of {result.resolution:.1g} of a value would have shown"
        say(f"{where}  {judgement.verdict}{change}  {detail}".rstrip())


def _summary(results: Iterable[Replayed]) -> str:
    changes: dict[tuple[str, str], set[str]] = {}
    for result in results:
        changes.setdefault((result.target.label, result.entry.name), set()).add(result.change)
    counts = Counter(next((change for change in CHANGES if change in seen), "") for seen in changes.values())
    parts = [f"{counts[change]:,} {change.replace('-', ' ')}" for change in CHANGES]
    if counts[""]:
        parts.append(f"{counts['']:,} with nothing to compare")
    return ", ".join(parts) + "."
