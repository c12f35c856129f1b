"""The variants of a mode that a campaign has not tried a finding in. A bug report tries them, if it can."""

from dataclasses import replace

from corpus.store.finding import Finding
from fuzzer.errors import InputError, MisfuseError
from fuzzer.log import log
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed, why_unavailable
from oracles.examiner import Examiner


def untried_variants(finding: Finding, framework: Framework) -> list[Mode]:
    """Gives the variants of the modes that a shrunk finding has a verdict in, if it has none in those."""
    if finding.stage != "shrunk" or finding.verdict in ("hang", "name-dependent"):
        return []
    return [
        mode
        for mode in framework.modes
        if mode.is_variant
        and mode.variant_of in finding.verdicts
        and mode.name not in finding.verdicts
        and finding.device in mode.devices
        and not (mode.scheduling.is_extra or mode.base)
    ]


def with_variants_tried(finding: Finding, target: Installed) -> Finding:
    """Gives the finding with verdicts in those variants too, if its own release is here and still shows it."""
    modes = [mode for mode in untried_variants(finding, target.framework) if not why_unavailable(mode, target.device)]
    own_mode = target.framework.mode_named(finding.mode)
    if not (modes and own_mode):
        return finding
    try:
        with Session(target) as session:
            if session.version() != finding.framework_version:
                return finding
            examiner = Examiner(session)
            control = examiner.examine(finding.parsed, own_mode)
            if control.judgement.verdict != finding.verdict:
                return finding
            verdicts = {mode.name: examiner.run_mode(control.baseline_run, mode).judgement.verdict for mode in modes}
    except (InputError, MisfuseError) as error:
        log.info(f"{finding.bucket} could not be tried in more modes: {error}")
        return finding
    return replace(finding, verdicts={**finding.verdicts, **verdicts})
