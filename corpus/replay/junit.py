"""A replay's results as JUnit XML: a suite for each target, and a case for each graph and mode."""

from collections.abc import Callable, Mapping, Sequence
from xml.etree import ElementTree as xml

from corpus.export.text import printable
from corpus.replay.run import Replayed
from corpus.replay.wording import lines_of_compared, sharpness_text
from corpus.store.finding import Finding
from oracles.verdicts import ABORTED


def junit(
    results: Sequence[Replayed],
    fails: Callable[[Replayed], bool],
    unchecked: Sequence[Replayed] = (),
    refused: Mapping[str, str] | None = None,
) -> bytes:
    """What is `unchecked` is an error, and so is each `refused` case, with its reason. A CI page must not be green."""
    root, suites = xml.Element("testsuites", name="misfuse replay"), dict[str, xml.Element]()
    unchecked_ids = set(map(id, unchecked))
    for result in results:
        label = result.target.label
        if label not in suites:
            suites[label] = xml.SubElement(root, "testsuite", name=printable(f"{label} {result.version}"))
        suites[label].append(_case(result, fails=fails(result), is_unchecked=id(result) in unchecked_ids))
    if refused:
        suite = xml.SubElement(root, "testsuite", name="refused")
        for name, reason in refused.items():
            case = xml.SubElement(suite, "testcase", classname="refused", name=printable(name))
            xml.SubElement(case, "error", message="not checked", type="refused").text = printable(reason)
    for part in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            part.set(total, str(sum(1 for _ in part.iter(tag))))
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _case(result: Replayed, *, fails: bool, is_unchecked: bool) -> xml.Element:
    entry, judgement = result.entry, result.judgement
    case = xml.Element(
        "testcase", classname=printable(f"{result.target.label}.{result.mode}"), name=printable(entry.name)
    )
    message = ": ".join(filter(None, [result.change, judgement.verdict]))
    title = entry.record.title if isinstance(entry.record, Finding) else ""
    text = printable("\n".join(filter(None, [title, judgement.detail, *judgement.unchecked_beside_detail])))
    if fails or is_unchecked or judgement.verdict == ABORTED:
        xml.SubElement(case, "failure" if fails else "error", message=message, type=judgement.verdict).text = text
    elif not judgement.passed:
        xml.SubElement(case, "skipped", message=message).text = text
    else:
        lines = [", ".join(filter(None, [message, sharpness_text(result.resolution)]))]
        xml.SubElement(case, "system-out").text = printable("\n".join([*lines, *lines_of_compared(judgement.compared)]))
    return case
