"""Reads the graphs and models that a user names. Native calls are checked and typed by their framework."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from fuzzer.errors import InputError, NoDevice
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import Eager
from fuzzer.graph.operation import Operation
from fuzzer.graph.text.parser import parse, read_graph
from fuzzer.graph.types import GraphError
from fuzzer.log import log
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.models.importing import import_model, load_model
from fuzzer.targets.models.model import Model, ModelFile, ModelInputs, is_model, model_file
from fuzzer.targets.native.eager import SessionEager
from fuzzer.targets.native.names import is_tensor_op, no_tensor_op
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, install, resolve_device
from oracles.original import judge_imported_graph


class ForeignGraph(InputError):
    """It has native calls of a framework that is not among the targets."""

    def __init__(self, path: str | Path, library: str) -> None:
        super().__init__(f"{path} has {library}'s own calls, and none of the targets runs those")


def framework_of(library: str) -> Framework:
    return next(one for one in real_frameworks() if one.native and one.native.dialect.name == library)


def libraries_of(targets: Sequence[Target]) -> list[str]:
    return [target.framework.native.dialect.name for target in targets if target.framework.native]


class GraphFiles(ExitStack):
    """A framework starts when the first of its calls is read. With no target named, that is its tested version."""

    def __init__(
        self,
        targets: Sequence[Target] = (),
        builds: Mapping[str, str] | None = None,
        inputs: ModelInputs | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__()
        self._targets, self._builds = targets, builds or {}
        self._inputs, self._device = inputs or ModelInputs(), device
        self._sessions: dict[tuple[str, str], Session] = {}  # by library and device

    def read(self, path: str | Path) -> Graph:
        if is_model(path):
            return self.read_model(path).as_graph().graph
        return read_graph(path, lambda call: self._eager_for(path, call)).with_eager(None)

    def parse(self, text: str) -> Graph:
        return parse(text, eager_for=lambda call: self._eager_for("the graph", call)).with_eager(None)

    def read_model(self, name: str | Path, *, as_graph: bool = True) -> Model:
        """Without `as_graph`, the model is only loaded. A check makes its graph once that is needed."""
        file = model_file(name, self._inputs, libraries_of(self._targets))
        session = self.session_for_model(file)
        log.info(f"{'Importing' if as_graph else 'Loading'} {name}.")
        model = import_model(session, file) if as_graph else load_model(session, file)
        if remarks := [*([_size_of(model)] if as_graph else []), *model.remarks]:
            log.info(" ".join(remarks))
        return model

    def session_for_model(self, file: ModelFile) -> Session:
        session = self._session_for_models(file.library)
        if session is None:
            raise InputError(
                f"{file} is a model for {framework_of(file.library).name}, which is not among the targets;"
                " add it with -t"
            )
        return session

    def targets_for(self, file: ModelFile) -> Sequence[Target]:
        """Those of the user's targets that a model is to be checked on."""
        return self._targets

    def checked_against_original(self, model: Model) -> str:
        """Says whether the imported graph gives what the model gives, in the baseline."""
        session = self.session_for_model(model.file)
        judgement = judge_imported_graph(session, model)
        if judgement.is_finding:
            return f"warning: the imported graph does not do what the model itself does: {judgement.detail}"
        if not judgement.passed:
            return f"warning: the graph could not be checked against the model: {judgement.unchecked[0]}"
        return f"In {session.framework.baseline.name}, it gives what the model gives."

    def eager_of(self, graph: Graph) -> Eager | None:
        return next((self._eager_for("the graph", node.operation) for node in graph.native_calls), None)

    def _eager_for(self, path: str | Path, call: Operation) -> Eager:
        library, name = call.dialect.name, call.name
        if session := self._session_for(library):
            return SessionEager(session)
        native = framework_of(library).native
        assert native is not None
        if not is_tensor_op(native, name):
            raise GraphError(no_tensor_op(native, name))
        raise ForeignGraph(path, library)

    def _session_for_models(self, library: str) -> Session | None:
        """A model is loaded with the GPU in sight, since it may have been saved from one, or may move itself there."""
        session = self._session_for(library, resolve_device(self._device))
        try:
            if session:
                session.check_device()
        except NoDevice:
            if self._device != "auto":
                raise
            return self._session_for(library)
        return session

    def _session_for(self, library: str, device: str = "cpu") -> Session | None:
        name = framework_of(library).name
        own = [target for target in self._targets or [Target(name)] if target.name == name]
        if own and (library, device) not in self._sessions:
            [installed] = install([Target(name, own[0].version, own[0].build)], self._builds, device)
            self._sessions[library, device] = self.enter_context(Session(installed))
        return self._sessions.get((library, device))


def _size_of(model: Model) -> str:
    if model.imported is None:
        return f"It cannot be imported as a graph, so it cannot be minimized: {model.why_no_graph}."
    graph = model.imported.graph
    values = sum(node.type.size for node in graph.nodes if node.is_leaf)
    return f"It has {len(graph.ops):,} ops and {values:,} values."
