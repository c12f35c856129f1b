"""`misfuse show`."""

from collections.abc import Iterable
from dataclasses import asdict

from corpus.export.disclosure import Disclosure
from corpus.export.evidence import values_of
from corpus.export.explain import blame_sentences, known_sentences, marked_title, node_table, tracker_search
from corpus.store.bisections import Bisection
from corpus.store.corpus import DEFAULT_CORPUS
from corpus.store.finding import Finding
from corpus.store.passing import find_passing
from corpus.triage.bisected import answer_row, answer_text, answers_by_bucket
from corpus.triage.bucket import Bucket
from misfuse.cli import options
from misfuse.cli.output import command, counted, note, say, say_json, table
from misfuse.cli.show_passing import show_passing

_SHOWN_FIELDS = """id stage bucket verdict title framework framework_version target mode device graph original_graph ops
detail signature log verdicts flags threads hardware system hits reruns minimal planted campaign commit
evidence origin"""
_HISTORY_FIELDS = "first_seen last_seen fixed_in came_back_in newest in_newest"


def show(
    id_: options.AnyId,
    include: options.Include = None,
    corpus: options.CorpusPath = DEFAULT_CORPUS,
    as_json: options.AsJson = False,
) -> None:
    """Show one bug: its smallest graph, what went wrong, and the pass to blame.

    Everything but the graph is printed as a comment, so you can save the output as a .graph file, edit it, and run it
    with `replay`.
    """
    bucket_index = options.open_bucket_index(corpus)
    answers = answers_by_bucket(bucket_index)
    if passing := find_passing(bucket_index.corpus.passing, id_):
        show_passing(passing, answers.get(passing.id, []), corpus, as_json=as_json)
        return
    bucket, finding = bucket_index.find(id_)
    finding = Disclosure.of(include or ()).finding(finding)
    if as_json:
        row = {name: getattr(finding, name) for name in _SHOWN_FIELDS.split()}
        say_json(
            {
                **row,
                "found_at": finding.found_at.isoformat(),
                "bucket_hits": bucket.hits,
                **{
                    name: getattr(bucket, name)
                    for name in ("status", "url", "duplicate_of", "upstream", "known", "similar")
                },
                **{name: getattr(bucket, name) for name in _HISTORY_FIELDS.split()},
                "history": bucket.history.rows(),
                "caveats": finding.caveats.split(),
                "marks": [{**asdict(mark), "at": mark.at.isoformat()} for mark in bucket.marks],
                "bisections": list(map(answer_row, answers.get(bucket.id, []))),
                "blame": asdict(finding.blame),
            }
        )
        return
    say(_commented(_before_graph(bucket, finding, answers.get(bucket.id, []))))
    say(finding.graph.rstrip())
    for title, text in (
        ("The nearest graph that passes", finding.blame.nearest_passing),
        ("Generated code", finding.blame.kernel),
    ):
        if text:
            say("\n" + _commented([f"{title}:", "", text.rstrip()]))
    note(f"\nNext: {command('export', finding.id, '--format', 'markdown', corpus=corpus)} > bug.md")


def _commented(lines: Iterable[str]) -> str:
    return "\n".join(f"# {part}".rstrip() for line in lines for part in line.splitlines() or [""])


def _before_graph(bucket: Bucket, finding: Finding, answers: Iterable[Bisection]) -> list[str]:
    evidence = values_of(finding)
    return [
        marked_title(finding),
        f"bucket {bucket.id} (hit {counted(bucket.hits, 'time')}, {bucket.status}), finding {finding.id}",
        f"{finding.release} on {finding.device}, {finding.hardware}",
        f"showed in {finding.hits} of {counted(finding.reruns, 'rerun')} in a fresh process",
        *known_sentences(bucket, finding),
        *_upstream(bucket, finding),
        *map(answer_text, answers),
        *(f"{mark.at:%Y-%m-%d %H:%M} {mark.text}" for mark in bucket.marks),
        "",
        *_history(bucket),
        "",
        *finding.detail.splitlines()[:12],
        *(["", evidence.headline(), table(*evidence.table())] if evidence else []),
        "",
        *table(("MODE", "VERDICT"), finding.verdicts.items()).splitlines(),
        *(line for paragraph in blame_sentences(finding) for line in ("", paragraph)),
        *(["", table(*node_table(finding.blame))] if finding.blame.nodes else []),
    ]


def _history(bucket: Bucket) -> list[str]:
    history = bucket.history
    parts = [f"first seen in {history.first_seen.label}", f"last seen in {history.last_seen.label}"]
    if history.fix:
        parts.append(f"fixed in {bucket.fix_label}")
    if history.comeback:
        parts.append(f"came back in {history.comeback.build.label}")
    if not history.fix and bucket.newest != bucket.last_seen and bucket.in_newest is not None:
        parts.append(f"{'still in' if bucket.in_newest else 'not in'} {bucket.newest}")
    rows = []
    for first, last in history.stretches():
        builds = " to ".join(dict.fromkeys([first.build.label, last.build.label]))
        rows.append((builds, last.build.device, last.state, f"{last.at:%Y-%m-%d}", last.reason or first.reason))
    lines = table(("BUILD", "DEVICE", "RESULT", "DATE", ""), rows).splitlines() if len(rows) > 1 else []
    return [", ".join(parts), *lines]


def _upstream(bucket: Bucket, finding: Finding) -> list[str]:
    if bucket.upstream:
        return [f"already reported: {bucket.upstream}"]
    link = "" if bucket.url or finding.build else tracker_search(finding)
    return [f"to look for an earlier report: {link}"] if link else []
