"""`misfuse replay`."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from cluster.jobs import replay_plan
from corpus.export.disclosure import Disclosure
from corpus.replay.cases import is_new_failure, unchecked_results
from corpus.replay.files import GraphFiles, framework_of
from corpus.replay.junit import junit
from corpus.replay.plan import Entry, Loader, Plan, entry_of
from corpus.replay.reference import HeldFiles
from corpus.replay.run import CHANGES, Replayed
from corpus.replay.sign_off import sign_off_page
from corpus.replay.wording import lines_of_compared, overall, sharpness_text
from corpus.store.corpus import DEFAULT_CORPUS
from fuzzer.errors import InputError
from fuzzer.targets.models.model import is_model
from fuzzer.targets.target import Target, find_builds, parse_target, parse_targets
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import BAD_INPUT, FAILED, FINDING, note, say, say_json, sharpness, unchecked_status
from oracles.verdicts import ABORTED

_MOST_NAMED = 10


def replay(
    cases: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ID|FILE.graph|MODEL]...",
            help=f"What to run: ids from the corpus, graph files or models. {options.MODEL_HELP}",
        ),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help="Run every bucket, and the passing graphs that the corpus keeps, and say what changed."
        ),
    ] = False,
    target: options.Targets = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help=(
                "Compare each model with the eager results of this model, on this model's inputs."
                " Use it to check an ONNX export against its PyTorch source."
            ),
        ),
    ] = None,
    reference_target: Annotated[
        str | None,
        typer.Option(metavar="TARGET", help="Run the model of --reference on this target, such as torch@mine."),
    ] = None,
    fail_on_new: Annotated[
        bool, typer.Option("--fail-on-new", help="Exit 1 only on a failure that the corpus has not recorded.")
    ] = False,
    junit_path: Annotated[
        Path | None,
        typer.Option("--junit", metavar="FILE.xml", readable=False, help="Also write the results as JUnit XML."),
    ] = None,
    report_path: Annotated[
        Path | None,
        typer.Option(
            "--report",
            metavar="FILE.html",
            readable=False,
            help="Also write an HTML page that says what was checked in a model, and how precisely.",
        ),
    ] = None,
    include: options.Include = None,
    strict: options.Strict = False,
    allow_unchecked: options.AllowUnchecked = False,
    inputs: options.Inputs = None,
    size: options.Sizes = None,
    no_gradients: options.NoGradients = False,
    vary_names: options.VaryNames = False,
    drift_rtol: options.DriftRtol = None,
    device: options.Device = "auto",
    build: options.Builds = None,
    config: options.Config = None,
    as_json: options.AsJson = False,
) -> None:
    """Check your own graphs or models, or stored findings, and print a verdict for each mode.

    Without -t, a finding runs where it was found, and a file runs on the frameworks that can run it. To check several
    calls, as in a training loop, give FILE.py:NAME a parameter: NAME(compile) compiles what it likes with that
    function, makes its own calls, and returns the values to compare.

    It exits 1 on a finding, and 4 if a graph or model was checked only in part, or by no optimised mode.
    """
    if bool(cases) == everything:
        raise InputError("name some ids, .graph files or models, or else give --all")
    builds, custom = options.own_settings(config, build)
    drift, builds, named = options.drift_rule(drift_rtol), find_builds(builds), parse_targets(target or (), custom)
    disclosure = Disclosure.of(include or ())
    if include and not report_path:
        raise InputError("--include goes with --report, since it says which private things that page may hold")
    for path in filter(None, [junit_path, report_path]):
        check_writable(path)
    if junit_path and report_path and junit_path.resolve() == report_path.resolve():
        raise InputError("--junit and --report name the same file")
    refused: dict[str, str] = {}  # the cases that cannot run at all, and why
    given = options.model_inputs(inputs, size, cases or ())
    files = GraphFiles(named, builds, given, device)
    if reference:
        if everything or not all(map(is_model, cases or ())):
            raise InputError("--reference goes with models: FILE.onnx, FILE.pt2 or FILE.py:NAME")
        its_target = parse_target(reference_target, custom) if reference_target else None
        files = HeldFiles(reference, its_target, named, builds, given, device)
    elif reference_target:
        raise InputError("--reference-target goes with --reference")
    with files:
        loader = Loader(corpus, files)
        entries: list[Entry] = []
        for name in cases or ():
            with _refusing(name, refused):
                entries += loader.load_all(name, gradients=not no_gradients)
        for name, record in loader.records() if everything else ():
            with _refusing(name, refused):
                entries.append(entry_of(name, record))
    if loader.corpus:
        options.warn_of_damage(loader.corpus)
        if everything and loader.corpus.damaged:
            with _refusing(corpus, refused):
                raise InputError("some of the corpus could not be read, so it is not all checked")
    entries, plan = loader.with_marks(entries), Plan(builds, custom, device)
    if everything and named:
        for one in named:
            plan.add_corpus(entries, one)
    else:
        for entry in entries:
            with _refusing(entry.name, refused):
                _assign(plan, entry, files.targets_for(entry.model.file) if entry.model else named, device)

    results = []
    for result in replay_plan(plan, drift, varies_names=vary_names):
        if as_json or not result.is_passing_control:
            _report(result, as_json=as_json, changes_only=everything)
        results.append(result)

    def fails(result: Replayed) -> bool:
        if strict and result.judgement.verdict == "inconclusive":
            return True
        return is_new_failure(result) if fail_on_new else result.judgement.is_finding

    unchecked = unchecked_results(results)
    gap = _gap(entries, results, unchecked, is_named=not everything)
    verdict = overall(results, fails, refused, gap)
    if everything:
        (note if as_json else say)(_summary(results))
    if any(map(is_model, cases or ())):
        (note if as_json else say)(str(verdict))
    if report_path:
        write_file(report_path, sign_off_page(results, verdict, refused, with_values=disclosure.values))
    if junit_path:
        write_file(junit_path, junit(results, fails, [] if allow_unchecked else unchecked, refused))
    if any(result.judgement.verdict == ABORTED for result in results):
        raise typer.Exit(FAILED)
    if refused:
        raise typer.Exit(BAD_INPUT)
    if any(map(fails, results)):
        raise typer.Exit(FINDING)
    if gap:
        raise typer.Exit(unchecked_status(gap, is_allowed=allow_unchecked))


@contextmanager
def _refusing(name: str, refused: dict[str, str]) -> Iterator[None]:
    """Reports a bad case, so that the others can still run."""
    try:
        yield
    except InputError as error:
        note(f"error: {error}")
        refused[name] = str(error)


def _assign(plan: Plan, entry: Entry, named: Sequence[Target], device: str) -> None:
    """Without -t, a finding runs where it was found, and a file on the frameworks that can run it."""
    if entry.record and not named:
        plan.add_where_found(entry)
        return
    if entry.model and not named:
        named = [Target(framework_of(entry.model.file.library).name)]
    elif entry.graph and not (entry.graph.is_portable or entry.graph.objects or named):
        named = [Target(framework_of(entry.graph.dialect.name).name)]
    for target in named or _installed_targets(device):
        plan.add(entry, target)


_installed_targets = cache(options.installed_targets)


def _gap(
    entries: Sequence[Entry], results: Sequence[Replayed], unchecked: Sequence[Replayed], *, is_named: bool
) -> str | None:
    """In words, why a replay without failures is still no pass."""
    names = dict.fromkeys(result.entry.name for result in unchecked)
    if is_named:
        ran = {result.entry.name for result in results}
        names |= dict.fromkeys(entry.name for entry in entries if entry.name not in ran)
    if names:
        more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return f"Not checked, or checked only in part: {', '.join(list(names)[:_MOST_NAMED])}{more}."
    return None if results else "Nothing was checked: the corpus has no finding or passing graph for these targets."


def _report(result: Replayed, *, as_json: bool, changes_only: bool) -> None:
    entry, target, judgement = result.entry, result.target, result.judgement
    is_remarkable = judgement.verdict != "unsupported" and (judgement.is_reported or not judgement.passed)
    is_remarkable = is_remarkable or result.change not in ("", "still-passing")
    where = f"{entry.name}  {target.label}:{result.mode}"
    if judgement.verdict == ABORTED:
        note(f"misfuse failed: {where} was not judged: {judgement.detail}")
    elif as_json:
        row = {"case": entry.name, "framework": target.name, "mode": result.mode, "verdict": judgement.verdict}
        row |= {"target": target.label, "version": result.version, "device": target.device, "detail": judgement.detail}
        row |= {"recorded": result.recorded, "change": result.change}
        if fault := result.first_fault:
            row |= {"first_node": fault.call, "module": fault.origin.module, "line": fault.origin.line}
            row |= {"first_call": fault.when, "stage": fault.stage}
        compared = {"compared": [asdict(one) for one in judgement.compared]} if entry.model else {}
        say_json({**row, **sharpness(judgement, result.resolution), **compared})
    elif not changes_only or is_remarkable:
        change = "" if result.change in ("", "still-passing") else f" ({result.change})"
        detail = textwrap.shorten(judgement.detail, 600 if entry.model else 300, placeholder=" ...")
        if entry.model and judgement.passed:
            detail = "; ".join(filter(None, [sharpness_text(result.resolution), detail]))
        say(f"{where}  {judgement.verdict}{change}  {detail}".rstrip())
        for line in lines_of_compared(judgement.compared):
            say(f"    {line}")
        lines = judgement.unchecked_beside_detail
        for line in lines[:_MOST_NAMED]:
            say(f"    {textwrap.shorten(line, 500, placeholder=' ...')}")
        if len(lines) > _MOST_NAMED:
            say(f"    not checked: {len(lines) - _MOST_NAMED:,} more, which --json lists")


def _summary(results: Iterable[Replayed]) -> str:
    changes: dict[tuple[str, str], set[str]] = {}
    for result in results:
        changes.setdefault((result.target.label, result.entry.name), set()).add(result.change)
    # An entry as a whole has the first of these that any of its modes has.
    gravest_first = ("failing-anew", "still-failing", "not-run", "fixed", "still-passing", "")
    counts = Counter(min(seen, key=gravest_first.index) for seen in changes.values())
    # That nothing fails anew is the answer to the user's question, so that count stands even if it is zero.
    shown = [change for change in CHANGES if counts[change] or change == "failing-anew"]
    parts = [f"{counts[change]:,} {change.replace('-', ' ')}" for change in shown]
    if counts[""]:
        parts.append(f"{counts['']:,} with no earlier result to compare with")
    return ", ".join(parts) + "."
