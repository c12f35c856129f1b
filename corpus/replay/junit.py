"""Results as JUnit XML. A replay has a suite for each target, and a case for each graph and mode."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree as xml

from corpus.export.text import printable
from corpus.replay.run import Replayed
from corpus.replay.wording import lines_of_compared, sharpness_text
from corpus.store.finding import Finding
from oracles.verdicts import ABORTED


class Case(NamedTuple):
    suite: str
    classname: str
    name: str
    outcome: str  # "passed", or the tag of its element: "failure", "error" or "skipped"
    message: str
    text: str
    kind: str = ""  # the `type` of a failure or an error


def junit_of(title: str, cases: Iterable[Case]) -> bytes:
    root, suites = xml.Element("testsuites", name=title), dict[str, xml.Element]()
    for case in (Case._make(map(printable, one)) for one in cases):
        if case.suite not in suites:
            suites[case.suite] = xml.SubElement(root, "testsuite", name=case.suite)
        element = xml.SubElement(suites[case.suite], "testcase", classname=case.classname, name=case.name)
        if case.outcome == "passed":
            xml.SubElement(element, "system-out").text = case.text
        else:
            kind = {"type": case.kind} if case.kind and case.outcome != "skipped" else {}
            xml.SubElement(element, case.outcome, {"message": case.message, **kind}).text = case.text
    for part in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            part.set(total, str(sum(1 for _ in part.iter(tag))))
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def junit(
    results: Sequence[Replayed],
    fails: Callable[[Replayed], bool],
    unchecked: Sequence[Replayed] = (),
    refused: Mapping[str, str] | None = None,
) -> bytes:
    """What is `unchecked` is an error, and so is each `refused` case, with its reason. A CI page must not be green."""
    unchecked_ids = set(map(id, unchecked))
    cases = [_case(result, fails=fails(result), is_unchecked=id(result) in unchecked_ids) for result in results]
    for name, reason in (refused or {}).items():
        cases.append(Case("refused", "refused", name, "error", "not checked", reason, "refused"))
    return junit_of("misfuse replay", cases)


def _case(result: Replayed, *, fails: bool, is_unchecked: bool) -> Case:
    entry, judgement, label = result.entry, result.judgement, result.target.label
    message = ": ".join(filter(None, [result.change, judgement.verdict]))
    title = entry.record.title if isinstance(entry.record, Finding) else ""
    text = "\n".join(filter(None, [title, judgement.detail, *judgement.unchecked_beside_detail]))
    if fails or is_unchecked or judgement.verdict == ABORTED:
        outcome = "failure" if fails else "error"
    elif not judgement.passed:
        outcome = "skipped"
    else:
        first_line = ", ".join(filter(None, [message, sharpness_text(result.resolution)]))
        outcome, text = "passed", "\n".join([first_line, *lines_of_compared(judgement.compared)])
    suite, classname = f"{label} {result.version}", f"{label}.{result.mode}"
    return Case(suite, classname, entry.name, outcome, message, text, judgement.verdict)
