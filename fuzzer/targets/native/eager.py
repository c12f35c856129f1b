"""Asks a framework's baseline what native calls give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.errors import MachineError
from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Value
from fuzzer.graph.native import UNKNOWN_TYPE, EagerDied, EagerRefused, NoAnswer
from fuzzer.graph.operation import Returned
from fuzzer.graph.regions import final_gradients
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import DTYPE_OF_PYTHON_TYPE, DTYPES, Array, GraphError, TensorType
from fuzzer.targets.emit.source import in_place_of_run, runtime_module
from fuzzer.targets.native.catalogue import learn_names
from fuzzer.targets.native.names import is_tensor_op, no_tensor_op
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session

_RESULT_TYPES = in_place_of_run(f"{runtime_module(__package__, 'result_types')}.result_types(calls)")


class SessionEager:
    def __init__(self, session: Session) -> None:
        assert session.framework.native is not None
        self._session, self._native = session, session.framework.native
        self.dialect = self._native.dialect

    def check_name(self, name: str) -> None:
        if not is_tensor_op(self._native, name):
            learn_names(self._session)
        if not is_tensor_op(self._native, name):
            raise GraphError(no_tensor_op(self._native, name))

    def result_types(self, before: Sequence[Node], node: Node) -> Returned | None:
        self.check_name(node.op)
        # Where the text unpacks the results, so does the program, since an ONNX node is told how many it has.
        count = len(node.operation.returns or [True])
        results = tuple(Value(f"{node.name}_place_{at}" if at else node.name, UNKNOWN_TYPE) for at in range(count))
        # If the baseline dies, this very graph is the finding.
        returns = node.operation.returns and (True,) * count
        call = replace(node.operation, returns=returns, is_fatal=True, may_be_refused=False)
        untyped = replace(node, results=node.results if node.is_write else results, operation=call)
        graph = pruned(Graph((*before, untyped), tuple(node.reads if node.is_write else untyped.names)))
        answer = self._run(graph, node.op, _RESULT_TYPES).answer
        if node.is_write:
            return None
        found = answer[:count] if node.operation.returns else answer[0]
        if isinstance(found, list):
            return tuple(_type_of(node.op, place) for place in found)
        return _type_of(node.op, found)

    def outputs_of(self, graph: Graph) -> list[Array]:
        return self._run(graph, "the graph").calls[0][: len(graph.outputs)]

    def recorded_values(self, graph: Graph, call: Mapping[str, Data]) -> dict[str, Array]:
        builder, copies = Builder(limited=False), {}
        leaves = {node.name: call.get(node.name, node.data).array for node in graph.nodes if node.data}
        final = final_gradients(graph)
        returning = graph.nodes[:-1] if graph.fatal_call else graph.nodes
        for node in (node for node in returning if node not in final):
            builder.adopt(replace(node, data=call.get(node.name, node.data)))
            for value in [] if node.is_write or node.is_leaf or node.within else node.results:
                name, unused = value.name, f"{value.name}_as_made"
                copies[name] = name if value.type.is_python else builder.apply("copy", [name], {}, name=unused)
        made = self.outputs_of(Graph(tuple(builder.nodes.values()), tuple(copies.values()))) if copies else []
        return leaves | dict(zip(copies, made, strict=True))

    def _run(self, graph: Graph, what: str, addition: str = "") -> Outcome:
        session, baseline = self._session, self._session.framework.baseline
        outcome = session.run(graph, baseline, addition=addition)
        if outcome.status == "crash":  # an earlier program may have damaged that runner, and the next one is fresh
            outcome = session.run(graph, baseline, addition=addition)
        if outcome.status == "ran":
            return outcome
        if outcome.is_machine_fault:
            raise MachineError(outcome.message)
        label, reason = session.target.label, " ".join(outcome.message.split())[:300]
        if outcome.status == "aborted":
            raise NoAnswer(f"{label} could not be asked about {what}: {reason}")
        if outcome.status in ("crash", "hang"):
            raise EagerDied(f"{label} does not return from {what}: {reason}", graph)
        if outcome.status == "error":
            raise EagerRefused(f"{label} refuses {what}: {reason}")
        raise GraphError(f"{label} refuses {what}: {reason}")


def _type_of(name: str, described: Any) -> TensorType | None:
    if isinstance(described, str):
        dtype = DTYPE_OF_PYTHON_TYPE.get(described)
        return TensorType((), dtype, is_python=True) if dtype else None
    if isinstance(described, list):
        raise GraphError(f"{name} gives a sequence inside a sequence, which a graph cannot hold")
    if described["dtype"] not in DTYPES:
        raise GraphError(f"{name} gives {described['dtype']}, which is none of the dtypes of a graph")
    return TensorType(tuple(described["shape"]), described["dtype"])
