"""A finding as a standalone script. It holds the very program text that the runner ran."""

import inspect
import textwrap
from collections.abc import Callable, Collection
from dataclasses import replace
from pprint import pformat
from typing import Any

from corpus.export.evidence import ABOUT_VALUES, Evidence, element, evidence_for
from corpus.export.explain import interpreted
from corpus.export.text import printable, render
from corpus.replay.plan import check_mode
from corpus.store.finding import Finding, array_named
from fuzzer.errors import InputError
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import NORMAL, normal_integers
from fuzzer.graph.rewrite.renaming import OTHER_HASH_SEED, under_other_names
from fuzzer.graph.text.printer import shortest_values
from fuzzer.graph.types import Array, dtype_of
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.emit.constants import fill_text
from fuzzer.targets.emit.lowering import Unsupported, number_text
from fuzzer.targets.emit.program import emit, environment_of
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.session import portable, timeout_for
from fuzzer.targets.run.signature import blanked, blanked_name, crash_cause, headline, signature, telling_line
from fuzzer.targets.target import find_mode
from oracles.reference import text_in
from oracles.verdicts import FAILED_TO_RUN, MISSING_ERROR, REPORTED, STATISTICAL

_SIGNATURE_FUNCTIONS: tuple[Callable[..., str], ...] = (headline, telling_line, blanked_name, blanked, signature)


def script(finding: Finding, custom: tuple[CustomMode, ...] = (), *, with_variables: bool = False) -> str:
    """Text from the corpus goes only into comments and string literals. The program comes from the parsed graph."""
    finding.check_can_run()
    check_mode(finding, custom)
    framework = with_custom_modes(finding.framework, custom)
    mode, graph = find_mode(framework, finding.mode), finding.parsed
    contrast = _contrast(finding, framework, mode, custom)
    header, hash_seed = _comment(_header(finding, mode)), None
    if finding.verdict == "name-dependent":
        graph, hash_seed = under_other_names(graph), OTHER_HASH_SEED
        finding = replace(finding, verdict=finding.blame.under_other_names)
    elif finding.blame.under_other_names not in ("", finding.verdict):
        hash_seed = 0
    if finding.device not in mode.devices or finding.verdict not in REPORTED:
        raise InputError(f"finding {finding.id} has an unknown device or verdict")
    try:
        program, other = (emit(graph, framework, one, finding.device) for one in (mode, contrast))
    except Unsupported as refusal:
        raise InputError(f"{framework.name} cannot run finding {finding.id}: {': '.join(refusal.args)}") from None
    environment, its_environment = (environment_of(framework, one, finding.device) for one in (mode, contrast))
    withheld = [] if with_variables else own_variables(finding, custom)
    environment = {name: value for name, value in environment.items() if name not in withheld}
    evidence = evidence_for(finding, graph, framework.allowances_for(mode, finding.device))
    return render(
        "script.py.jinja",
        header=header,
        hash_seed=hash_seed,
        withheld=withheld,
        verdict=finding.verdict,
        contrast=contrast.name,
        fills_memory=_may_read_unwritten_memory(finding),
        shared=_variables(environment.items() & its_environment.items()),
        own=_variables(environment.items() - its_environment.items()),
        theirs=_variables(its_environment.items() - environment.items()),
        captured={key: _pair_text(data) for key, data in program.captured.items()},
        program=program.source.strip(),
        replacements="\n\n".join(part for part in other.definitions if part not in program.definitions),
        calls=[list(map(_pair_text, call.values())) for call in graph.calls],
        signature=repr(finding.signature),
        signature_source="\n\n".join(map(inspect.getsource, _SIGNATURE_FUNCTIONS)),
        crash_cause_source=inspect.getsource(crash_cause),
        timeout=timeout_for([graph], mode),
        **({} if finding.verdict in (*FAILED_TO_RUN, MISSING_ERROR) else _expectation(evidence)),
    )


def own_variables(finding: Finding, custom: tuple[CustomMode, ...]) -> list[str]:
    """The names of the environment variables that a finding's mode sets, if that is a mode of the user's own."""
    modes = [mode for mode in custom if (mode.framework, mode.name) == (finding.framework, finding.mode)]
    return [name for mode in modes for name, _ in mode.environment]


def _contrast(finding: Finding, framework: Framework, mode: Mode, custom: tuple[CustomMode, ...]) -> Mode:
    """What --baseline runs. Where the baseline is the one at fault, that is the first right mode, in its API if any."""
    own = {one.name for one in custom}  # one of those would bring its variables into the script
    right = [one for one in framework.modes if one.name not in own and finding.verdicts.get(one.name) == "ok"]
    return min(right, key=lambda one: one.api is not mode.api, default=framework.baseline_of(mode))


def _may_read_unwritten_memory(finding: Finding) -> bool:
    """A kernel is often skipped for an empty operand. What its result then holds depends on the process's past."""
    return finding.verdict in ABOUT_VALUES and (finding.is_flaky or finding.parsed.has_empty_value)


def _variables(pairs: Collection[tuple[str, str]]) -> str:
    """Gives a statement that sets these environment variables, if there are any."""
    return f"os.environ.update({pformat(dict(pairs), width=110)})" if pairs else ""


def _header(finding: Finding, mode: Mode) -> str:
    lines = [f"{finding.release} on {finding.hardware}", finding.title, *interpreted(finding)]
    lines += [f"It needs {package.requirement} too." for package in mode.needs.packages]
    if finding.planted:
        lines.append("PLANTED: this is a fault of misfuse's canary, and no real bug.")
    if finding.is_flaky:
        lines.append(f"It is flaky: it showed in {finding.hits} of {finding.reruns} runs.")
    if finding.blame.switch:
        lines.append(f"The failure goes away without {finding.blame.switch}.")
    return "\n".join([*lines, "", *finding.detail.splitlines()[:3]])


def _comment(text: str) -> str:
    lines = (printable(line)[:300] for line in text.splitlines())
    return "\n".join(f"# {line}".rstrip() for line in lines)


def _expectation(evidence: Evidence) -> dict[str, Any]:
    place, verdict = evidence.place, evidence.finding.verdict
    values = {"place": place, "label": repr(evidence.label), "type": evidence.reference.type_at(place)}
    if evidence.reference.graph.objects:
        return {**values, "text": repr(text_in(array_named("plain", evidence.finding.expected)))}
    if verdict == "drift":
        if evidence.baseline is None:
            raise InputError(f"finding {evidence.finding.id} does not hold the baseline's values")
        ours, theirs = element(evidence.actual, place.index), element(evidence.baseline, place.index)
        return {**values, "baseline": number_text(theirs), "gap": number_text(abs(ours - theirs))}
    if verdict not in ABOUT_VALUES:
        return values
    bounds = evidence.bounds
    return {
        **values,
        "is_statistical": evidence.finding.evidence == STATISTICAL,
        "low": array_text(bounds.low),
        "high": array_text(bounds.high),
        "may_nan": bounds.may_nan.any() and array_text(bounds.may_nan),
        "free": bounds.free.any() and array_text(bounds.free),
        "untied": bounds.has_gaps and number_text(element(evidence.actual, place.index)),
    }


def _pair_text(data: Data) -> str:
    return f'("{data.type.dtype}", {data_text(data)})'


def data_text(data: Data) -> str:
    """Plain NumPy cannot round to bfloat16."""
    is_drawn = data.is_large and data.type.dtype != "bfloat16"
    return (drawn_text(data) if is_drawn else None) or array_text(data.array)


def drawn_text(data: Data) -> str | None:
    """If one call of NumPy gives it from its seed. A bfloat16 is left for the framework to round."""
    shape, dtype, drawn_from = data.type.shape, data.type.dtype, data.distribution
    if data.seed is None:
        return None
    if drawn_from == NORMAL and not dtype_of(dtype).is_float:
        drawn_from = normal_integers(dtype)
    rounding = "" if dtype == "bfloat16" else f'.astype("{dtype}")'
    if drawn_from == NORMAL:
        return f"np.random.RandomState({data.seed}).standard_normal({shape}){rounding}"
    if drawn_from.kind == "integers":
        draw = f'randint({drawn_from.low}, {drawn_from.high + 1}, {shape}, "int64")'
        return f"np.random.RandomState({data.seed}).{draw}{rounding}"
    return None


def array_text(array: Array) -> str:
    array = portable(array)[1]
    if (fill := fill_text(array)) is not None:
        return f'np.full({array.shape}, {fill}, "{array.dtype.name}")'
    items = ", ".join(map(number_text, shortest_values(array)))
    if len(items) > 80:
        items = "\n" + textwrap.fill(items, 110, initial_indent=" " * 8, subsequent_indent=" " * 8) + "\n    "
    return f'np.array([{items}], "{array.dtype.name}")' + (f".reshape{array.shape}" if array.ndim > 1 else "")
