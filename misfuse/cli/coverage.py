"""`misfuse coverage`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from corpus.store.corpus import DEFAULT_CORPUS, Corpus
from corpus.triage.bucket_index import BucketIndex
from corpus.triage.counts import Counts
from corpus.triage.coverage import FAILED, Coverage, change_lines, lcov
from fuzzer.graph.ops import OPS
from misfuse.cli import options
from misfuse.cli.files import check_writable, write_file
from misfuse.cli.output import counted, note, say, say_json, table

_MOST_NAMED = 8
_MOST_BUCKETS_NAMED = 4


def coverage(
    campaign: Annotated[
        str | None, typer.Option(metavar="NAME|last", help="Count only this campaign. `status` lists their names.")
    ] = None,
    ops: Annotated[
        bool,
        typer.Option(
            "--ops", help="Shorten no list: show every op with its runs by dtype, and every bucket of each mode."
        ),
    ] = False,
    lcov_file: Annotated[
        Path | None,
        typer.Option(
            "--lcov",
            "-o",
            metavar="FILE.info",
            readable=False,
            help="Also write the compiler's line coverage as an LCOV tracefile.",
        ),
    ] = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Say what your campaigns have tested: which modes, ops, dtypes and lines of the compiler.

    For each mode, GRAPHS counts the graphs that got a verdict. CHECKED counts those of them that passed or failed, and
    so were not inconclusive or undefined.
    """
    if lcov_file:
        check_writable(lcov_file)
    store = Corpus.for_reading(corpus)
    counts = Counts(BucketIndex(store))
    coverages = counts.coverages if campaign is None else counts.coverages_of(campaign)
    options.warn_of_damage(store)
    if not coverages:
        note(f"{corpus} has no record of what was tested. The next campaign on it will leave one.")
    for one in coverages:
        say_json(one.row()) if as_json else say("\n".join(_lines(one, every_op=ops)) + "\n")
    for line in _left_out_lines(counts) if coverages and campaign is None else ():
        (note if as_json else say)(line)
    if lcov_file:
        write_file(lcov_file, lcov(coverages).encode())
        note(f"Wrote {counted(sum(len(one.statements) for one in coverages), 'file')} to {lcov_file}.")


def _left_out_lines(counts: Counts) -> Iterator[str]:
    if counts.builds_left_out:
        yield f"Not shown: {counted(counts.builds_left_out, 'earlier build')}. To see one, give its --campaign."
    if counts.untested_frameworks:
        yield f"Frameworks that no campaign has tested: {', '.join(counts.untested_frameworks)}."


def _lines(coverage: Coverage, *, every_op: bool) -> Iterator[str]:
    name = f"{coverage.target} {coverage.version or '(it never started)'}"
    yield f"{name}, in {counted(len(coverage.campaigns), 'campaign')}: {coverage.graphs.text}\n"
    rows = [
        (
            *(mode, coverage.state_of(mode), f"{coverage.graphs_judged(mode):,}", f"{coverage.graphs_checked(mode):,}"),
            _counts(verdicts, len(verdicts)),
        )
        for mode, verdicts in coverage.verdicts.items()
    ]
    yield table(("mode", "state", "graphs", "checked", "verdicts"), rows) + "\n"
    yield from _bucket_lines(coverage, None if every_op else _MOST_BUCKETS_NAMED)
    if coverage.unchecked_modes:
        yield f"Modes that no campaign checked a graph in: {', '.join(coverage.unchecked_modes)}."
    yield from _op_lines(coverage, every_op=every_op)
    yield from _code_lines(coverage)


def _bucket_lines(coverage: Coverage, most: int | None) -> Iterator[str]:
    rows = []
    for mode in coverage.verdicts:
        if buckets := coverage.buckets_in(mode):
            more = len(buckets) - len(buckets[:most])
            rows.append(
                (mode, f"{len(buckets):,}", " ".join(buckets[:most]) + (f", and {more:,} more" if more else ""))
            )
        elif coverage.state_of(mode) == FAILED:
            rows.append((mode, "0", "none is on record, as for a known issue or a failure that a gate's base shares"))
    if rows:
        yield table(("mode", "buckets", "ids"), rows) + "\n"


def _op_lines(coverage: Coverage, *, every_op: bool) -> Iterator[str]:
    checked = {op: counts for op, counts in sorted(coverage.checked.items()) if counts}
    portable, by_dtype = checked.keys() & OPS.keys(), Counter(dtype for its in checked.values() for dtype in its)
    native = counted(len(checked) - len(portable), "native op")
    yield f"Optimised modes were checked on {counted(len(portable), 'portable op')} and {native}."
    if by_dtype:
        yield f"Ops by dtype: {_counts(by_dtype, len(by_dtype))}."
    if untried := coverage.unchecked_ops:
        yield f"Never checked: {', '.join(untried[: None if every_op else _MOST_NAMED])}{_more(untried, every_op)}."
    for title, counts in (
        ("Unsupported", coverage.unsupported_ops),
        ("Graphs that a mode's documentation rules out", coverage.ruled_out),
        ("Inconclusive", coverage.inconclusive),
    ):
        if counts:
            yield f"{title}: {_counts(counts, None if every_op else _MOST_NAMED)}{_more(list(counts), every_op)}."
    if every_op:
        yield "\n" + table(("op", "runs by dtype"), [(op, _counts(its, None)) for op, its in checked.items()])


def _code_lines(coverage: Coverage) -> Iterator[str]:
    yield f"\n{coverage.lines_text}"
    if coverage.statements:
        rows = [
            (name, f"{ran:,}", f"{of:,}", f"{ran / of:.0%}") for name, (ran, of) in coverage.lines_by_folder().items()
        ]
        yield "\n" + table(("folder", "ran", "lines", "share"), rows)
        yield from _own_code_lines(coverage)
    if coverage.changes:
        yield "\nOf the last campaign's patch, " + "\n".join(change_lines(coverage.changes))


def _own_code_lines(coverage: Coverage) -> Iterator[str]:
    rows = []
    for mode, files in coverage.own_files().items():
        for file in files:
            ran, statements = coverage.lines_in(file)
            share = f"{ran / statements:.0%}" if ran else "not reached"
            rows.append((mode, file, f"{ran:,}", f"{statements:,}" if statements else "", share))
    if rows:
        yield "\nThese modes exist to test certain files. A line counts whichever mode ran it.\n"
        yield table(("mode", "file", "ran", "lines", "share"), rows)


def _counts(counts: Counter[str], most: int | None) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common(most))


def _more(names: list[str], is_whole: bool) -> str:
    return "" if is_whole or len(names) <= _MOST_NAMED else f", and {len(names) - _MOST_NAMED:,} more"
