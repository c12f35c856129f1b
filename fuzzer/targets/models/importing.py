"""Has a framework load a user's model, and run it as it stands in any mode.

A framework's `runtime/importer.py` defines `imported(writer)`, and its `runtime/original.py` puts the model in
the place of a program's own. Its `runtime/loader.py` has what the two share.
"""

from dataclasses import replace
from pathlib import Path

from fuzzer.errors import InputError, MisfuseError
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.stored import with_stored_values
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import MAX_LISTED_ELEMENTS
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.program import MAX_SPELLED_ELEMENTS
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Mode
from fuzzer.targets.models.model import Model, ModelFile, Origin
from fuzzer.targets.native.catalogue import learn_names
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session

# The user's code may download its weights.
IMPORT_SECONDS = 1800
_ANY_GRAPH = parse('output(input((), "float32", seed=0))')


def import_model(session: Session, file: ModelFile) -> Model:
    """Raises InputError, which names the file."""
    learn_names(session)
    baseline = replace(session.framework.baseline, timeout=IMPORT_SECONDS)
    addition = _addition(session, file, "names", "importer") + runtime_file(__package__, "writer").text
    outcome = session.run(_ANY_GRAPH, baseline, addition=addition)
    session.refresh(baseline)  # the user's code has run in that process
    if outcome.status != "ran":
        failure = InputError if outcome.status in ("crash", "hang") or "memory" in outcome.message else MisfuseError
        raise failure(f"{file} could not be loaded: {outcome.message}")
    if problem := outcome.answer.get("problem"):
        raise InputError(f"{file}: {problem}")
    try:
        return _model_of(file, outcome)
    except GraphError as error:
        raise InputError(f"{file} cannot be held as a graph: {str(error).partition(': ')[2]}") from None


def _model_of(file: ModelFile, outcome: Outcome) -> Model:
    answer, [arrays] = outcome.answer, outcome.calls
    graph = parse(answer["text"], stored=lambda key, _: Data(arrays[int(key)], is_stored=True))
    origins = {node.name: Origin(*origin) for node, origin in zip(graph.ops, answer["origins"], strict=True)}
    graph = with_stored_values(graph, MAX_LISTED_ELEMENTS)
    return Model(file, graph, answer["inputs"], answer["outputs"], origins, answer["trainable"], answer["remarks"])


def run_original(session: Session, model: Model, mode: Mode) -> Outcome:
    """The user's model itself, on the graph's inputs. It gives one call, with only the model's outputs."""
    addition = f"\nINPUTS = {model.inputs}{_addition(session, model.file, 'original')}"
    outcome = session.run(_without_weights(model.graph), mode, addition=addition)
    session.refresh(mode)
    return outcome


def _without_weights(graph: Graph) -> Graph:
    """For a program whose own `model` never runs, so that they need not be sent."""
    nodes = (replace(node, data=Data.of(0, node.dtype)) if node.op == "constant" else node for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


def _addition(session: Session, file: ModelFile, *names: str) -> str:
    assert session.framework.native is not None
    source = {
        "path": str(file.path.absolute()),
        "function": file.function,
        "inputs": file.inputs.path and str(file.inputs.path.absolute()),
        "sizes": dict(file.inputs.sizes),
        "folder": str(Path.cwd()),
        "most_spelled": MAX_SPELLED_ELEMENTS,
    }
    own = (runtime_file(session.framework.native.package, name).text for name in ("loader", *names))
    return "".join([f"\n\nSOURCE = {source!a}\n", runtime_file(__package__, "problems").text, *own])
