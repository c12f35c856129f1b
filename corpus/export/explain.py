"""A finding's blame, in words."""

from typing import Any

from corpus.store.finding import Finding
from fuzzer.targets.frameworks import frameworks
from oracles.investigate.records import Blame
from oracles.verdicts import REPORTED


def blame_sentences(finding: Finding) -> list[str]:
    blame = finding.blame
    on_cpu = [f"On the CPU it is {blame.on_cpu}."] if blame.on_cpu else []
    parts = (interpreted(finding), _cause(finding), _names(finding), on_cpu)
    return ["\n".join(part) for part in parts if part] + _nodes(blame)


def interpreted(finding: Finding) -> list[str]:
    """A remark, if its kernels did not run on the hardware that they are for."""
    modes = framework.modes if (framework := frameworks().get(finding.framework)) else ()
    if not any(mode.interprets for mode in modes if mode.name == finding.mode):
        return []
    on_gpu = "This GPU does not show it." if finding.device == "cuda" else "No GPU has confirmed it."
    return [f"Its kernels were compiled for sm_90, and interpreted on a CPU. {on_gpu}"]


def node_table(blame: Blame) -> tuple[list[str], list[list[str]]]:
    rows = [[row["statement"], _number(row["error"]), _number(row["bound"]), _state(row)] for row in blame.nodes]
    return ["node", "error", "bound", ""], rows


def _cause(finding: Finding) -> list[str]:
    blame = finding.blame
    if finding.in_baseline:
        everywhere = len(finding.verdicts) > 1 and all(verdict in REPORTED for verdict in finding.verdicts.values())
        who = "Every mode agrees against the reference" if everywhere else "The baseline itself is wrong"
        others = ", ".join(f"{name} gives {verdict}" for name, verdict in blame.other_frameworks.items())
        return [f"{who}, so no optimisation is to blame.", f"Other frameworks: {others or 'none was asked'}."]
    lines = []
    if blame.switch:
        lines.append(f"It vanishes without {blame.switch}.")
    elif blame.switches_tried:
        lines.append(f"It stays without each of: {', '.join(blame.switches_tried)}.")
    if blame.switches_broken:
        lines.append(f"These could not be turned off in this version: {', '.join(blame.switches_broken)}.")
    return lines


def _names(finding: Finding) -> list[str]:
    verdict = finding.blame.under_other_names
    if finding.verdict == "name-dependent":
        return ["It shows only under other variable names and another hash seed, which `replay --vary-names` tries."]
    if verdict and verdict != finding.verdict:
        return [f"It depends on names: under other variable names and another hash seed, the verdict is {verdict}."]
    return ["It stays under other variable names and another hash seed."] if verdict else []


def _nodes(blame: Blame) -> list[str]:
    if not blame.nodes:
        return []
    lines = [f"First wrong value: {blame.first_node}"] if blame.first_node else []
    if not blame.survives_exposure:
        lines.append("It vanishes when the values in between are output too, so it needs these ops to be merged.")
    return lines


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"


def _state(row: dict[str, Any]) -> str:
    if not row["inside"]:
        return "OUTSIDE"
    return "inside, but not the baseline's bits" if row["differs"] else "inside"
