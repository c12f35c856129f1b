"""Keeps the list of known bugs in corpus/triage/bugs, and writes docs/bugs.md and examples/bugs from it.

Usage: python benchmarks/bug_list.py add CORPUS_OR_FOLDER...   adds the labelled causes that the list lacks
       python benchmarks/bug_list.py prove FRAMEWORK [ID...]   works out the proofs of listed bugs again
       python benchmarks/bug_list.py write                     only writes the page and the graphs

`add` replays each new cause's best finding on every release of its framework that the list names or a corpus ran, and
lists it with those that have it. Its proof comes from its blame. A cause that is listed already gets the ids of its
other buckets.
"""

import sys
from collections import defaultdict
from dataclasses import MISSING, fields, replace
from pathlib import Path

import tomli_w
from labels import NO_BUG, buckets_by_cause, corpora, labelled
from packaging.version import Version

from corpus.triage.listed import ListedBug, all_listed
from fuzzer.targets.run.place import place_of
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner
from oracles.investigate.parts import find_parts
from oracles.investigate.recognise import recognise
from oracles.investigate.records import Blame
from oracles.investigate.switches import find_switch
from oracles.verdicts import RANKED

ROOT = Path(__file__).parent.parent
LISTS = ROOT / "corpus" / "triage" / "bugs"
PAGE, GRAPHS = ROOT / "docs" / "bugs.md", ROOT / "examples" / "bugs"
HEADER = """\
# Known bugs. Their causes, and that other ids or an upstream report have the same cause, are model-labelled.
# docs/development.md describes the keys. After an edit, run `python benchmarks/bug_list.py write`.
"""
# The page's own text ends here, and the tables begin.
MARKER = "<!-- benchmarks/bug_list.py writes the rest. -->"
UNLISTED = """\
## Other labelled causes

Campaigns met these {} causes too, but they have not been replayed for this list. So they count in no figure above, a
campaign does not recognise them, and a few may be bugs from above under other names.
[failures.toml](../tests/corpus/triage/failures.toml) has the graphs of some.
"""
RETIRED = ("mxnet", "theano")
SILENT = ("wrong-value", "wrong-gradient", "wrong-shape", "wrong-dtype", "clobbered-input", "missing-error")
LIVE, GONE, ERRORS, BASELINE, OF_RETIRED = KINDS = (
    "Silent wrong results that are still there",
    "Silent wrong results that are fixed",
    "Errors, crashes, and wrong NaNs or infinities",
    "Bugs that the baseline has too",
    "Bugs of MXNet and Theano, which are retired",
)


def session_of(framework, release):
    return Session(install([parse_target(f"{framework}=={release}")], {}, "cpu")[0])


def release_of(finding):
    return finding.framework_version.partition("+")[0]


def result_of(examiner, bug):
    """Gives the run of the bug's graph, or None if that does not get the bug's verdict and signature."""
    mode = find_mode(examiner.framework, bug.mode)
    for screens in (True, False) if mode.screening.short_cuts else (False,):
        result = examiner.screening(screens).examine(bug.parsed, mode)
        if (result.judgement.verdict, result.judgement.signature) == (bug.verdict, bug.signature):
            return result
    return None


def with_proof(examiner, bug, result):
    """Fills in what the bug is recognised by, and takes it out again if it does not recognise the bug's own graph."""
    examiner = examiner.screening(result.outcome.is_screened)
    if bug.signature:
        return replace(bug, place=place_of(result.outcome.log))
    if not (bug.mend or bug.parts):
        blame = Blame(switch_id=bug.switch)
        if not bug.switch:
            find_switch(examiner, result, blame)
        find_parts(examiner, result, blame)
        bug = replace(bug, switch=blame.switch_id, parts=tuple(blame.parts))
    if bug.has_proof and recognise(examiner, result, [bug.known]) is not bug.known:
        print(f"{bug.id} is not recognised by its cure, so it will be shrunk and named by its id: {bug.name}")
        return replace(bug, mend="", switch="", parts=())
    return bug


def prove(bugs, framework, ids):
    chosen = [bug for bug in bugs if bug.framework == framework and (not ids or bug.id in ids)]
    proved = {}
    for release in sorted({bug.releases[0] for bug in chosen}, key=Version):
        with session_of(framework, release) as session:
            for bug in (bug for bug in chosen if bug.releases[0] == release):
                if result := result_of(Examiner(session), bug):
                    proved[bug.id] = with_proof(Examiner(session), bug, result)
                else:
                    print(f"{bug.id} does not show on this machine, and is left as it is: {bug.name}")
    return [proved.get(bug.id, bug) for bug in bugs]


def rank(finding):
    return not finding.minimal, finding.is_flaky, RANKED.index(finding.verdict), finding.in_baseline, finding.ops


def entry_of(finding, cause):
    return ListedBug(
        framework=finding.framework,
        id=finding.bucket,
        name=cause,
        verdict=finding.verdict,
        mode=finding.mode,
        in_baseline=finding.in_baseline,
        releases=(),
        signature=finding.signature,
        switch="" if finding.signature else finding.blame.switch_id,
        parts=() if finding.signature else tuple(finding.blame.parts),
        incidental=tuple(finding.incidental),
        graph=finding.graph,
    )


def tried_on(releases, framework, bugs):
    """Gives the bugs that some release has, each with its releases and its proof."""
    by_id = {bug.id: bug for bug in bugs}
    for release in sorted(releases, key=Version) if bugs else ():
        with session_of(framework, release) as session:
            for bug in list(by_id.values()):
                if result := result_of(Examiner(session), bug):
                    bug = bug if bug.releases else with_proof(Examiner(session), bug, result)
                    by_id[bug.id] = replace(bug, releases=(*bug.releases, release))
    return [bug for bug in by_id.values() if bug.releases]


def add(bugs, folders):
    paths = [path for folder in folders for path in corpora(folder) or [folder]]
    pairs = [(finding, cause) for path in paths for finding, cause in labelled(path) if cause not in NO_BUG]
    pairs = [(finding, cause) for finding, cause in pairs if finding.stage == "shrunk" and not finding.build]
    pairs.sort(key=lambda pair: (rank(pair[0]), pair[0].bucket))
    for framework in sorted({finding.framework for finding, _ in pairs}):
        listed = [bug for bug in bugs if bug.framework == framework]
        found = [(finding, cause) for finding, cause in pairs if finding.framework == framework]
        new = {}
        for finding, cause in found:
            # A graph that holds its values by reference cannot be listed as text.
            if all(cause != bug.name and finding.bucket not in bug.ids for bug in listed) and not finding.parsed.stored:
                new.setdefault(cause, entry_of(finding, cause))
        releases = {release for bug in listed for release in bug.releases} | {release_of(one) for one, _ in found}
        bugs = [*bugs, *tried_on(releases, framework, list(new.values()))]
    taken = {name for bug in bugs for name in bug.ids}
    other_ids = defaultdict(set)
    for finding, cause in pairs:
        if finding.bucket not in taken:
            other_ids[finding.framework, cause].add(finding.bucket)
    return [replace(bug, other_ids=(*bug.other_ids, *sorted(other_ids[bug.framework, bug.name]))) for bug in bugs]


def entry_text(bug):
    lines = []
    for field in fields(bug):
        value = getattr(bug, field.name)
        if field.name == "framework" or (field.default is not MISSING and value == field.default):
            continue
        if isinstance(value, tuple):  # the library would give each item a line
            items = (tomli_w.dumps({"a": item}).removeprefix("a = ").strip() for item in value)
            lines.append(f"{field.name} = [{', '.join(items)}]\n")
        else:
            lines.append(tomli_w.dumps({field.name: value}, multiline_strings=field.name == "graph"))
    return "\n[[bug]]\n" + "".join(lines)


def newest_releases(bugs):
    """Gives the newest release of each framework on which its bugs were tried."""
    pairs = {(bug.framework, release) for bug in bugs for release in bug.releases}
    return dict(sorted(pairs, key=lambda pair: Version(pair[1])))


def kind_of(bug, newest):
    if bug.framework in RETIRED:
        return OF_RETIRED
    if bug.in_baseline:
        return BASELINE
    if bug.verdict not in SILENT:
        return ERRORS
    return LIVE if newest[bug.framework] in bug.releases else GONE


def summary(by_kind):
    lines = ["| Kind | Bugs | Of those, in PyTorch | Reported by others |", "|---" * 4 + "|"]
    for kind, bugs in by_kind.items():
        anchor = kind.lower().replace(",", "").replace(" ", "-")
        in_torch, reported = sum(bug.framework == "torch" for bug in bugs), sum(bool(bug.upstream) for bug in bugs)
        lines.append(f"| [{kind}](#{anchor}) | {len(bugs)} | {in_torch} | {reported} |")
    return "\n".join(lines)


def proof_of(bug):
    if bug.signature:
        return "error"
    if bug.mend:
        return "mend"
    if bug.parts:
        return "part"
    return "switch" if bug.switch else "id"


def graph_path(bug):
    return GRAPHS / bug.framework / f"{bug.id}.graph"


def escaped(text):
    return text.replace("*", r"\*")


def row_of(bug):
    cause = escaped(f"{bug.name}<br>{bug.cause}" if bug.cause else bug.name)
    if bug.upstream:
        cause += f"<br>[Reported upstream]({bug.upstream})"
    link = f"[{bug.id}](../{graph_path(bug).relative_to(ROOT)})"
    where = f"{bug.framework}:{bug.mode}"
    return f"| {cause} | {bug.verdict} | {where} | {', '.join(bug.releases)} | {proof_of(bug)} | {link} |"


def page_order(bug):
    """PyTorch comes first, and within a framework the bugs of tensors before those of Python's own objects."""
    return bug.framework != "torch", bug.framework, bug.mode == "dynamo", RANKED.index(bug.verdict)


def unlisted(bugs):
    """The section on the causes that have a label, and no entry in the list that ships."""
    names, ids = {(bug.framework, bug.name) for bug in bugs}, {name for bug in bugs for name in bug.ids}
    rows = [
        f"| {escaped(cause)} | {framework} | {min(buckets)} |"
        for (framework, cause), buckets in sorted(buckets_by_cause().items())
        if cause not in NO_BUG and (framework, cause) not in names and ids.isdisjoint(buckets)
    ]
    return "\n".join([UNLISTED.format(len(rows)), "| Cause | Framework | Bucket |", "|---" * 3 + "|", *rows])


def generated_files(bugs):
    """Gives the text of every file that follows from these bugs, by its path."""
    newest, texts = newest_releases(bugs), {}
    for name in newest:
        texts[LISTS / f"{name}.toml"] = HEADER + "".join(entry_text(bug) for bug in bugs if bug.framework == name)
    for bug in bugs:
        texts[graph_path(bug)] = f"# {bug.name}: {bug.verdict} in {bug.framework}:{bug.mode}\n{bug.graph}"
    ranked = sorted(bugs, key=page_order)
    by_kind = {kind: [bug for bug in ranked if kind_of(bug, newest) == kind] for kind in KINDS}
    header = ["| Cause | Verdict | Mode | Releases | Known by | Graph |", "|---" * 6 + "|"]
    sections = ["\n".join([f"## {kind}", "", *header, *map(row_of, its)]) for kind, its in by_kind.items()]
    sections.append(unlisted(bugs))
    texts[PAGE] = "\n\n".join([PAGE.read_text().partition(MARKER)[0] + MARKER, summary(by_kind), *sections]) + "\n"
    return texts


def write(bugs):
    for path, text in generated_files(bugs).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    print(f"{len(bugs)} bugs, of which {sum(bug.has_proof for bug in bugs)} have a proof")


def main():
    match sys.argv[1:]:
        case ["add", *folders] if folders:
            write(add(all_listed(), folders))
        case ["prove", framework, *ids]:
            write(prove(all_listed(), framework, ids))
        case ["write"]:
            write(all_listed())
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
