"""A finding as a standalone script. It holds the very program text that the runner ran."""

import inspect
import textwrap
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np

from corpus.finding import Finding, array_named
from corpus.replay import check_mode
from fuzzer.errors import InputError
from fuzzer.graph.printer import shortest_values
from fuzzer.graph.types import Array, cast
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.emit import emit, environment_of, fill_text
from fuzzer.targets.framework import Unsupported, number_text
from fuzzer.targets.session import portable, timeout_for
from fuzzer.targets.signature import crash_cause, headline, signature
from fuzzer.targets.target import find_mode
from oracles.envelope.span import UNDEFINED
from oracles.judge import label
from oracles.names import OTHER_HASH_SEED, under_other_names
from oracles.reference import Reference
from oracles.verdicts import FAILED_TO_RUN, REPORTED, Place

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("corpus"),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def script(finding: Finding, custom: tuple[CustomMode, ...] = ()) -> str:
    """Text from the corpus goes only into comments and string literals. The program comes from the parsed graph."""
    check_mode(finding, custom)
    framework = with_custom_modes(finding.framework, custom)
    mode, graph = find_mode(framework, finding.mode), finding.parsed
    header, hash_seed = _comment(_header(finding)), None
    if finding.verdict == "name-dependent":
        graph, hash_seed = under_other_names(graph), OTHER_HASH_SEED
        finding = replace(finding, verdict=finding.blame.under_other_names)
    elif finding.blame.under_other_names not in ("", finding.verdict):
        hash_seed = 0
    if finding.device not in mode.devices or finding.verdict not in REPORTED:
        raise InputError(f"finding {finding.id} has an unknown device or verdict")
    try:
        program = emit(graph, framework, mode, finding.device)
    except Unsupported as refusal:
        raise InputError(f"{framework.name} cannot run finding {finding.id}: {': '.join(refusal.args)}") from None
    reference = Reference(graph, framework)
    return _TEMPLATES.get_template("script.py.jinja").render(
        header=header,
        hash_seed=hash_seed,
        verdict=finding.verdict,
        environment={name: repr(one) for name, one in environment_of(framework, mode, finding.device).items()},
        program=program.source,
        calls=[[f'("{data.type.dtype}", {array_text(data.array)})' for data in call.values()] for call in graph.calls],
        signature=repr(finding.signature),
        signature_source=f"{inspect.getsource(headline)}\n\n{inspect.getsource(signature)}",
        crash_cause_source=inspect.getsource(crash_cause),
        timeout=timeout_for(graph, mode),
        **({} if finding.verdict in FAILED_TO_RUN else _expectation(finding, reference)),
    )


def _header(finding: Finding) -> str:
    lines = [
        f"{finding.release} on {finding.hardware}",
        finding.title,
    ]
    lines += ["PLANTED: this is a fault of misfuse's canary, and no real bug."] * finding.planted
    lines += ["", *finding.detail.splitlines()[:6], ""]
    lines += ["By mode: " + ", ".join(f"{mode} {verdict}" for mode, verdict in finding.verdicts.items())]
    lines += [f"It vanishes without {finding.blame.switch}."] * bool(finding.blame.switch)
    return "\n".join(lines)


def _comment(text: str) -> str:
    lines = (printable(line)[:300] for line in text.splitlines())
    return "\n".join(f"# {line}".rstrip() for line in lines)


def printable(text: str) -> str:
    """Control characters are spelled out, so that the text can neither end a comment nor drive a terminal."""
    return "".join(one if one.isprintable() or one in "\n\t" else repr(one)[1:-1] for one in text)


def _expectation(finding: Finding, reference: Reference) -> dict[str, Any]:
    graph, call, position = reference.graph, finding.call, finding.position
    if call not in range(len(graph.calls) + 1) or position not in range(len(graph.observed)):
        raise InputError(f"finding {finding.id} does not say which value is wrong")
    assert call is not None and position is not None
    place = Place(call, position, tuple(finding.index))
    values = {"place": place, "label": repr(label(reference, Place(call, position)))}
    values["type"] = reference.node_at(place).type
    if finding.verdict == "nondeterministic":
        return values
    if finding.verdict == "drift":
        ours, theirs = (_element(finding, name) for name in ("mode", "baseline"))
        return {**values, "baseline": number_text(theirs), "gap": number_text(abs(ours - theirs))}
    return (
        values
        if finding.verdict in ("wrong-shape", "wrong-dtype")
        else {**values, **_bounds(finding, reference, place)}
    )


def _element(finding: Finding, name: str) -> Any:
    try:
        return shortest_values(np.asarray(array_named(name, finding.actual)[tuple(finding.index)]))[0]
    except IndexError:
        raise InputError(f"finding {finding.id} names an element that does not exist") from None


def _bounds(finding: Finding, reference: Reference, place: Place) -> dict[str, Any]:
    written, rewritten = (one(place.call).spans[place.position] for one in (reference.as_written, reference.rewritten))
    if written is None or rewritten is None:
        text = array_text(reference.passed_in(place))
        return {"low": text, "high": text, "may_nan": "False", "free": "False", "untied": None}
    low, high = np.fmin(written.lo, rewritten.lo), np.fmax(written.hi, rewritten.hi)
    return {
        "low": array_text(cast(low, written.dtype)),
        "high": array_text(cast(high, written.dtype)),
        "may_nan": _mask_text((written.may_nan | rewritten.may_nan) & (low == low)),
        "free": _mask_text(((written.flags | rewritten.flags) & UNDEFINED) != 0),
        # An index can lie between two tied ones and still be wrong.
        "untied": number_text(_element(finding, "mode")) if written.members else None,
    }


def _mask_text(mask: Array) -> str:
    return array_text(np.asarray(mask)) if mask.any() else "False"


def array_text(array: Array) -> str:
    array = portable(array)[1]
    if (fill := fill_text(array)) is not None:
        return f'np.full({array.shape}, {fill}, "{array.dtype.name}")'
    items = ", ".join(map(number_text, shortest_values(array)))
    if len(items) > 80:
        items = "\n" + textwrap.fill(items, 110, initial_indent=" " * 8, subsequent_indent=" " * 8) + "\n    "
    return f'np.array([{items}], "{array.dtype.name}")' + (f".reshape{array.shape}" if array.ndim > 1 else "")
