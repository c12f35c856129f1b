"""Has a framework load a user's model, find out which calls it takes, and write it as a graph.

A framework's `runtime/loader.py` loads the model. Its `runtime/survey.py` defines `surveyed(remarks)`, which gives the
plans, and its `runtime/importer.py` defines `imported(writer)`.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuzzer.errors import InputError, MisfuseError
from fuzzer.graph.builder import MAX_TOTAL_ELEMENTS_IN_MODEL
from fuzzer.graph.data import Data
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import MAX_LISTED_ELEMENTS
from fuzzer.graph.types import DTYPES, MAX_ELEMENTS_IN_MODEL, GraphError
from fuzzer.targets.emit.program import MAX_SPELLED_ELEMENTS
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.models.model import Imported, Model, ModelFile, Origin, Plan
from fuzzer.targets.native.catalogue import learn_names
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session

# The user's code may download its weights.
LOADING_SECONDS = 1800
# Every program is written for a graph. Those that run a model have no use for theirs.
ANY_GRAPH = parse('output(input((), "float32", seed=0))')
_NO_GRAPH_OF_SCENARIO = "a scenario has no one graph; name a function that returns (model, example_inputs) for that"
# Each is a number of values.
LIMITS = {
    "weights": 2**28,
    "tensor": MAX_ELEMENTS_IN_MODEL,
    "all": MAX_TOTAL_ELEMENTS_IN_MODEL,
    "observed": 2**28,  # what one check compares: the outputs, the gradients, and all that is written
}


def load_model(session: Session, file: ModelFile) -> Model:
    """Finds out which calls the model takes, and makes no graph of it. Raises InputError, which names the file."""
    return _model(file, _loaded(session, file, own_module(session, "survey"), "None"))


def import_model(session: Session, file: ModelFile) -> Model:
    """Loads the model and makes its graph. If only the graph cannot be made, that is no error."""
    learn_names(session)
    outcome = _loaded(session, file, own_module(session, "survey"), own_module(session, "importer"))
    return _with_answered_graph(_model(file, outcome), outcome)


def with_graph(session: Session, model: Model) -> Model:
    """Gives a loaded model with its graph, or with the reason why it has none, whatever that is."""
    if model.imported or model.why_no_graph:
        return model
    try:
        learn_names(session)
        outcome = _loaded(session, model.file, "None", own_module(session, "importer"))
        return _with_answered_graph(model, outcome)
    except MisfuseError as error:
        return replace(model, why_no_graph=str(error).removeprefix(f"{model.file}").lstrip(": "))


def _loaded(session: Session, file: ModelFile, survey: str, importer: str) -> Outcome:
    baseline = session.framework.baseline.with_timeout(LOADING_SECONDS)
    running = in_place_of_run(f"{runtime_module(__package__, 'writer')}.run({survey}, {importer})")
    outcome = session.run(ANY_GRAPH, baseline, addition=source_for(file, {"task": "import", "wanted": []}) + running)
    session.refresh(baseline)  # the user's code has run in that process
    outcome.check_machine()
    if outcome.status != "ran":
        is_models_fault = outcome.status in ("crash", "hang") or "memory limit" in outcome.message
        error = InputError if is_models_fault else MisfuseError
        raise error(f"{file} could not be loaded: {outcome.message}")
    if problem := outcome.answer.get("problem"):
        raise InputError(f"{file}: {problem}")
    return outcome


def _model(file: ModelFile, outcome: Outcome) -> Model:
    plans = {name: Plan(**plan) for name, plan in outcome.answer["plans"].items() if plan}
    model = Model(file, plans["forward"], plans.get("training"), outcome.answer["remarks"], pieces=plans.get("pieces"))
    if model.forward.is_scenario:
        return replace(model, why_no_graph=_NO_GRAPH_OF_SCENARIO)
    return model


def _with_answered_graph(model: Model, outcome: Outcome) -> Model:
    if "graph" in outcome.answer:
        return replace(model, imported=_imported(model.file, outcome))
    return replace(model, why_no_graph=outcome.answer.get("why_no_graph", model.why_no_graph))


def _imported(file: ModelFile, outcome: Outcome) -> Imported:
    answer, [arrays] = outcome.answer["graph"], outcome.calls
    try:
        graph = parse(answer["text"], stored=lambda key, _: Data(arrays[int(key)], is_stored=True))
    except GraphError as error:
        raise InputError(f"{file} cannot be held as a graph: {str(error).partition(': ')[2]}") from None
    origins = {node.name: Origin(*origin) for node, origin in zip(graph.ops, answer["origins"], strict=True)}
    return Imported(with_stored_values(graph, MAX_LISTED_ELEMENTS), answer["outputs"], origins, answer["trainable"])


def own_module(session: Session, name: str) -> str:
    """Gives an expression for a module in the `runtime/` folder of the session's framework."""
    assert session.framework.native is not None
    return runtime_module(session.framework.native.package, name)


def source_for(file: ModelFile, settings: Mapping[str, Any]) -> str:
    """Gives text to add to a program, which tells the runner about the model."""
    source = {
        "path": str(file.path.absolute()),
        "function": file.function,
        "inputs": file.inputs.path and str(file.inputs.path.absolute()),
        "sizes": dict(file.inputs.sizes),
        "folder": str(Path.cwd()),
        "python_path": [os.path.abspath(one) for one in os.environ.get("PYTHONPATH", "").split(os.pathsep) if one],
        "most_spelled": MAX_SPELLED_ELEMENTS,
        "dtypes": DTYPES,
        "limits": LIMITS,
        **settings,
    }
    return f"\n\n{runtime_module(__package__, 'source')}.configure({source!a})\n"
