"""Has a framework load a user's model, find out which calls it takes, and write it as a graph.

A framework's `runtime/loader.py` loads the model. Its `runtime/survey.py` defines `surveyed(remarks)`, which gives the
plans, and its `runtime/importer.py` defines `imported(writer)`.
"""

from collections.abc import Mapping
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
# Each is a number of values.
LIMITS = {
    "weights": 2**28,
    "tensor": MAX_ELEMENTS_IN_MODEL,
    "all": MAX_TOTAL_ELEMENTS_IN_MODEL,
    "observed": 2**27,  # what one check compares: the outputs, the gradients, and all that is written
}


def import_model(session: Session, file: ModelFile) -> Model:
    """Raises InputError, which names the file. A model that only cannot be made a graph is no such error."""
    learn_names(session)
    baseline = session.framework.baseline.with_timeout(LOADING_SECONDS)
    survey, importer = own_module(session, "survey"), own_module(session, "importer")
    running = in_place_of_run(f"{runtime_module(__package__, 'writer')}.run({survey}, {importer})")
    outcome = session.run(ANY_GRAPH, baseline, addition=source_for(file, {"task": "import", "wanted": []}) + running)
    session.refresh(baseline)  # the user's code has run in that process
    outcome.check_machine()
    if outcome.status != "ran":
        is_models_fault = outcome.status in ("crash", "hang") or "memory limit" in outcome.message
        error = InputError if is_models_fault else MisfuseError
        raise error(f"{file} could not be loaded: {outcome.message}")
    answer = outcome.answer
    if problem := answer.get("problem"):
        raise InputError(f"{file}: {problem}")
    plans = {name: Plan(**plan) for name, plan in answer["plans"].items() if plan}
    imported = _imported(file, outcome) if "graph" in answer else None
    why_no_graph = answer.get("why_no_graph", "")
    forward, training, pieces = plans["forward"], plans.get("training"), plans.get("pieces")
    return Model(file, forward, training, imported, why_no_graph, answer["remarks"], pieces=pieces)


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
        "most_spelled": MAX_SPELLED_ELEMENTS,
        "dtypes": DTYPES,
        "limits": LIMITS,
        **settings,
    }
    return f"\n\n{runtime_module(__package__, 'source')}.configure({source!a})\n"
