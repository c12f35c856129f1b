"""Reads the graph files that a user names. Native calls in them are checked and typed by their framework."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.native import Eager, library_of_name
from fuzzer.graph.text.parser import parse, read_graph
from fuzzer.graph.types import GraphError
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.install.environments import Notify
from fuzzer.targets.native.eager import SessionEager
from fuzzer.targets.native.names import is_tensor_op, no_tensor_op
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Target, install


class ForeignGraph(InputError):
    """It has native calls of a framework that is not among the targets."""

    def __init__(self, path: str | Path, library: str) -> None:
        super().__init__(f"{path} has {library}'s own calls, and none of the targets runs those")
        self.library = library


def framework_of(library: str) -> Framework:
    return next(one for one in real_frameworks() if one.native and one.native.library == library)


class GraphFiles(ExitStack):
    """A framework starts when the first of its calls is read. With no target named, that is its tested version."""

    def __init__(
        self, targets: Sequence[Target] = (), builds: Mapping[str, str] | None = None, notify: Notify = lambda _: None
    ) -> None:
        super().__init__()
        self._targets, self._builds, self._notify = targets, builds or {}, notify
        self._eagers: dict[str, Eager] = {}

    def read(self, path: str | Path) -> Graph:
        return read_graph(path, lambda name: self._eager_for(path, name)).with_eager(None)

    def parse(self, text: str) -> Graph:
        return parse(text, eager_for=lambda name: self._eager_for("the graph", name)).with_eager(None)

    def _eager_for(self, path: str | Path, name: str) -> Eager:
        library = library_of_name(name)
        if library not in self._eagers:
            framework = framework_of(library)
            own = [target for target in self._targets or [Target(framework.name)] if target.name == framework.name]
            if not own:
                assert framework.native is not None
                if not is_tensor_op(framework.native, name):
                    raise GraphError(no_tensor_op(framework.native, name))
                raise ForeignGraph(path, library)
            [installed] = install(
                [Target(own[0].name, own[0].version, own[0].build)], self._builds, "cpu", self._notify
            )
            self._eagers[library] = SessionEager(self.enter_context(Session(installed)))
        return self._eagers[library]
