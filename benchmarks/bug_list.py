"""Adds the labelled findings of the other benchmarks to docs/bugs.md and examples/bugs, one for each new cause.

Usage: python benchmarks/bug_list.py FOLDER...

Each is replayed on every version of its framework that the page names or a corpus ran, and listed with those that have
it. examples/corpus is written only if it is missing, since the README walks through it.
"""

import re
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from labels import NO_BUG, corpora, labelled
from packaging.version import Version

from corpus.store.corpus import Corpus
from corpus.triage.upstream import reported_upstream
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner
from oracles.verdicts import RANKED

ROOT = Path(__file__).parent.parent
PAGE, GRAPHS, EXAMPLE = ROOT / "docs" / "bugs.md", ROOT / "examples" / "bugs", ROOT / "examples" / "corpus"
# The page's own text ends here, and the tables begin.
MARKER = "<!-- benchmarks/bug_list.py writes the rest. -->"
RETIRED = ("mxnet", "theano")
SILENT = ("wrong-value", "wrong-gradient", "wrong-shape", "wrong-dtype", "clobbered-input")
KINDS = (
    "Silent wrong results that only an optimised mode gives, in a maintained framework",
    "Errors, crashes, and wrong NaNs or infinities in those modes",
    "Bugs of a maintained framework's baseline",
    "Bugs of MXNet and Theano, which are retired",
)
IN_EXAMPLE = defaultdict(lambda: 2, torch=10)
# A traceback or a listing names folders of the machine that it ran on.
FOLDERS = re.compile(r"/[\w./+-]*/(?=site-packages/|python3\.\d+/(?!site)|fuzzer/)|/tmp/[\w./+-]*/")


def rank(finding):
    return not finding.minimal, finding.is_flaky, RANKED.index(finding.verdict), finding.in_baseline, finding.ops


def best_by_cause(pairs):
    """For each framework, its causes with their best findings, the gravest first."""
    best = defaultdict(dict)
    for finding, cause in sorted(pairs, key=lambda pair: (rank(pair[0]), pair[0].bucket)):
        if cause not in NO_BUG:
            best[finding.framework].setdefault(cause, finding)
    return best


def failing_on(framework, version, findings):
    """The ids of those that get their verdict there."""
    with Session(install([parse_target(f"{framework}=={version}")], {}, "cpu")[0]) as session:
        examiner = Examiner(session)
        results = {
            finding.id: examiner.examine(finding.parsed, find_mode(examiner.framework, finding.mode))
            for finding in findings
        }
    return {finding.id for finding in findings if results[finding.id].judgement.verdict == finding.verdict}


def release_of(finding):
    return finding.framework_version.partition("+")[0]


def versions_of(framework, findings, ran):
    """The version that found one is tried too, since a rule of the oracle may have changed since."""
    failing = {version: failing_on(framework, version, findings) for version in sorted(ran, key=Version) if findings}
    return {finding.id: [version for version, ids in failing.items() if finding.id in ids] for finding in findings}


def written_graph(finding, cause):
    path = GRAPHS / finding.framework / f"{finding.bucket}.graph"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# {cause}: {finding.verdict} in {finding.framework}:{finding.mode}\n{finding.graph}")
    return f"[{finding.bucket}](../{path.relative_to(ROOT)})"


def listed_rows(tables):
    """For each framework, the cells of its rows."""
    rows = defaultdict(list)
    for text in tables.split("\n## ")[1:]:
        framework, _, _, _, *lines = text.strip().splitlines()
        rows[framework] = [line[2:-2].split(" | ") for line in lines]
    return rows


def escaped(cause):
    return cause.replace("*", r"\*")


def new_rows(framework, by_cause, rows, ran):
    new = {cause: one for cause, one in by_cause.items() if escaped(cause) not in {row[0] for row in rows}}
    named = {version for row in rows for version in row[3].split(", ")}
    versions = versions_of(framework, new.values(), ran | named)
    return [
        [escaped(cause), one.verdict, one.mode, ", ".join(versions[one.id]), written_graph(one, cause)]
        for cause, one in new.items()
        if versions[one.id]
    ]


def kind_of(framework, row):
    _, verdict, mode, *_ = row
    if framework in RETIRED:
        return KINDS[3]
    target = parse_target(framework).framework
    if target.baseline_of(found := find_mode(target, mode)) is found:
        return KINDS[2]
    return KINDS[verdict not in SILENT]


def summary(rows):
    """Only PyTorch's bugs were tried on a later release, and looked for in a tracker."""
    lines = [
        "| Kind | Bugs | Of those in PyTorch | Gone in its newest release | Reported by others |",
        "|---" * 5 + "|",
    ]
    newest = max((version for row in rows["torch"] for version in row[3].split(", ")), key=Version)
    for kind in KINDS:
        count = sum(kind_of(name, row) == kind for name, its in rows.items() for row in its)
        ours = [row for row in rows["torch"] if kind_of("torch", row) == kind]
        gone, reported = (
            sum(newest not in row[3] for row in ours),
            sum(row[4][1:10] in reported_upstream() for row in ours),
        )
        lines.append(f"| {kind} | {count} | {len(ours)} | {gone} | {reported} |")
    return "\n".join(lines)


def section(framework, rows):
    ranked = sorted(rows, key=lambda row: (KINDS.index(kind_of(framework, row)), RANKED.index(row[1])))
    lines = [f"| {' | '.join(row)} |" for row in ranked]
    header = ["| Cause | Verdict | Mode | Versions | Graph |", "|---|---|---|---|---|"]
    return "\n".join([f"## {framework}", "", *header, *lines])


def without_folders(finding):
    texts = {name: FOLDERS.sub(".../", getattr(finding, name)) for name in ("title", "detail", "log")}
    return replace(finding, **texts, blame=replace(finding.blame, kernel=FOLDERS.sub(".../", finding.blame.kernel)))


def write_example(best):
    corpus = Corpus.for_writing(EXAMPLE)
    for framework, by_cause in best.items():
        tested = parse_target(framework).framework.tested_version
        for finding in [one for one in by_cause.values() if release_of(one) == tested][: IN_EXAMPLE[framework]]:
            corpus.add(without_folders(finding))
    corpus.compact()


def main():
    pairs = [pair for folder in sys.argv[1:] for corpus in corpora(folder) for pair in labelled(corpus)]
    text, _, tables = PAGE.read_text().partition(MARKER)
    best, rows = best_by_cause(pairs), listed_rows(tables)
    for framework, by_cause in best.items():
        ran = {release_of(finding) for finding, _ in pairs if finding.framework == framework}
        rows[framework] += new_rows(framework, by_cause, rows[framework], ran)
    sections = [
        section(name, rows[name]) for name in sorted(rows, key=lambda name: (name != "torch", name in RETIRED, name))
    ]
    PAGE.write_text("\n\n".join([text + MARKER, summary(rows), *sections]) + "\n")
    if not EXAMPLE.exists():
        write_example(best)
    print(f"{sum(map(len, rows.values()))} bugs")


if __name__ == "__main__":
    main()
