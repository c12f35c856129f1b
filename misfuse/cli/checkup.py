"""What `misfuse doctor` does with one target on one device. The result is a row of its JSON."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib.resources import files
from typing import Any

from corpus.replay.models import model_results
from fuzzer.errors import InputError, NoDevice
from fuzzer.targets.framework import Framework
from fuzzer.targets.models.importing import import_model
from fuzzer.targets.models.model import ModelFile, ModelInputs, model_file
from fuzzer.targets.native.catalogue import Catalogue
from fuzzer.targets.run.runner import OutOfTime
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, install_for
from misfuse.cli.output import counted
from oracles.conformance import MODELS, ConformanceRun, by_weight
from oracles.examiner import Examiner
from oracles.selftest import RemovedMode, self_test, self_test_reference
from oracles.verdicts import Judgement

Row = dict[str, Any]
PARTLY_CHECKED, NO_DEVICE = "partly checked", "sees no GPU"


def row_of(target: Target, device: str, state: str, **fields: Any) -> Row:
    framework, version = target.framework, target.version or target.framework.tested_version
    packages = framework.requirements(version, device) if version and not target.build else []
    needs = framework.cuda.needs if device == "cuda" else ""
    return {"target": target.label, "device": device, "state": state, "packages": packages, "needs": needs, **fields}


def checked_quickly(target: Target, builds: Mapping[str, str], device: str) -> Row:
    """Self-tests the modes that were named, or else the main one."""
    return _checked(target, builds, device, _self_tests)


def checked_fully(target: Target, builds: Mapping[str, str], device: str, seconds: float) -> Row:
    """Checks every mode, the portable ops, the catalogue and a model, as far as there is time."""
    started = time.monotonic()
    row = _checked(target, builds, device, lambda examiner: _conformance(examiner.until(started + seconds)))
    return {**row, "seconds": round(time.monotonic() - started, 1)}


def _checked(target: Target, builds: Mapping[str, str], device: str, check: Callable[[Examiner], Row]) -> Row:
    try:
        with Session(install_for(target, builds, device)) as session:
            examiner = Examiner(session)
            self_test(examiner, examiner.baseline)
            self_test_reference(examiner)
            version, found = session.version(), check(examiner)
    except InputError as error:
        return row_of(target, device, NO_DEVICE if isinstance(error, NoDevice) else "broken", problem=str(error))
    state = "works"
    if any(found["modes"].values()):
        state = "partly works"
    elif found.get("unchecked"):
        state = PARTLY_CHECKED
    return row_of(target, device, state, version=version, python=session.target.python, **found)


def _self_tests(examiner: Examiner) -> Row:
    target = examiner.session.target
    problems: dict[str, str | None] = {examiner.baseline.name: None}
    for mode in target.modes[1:] if target.mode_names else by_weight(target.modes[1:])[:1]:
        try:
            self_test(examiner, mode)
            problems[mode.name] = None
        except RemovedMode:
            continue
        except InputError as error:
            problems[mode.name] = str(error)
    return {"modes": problems}


def _conformance(examiner: Examiner) -> Row:
    native, model = examiner.framework.native, _sample_model(examiner.framework)
    with ExitStack() as stack:
        catalogue = None
        if native and native.has_catalogue:
            catalogue = stack.enter_context(closing(Catalogue(examiner.session)))
        run = ConformanceRun(examiner, catalogue)
        found = run.found
        if model:
            found.planned[MODELS] = 1
        with suppress(OutOfTime):
            run.find_main_mode()
            if model:
                _check_model(examiner, run, model)
            run.check_the_rest()
    if found.not_reached:
        why = f"the time ran out before {counted(found.not_reached, 'check')}; give more with --time"
        found.unchecked.insert(0, {"what": "the rest", "why": why})
    return {
        "modes": found.modes,
        "checked": {kind: [found.reached[kind], total] for kind, total in found.planned.items()},
        "verdicts": found.verdicts,
        "failures": found.failures,
        "not_reached": found.not_reached,
        "unchecked": found.unchecked,
    }


def _sample_model(framework: Framework) -> ModelFile | None:
    path = framework.native and files(framework.native.package) / "runtime" / "sample_model.py"
    return model_file(f"{path}:case", ModelInputs()) if path and path.is_file() else None


def _check_model(examiner: Examiner, run: ConformanceRun, file: ModelFile) -> None:
    """Checks the model and its gradients as `replay` would, in the baseline and the main compiler."""
    session = examiner.session.asking()
    session.target = replace(session.target, mode_names=tuple(mode.name for mode in [examiner.baseline, *run.main]))
    try:
        for result in model_results(Examiner(session), import_model(session, file), lambda _: None, gradients=True):
            run.found.add("the sample model", result.mode, result.judgement, None)
    except InputError as error:
        run.found.add("the sample model", examiner.baseline, Judgement("inconclusive", str(error)), None)
    run.found.reached[MODELS] = 1
