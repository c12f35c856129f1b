"""`misfuse minimize`."""

import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from cluster.settings.flags import parse_duration
from corpus.replay.files import GraphFiles
from corpus.replay.models import failure_to_minimize, last_op
from corpus.store.corpus import Corpus
from corpus.store.finding import DRAWN, USERS, Finding
from corpus.store.rows import stages
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError, MisfuseError
from fuzzer.targets.models.model import Model, is_model
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import check_targets, find_builds, install, parse_target
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_graph
from misfuse.cli.output import command, counted, note, say, say_json
from mutators.generate.drawn_values import is_from_a_model
from oracles.examiner import Examiner, JudgedRun
from oracles.investigate.confirm import confirm
from oracles.investigate.minimize import SHRINK_SECONDS, with_time_limit
from oracles.investigate.narrow import is_long, narrowed
from oracles.names import varying_names
from oracles.verdicts import ABORTED, REPORTED
from oracles.windows import in_every_mode


def minimize(
    file: Annotated[
        str, typer.Argument(metavar="FILE.graph|MODEL", help=f"The graph or model that fails. {options.MODEL_HELP}")
    ],
    target: Annotated[
        str,
        typer.Option(
            "--target", "-t", metavar="TARGET", help="Name the target on which it fails, such as torch:inductor."
        ),
    ],
    corpus: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URI",
            help="Also store the result as a finding in this corpus, so that `export` can write a bug report.",
        ),
    ] = None,
    time: Annotated[
        str, typer.Option(metavar="DURATION", help="Shrink for at most this long.")
    ] = f"{SHRINK_SECONDS * 5}s",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT.graph", readable=False, help="Also write the smallest graph to this file."
        ),
    ] = None,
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
    """Shrink a failing graph or model of your own to a small graph that fails in the same way.

    It prints that graph, and names the compiler's pass to blame if it finds one. Ctrl-C gives the smallest so far.
    """
    seconds, drift = parse_duration(time), options.drift_rule(drift_rtol)
    builds, custom = options.own_settings(config, build)
    wanted, builds = [parse_target(target, custom)], find_builds(builds)
    check_targets(wanted, builds, device)
    if output:
        check_writable(output)
    with GraphFiles(wanted, builds, options.model_inputs(inputs, size, [file]), device) as files:
        model = files.read_model(file) if is_model(file) else None
        graph = None if model else files.read(file)
    store = corpus and Corpus.for_writing(corpus)
    with Session(install(wanted, builds, device)[0]) as session:
        session.check_device()
        examiner = Examiner(session, drift)
        if model:
            failing = failure_to_minimize(examiner, model, note, gradients=not no_gradients)
            graph = model.as_graph().graph
        else:
            assert graph is not None
            failing = _gravest(file, target, list(in_every_mode(varying_names(examiner, vary_names), graph)))
        with _stopping_gently(examiner):
            suspect = _narrowed(examiner, failing, model, seconds)
            if (failure := confirm(examiner, suspect)) is None:
                raise InputError(
                    f"{file} failed once on {target}, but not again in a fresh process; the failure may be flaky,"
                    " so try again"
                )
            verdict, mode = suspect.judgement.verdict, suspect.mode.name
            note(f"Its verdict in the mode {mode} is {verdict}. Shrinking it, for up to {time}.")
            origin = USERS if is_model(file) or is_from_a_model(graph) else DRAWN
            for finding in stages(examiner, failure, "minimize", seconds, origin=origin):
                # One that is stored already is added again if it is private, since this user may lack its values.
                if store and (finding.origin == USERS or not BucketIndex(store).has(finding)):
                    store.add(finding)
    _describe(finding, len(graph.ops))
    _hand_over(finding, file, output, as_json=as_json)
    if corpus:
        note(f"Stored. Next: {command('show', finding.id, corpus=corpus)}")


@contextmanager
def _stopping_gently(examiner: Examiner) -> Iterator[None]:
    def stop(*_: object) -> None:
        note("Stopping after this trial. Press Ctrl-C again to stop at once, with no result.")
        examiner.interrupted.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _narrowed(examiner: Examiner, failure: JudgedRun, model: Model | None, seconds: float) -> JudgedRun:
    if not (model or is_long(failure.baseline_run.graph)):
        return failure
    shortest = failure
    with suppress(OutOfTime):
        for shortest in narrowed(with_time_limit(examiner, seconds), failure):
            note(f"It still fails in a stretch of {counted(len(shortest.baseline_run.graph.ops), 'op')}.")
        if model:
            note(f"In the model, {last_op(model, shortest.baseline_run.graph)}.")
    return shortest


def _describe(finding: Finding, ops_before: int) -> None:
    note(f"{finding.title}\nShrunk from {counted(ops_before, 'op')} to {finding.ops}.")
    if finding.blame.switch:
        note(f"The failure goes away without {finding.blame.switch}.")
    if finding.origin == USERS:
        note(
            "It did not fail on random values, so this graph holds some of your own weights or inputs."
            " They are not stored in a corpus, and `export` writes them only with --include values."
        )
    if not finding.minimal:
        note("It may not be minimal yet; a longer --time may shrink it further.")


def _hand_over(finding: Finding, file: str, output: Path | None, *, as_json: bool) -> None:
    """Text that holds values by reference is of no use alone, so it is always written to files too."""
    if finding.parsed.stored and not output:
        output = Path(tempfile.mkdtemp(prefix="minimized-"), "minimal.graph")
    if as_json:
        names = ("id", "bucket", "framework", "mode", "verdict", "ops", "minimal", "graph", "detail", "evidence")
        row = {name: getattr(finding, name) for name in names}
        say_json({"case": file, **row, "switch": finding.blame.switch, "path": output and str(output)})
    else:
        say(finding.graph.rstrip())
    if output:
        note(f"Wrote {write_graph(finding.parsed, output)}.")


def _gravest(file: str, target: str, results: Sequence[JudgedRun]) -> JudgedRun:
    if failures := [result for result in results if result.judgement.is_reported]:
        return min(failures, key=lambda result: REPORTED.index(result.judgement.verdict))
    if aborted := [result for result in results if result.judgement.verdict == ABORTED]:
        raise MisfuseError(aborted[0].judgement.detail)
    verdicts = ", ".join(f"{result.mode.name} {result.judgement.verdict}" for result in results)
    raise InputError(f"{file} does not fail on {target}, so there is nothing to minimize ({verdicts})")
