"""`misfuse run`."""

import secrets
from typing import Annotated

import typer

from cluster.campaign import run_campaign, worker_count
from cluster.progress import Progress
from cluster.settings import GRACE_SECONDS, Settings, parse_duration
from corpus.catalog import Catalog
from corpus.store import DEFAULT_CORPUS, Corpus
from fuzzer.graph.types import DTYPES
from fuzzer.targets.target import check_targets, install, parse_builds, parse_targets
from misfuse.cli import options
from misfuse.cli.browse import warn_of_damage
from misfuse.cli.display import Display
from misfuse.cli.output import FINDING, counted, note, say, say_json
from misfuse.cli.summary import summary_row, summary_text
from oracles.selftest import working_targets


def run(
    target: options.Targets = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help=f"Such as 90s or 1h30m, from the first graph; 10m unless --graphs is given."
            f" A shrink that is still going gets {GRACE_SECONDS} more seconds.",
        ),
    ] = None,
    graphs: Annotated[int | None, typer.Option(help="Stop after this many graphs, each run in every mode.")] = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same graphs. Random unless given.")] = None,
    workers: Annotated[int | None, typer.Option(help="One for each GPU or core unless given.")] = None,
    pack: Annotated[int | None, typer.Option(help="The most graphs in one compile. Tuned for each mode.")] = None,
    focus: Annotated[
        list[str] | None, typer.Option(metavar="OP,...", help="Put one of these ops in every graph.")
    ] = None,
    dtypes: Annotated[list[str] | None, typer.Option(metavar="DTYPE,...", help="Use only these for data.")] = None,
    no_minimize: Annotated[bool, typer.Option("--no-minimize", help="Store findings without shrinking them.")] = False,
    hunt_drift: Annotated[
        bool, typer.Option("--hunt-drift", help="Search inputs for the largest gap between modes.")
    ] = False,
    drift_rtol: options.DriftRtol = None,
    half_drift: Annotated[bool, typer.Option("--half-drift", help="Report drift in float16 and bfloat16 too.")] = False,
    device: options.Device = "auto",
    build: options.Builds = None,
    fail_on_new: Annotated[bool, typer.Option("--fail-on-new", help="Exit 1 if there is a new bucket.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Run a campaign, and store what it finds in the corpus. Ctrl-C stops it and keeps everything found."""
    settings = Settings.checked(
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=None if time is None else parse_duration(time),
        graphs=graphs,
        workers=workers,
        pack=pack,
        focus=options.words(focus),
        dtypes=options.words(dtypes) or DTYPES,
        minimize=not no_minimize,
        drift_rtol=drift_rtol,
        half_drift=half_drift,
        hunt_drift=hunt_drift,
    )
    wanted, builds = parse_targets(target or ()), parse_builds(build or ())
    check_targets(wanted, builds, device)
    store = Corpus.for_writing(corpus)
    progress = Progress(Catalog.of(store), settings.time_limit)
    warn_of_damage(store)
    targets = install(wanted, builds, device, note) if wanted else working_targets(device, note)
    names = ", ".join(f"{one.label} on {one.device}" for one in targets)
    note(f"Starting {counted(worker_count(settings, targets), 'worker')} for {names}, with --seed {settings.seed}.")
    with Display(progress, as_json=as_json) as display:
        run_campaign(settings, targets, store, progress, display.watch)
    (note if as_json else say)(summary_text(progress, corpus))
    if as_json:
        say_json(summary_row(progress, settings))
    if fail_on_new and any(progress.is_new(one) and one.best.verdict != "drift" for one in progress.buckets()):
        raise typer.Exit(FINDING)
