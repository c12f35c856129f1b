"""Writes what torch.export makes of a model as graph text. Those are the model's own ATen calls, not decomposed."""

import itertools
import operator
import os
import re
import sys
import traceback
import warnings
from typing import Any
from unittest import mock

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzzer.targets.child.current import PROGRAM, is_ours
from fuzzer.targets.frameworks.torch.runtime.loader import dtype_of, exported_program, is_mask, loaded_model
from fuzzer.targets.frameworks.torch.runtime.names import tensor_ops
from fuzzer.targets.frameworks.torch.runtime.read_numbers import noting_untraced_reads, reads_a_number, tells_nothing
from fuzzer.targets.models.runtime.problems import NoGraph, explained
from fuzzer.targets.models.runtime.source import SOURCE

# Ops that a graph cannot name, and that are only other spellings of ones that it can.
ALIASES = {
    **{f"__{name}__": f"bitwise_{name}" for name in ("and", "or", "xor")},
    **{f"__i{name}__": f"bitwise_{name}_" for name in ("and", "or", "xor")},
    "detach_": "detach",
    "lift_fresh_copy": "clone",
}


class NoLiteral(Exception):
    pass


def users_line(frames: Any) -> str:
    """The last of these files and lines that is not PyTorch's or misfuse's own."""
    others = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.__file__) + os.sep + "contextlib", "<")
    lines = [f"{file}:{number}" for file, number in frames if not (file.startswith(others) or is_ours(file))]
    return lines[-1].replace(SOURCE["folder"] + os.sep, "", 1) if lines else ""


def noting_lines() -> Any:
    """torch.export itself notes only the lines of functions that are called `forward`."""
    stock = torch.fx.Graph.create_node

    def create_node(*args: Any, **kwargs: Any) -> Any:
        frames = ((frame.f_code.co_filename, number) for frame, number in traceback.walk_stack(sys._getframe()))
        traced = itertools.takewhile(lambda frame: not is_ours(frame[0]), list(frames)[1:])
        node = stock(*args, **kwargs)
        node.meta["users_line"] = users_line(reversed(list(traced)))
        return node

    return mock.patch.object(torch.fx.Graph, "create_node", create_node)


def origin_of(node: Any) -> tuple[str, str]:
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values() if path]
    recorded = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return (modules[-1] if modules else ""), node.meta.get("users_line") or users_line(recorded)


class Importing(torch.fx.Interpreter):
    """Runs the program, and writes each call as it goes. Sizes and other Python numbers become literals.

    A number that may come from a tensor's values is private, and no literal is ever drawn anew. So such a float becomes
    an input of the graph, and an op that takes such an integer is left out.
    """

    def __init__(self, program: Any, writer: Any, names: dict[Any, Any], *, has_untraced_reads: bool) -> None:
        super().__init__(program.graph_module)
        self.writer, self.names, self.tensor_ops = writer, names, tensor_ops()
        self.extra_traceback = False
        self.has_untraced_reads = has_untraced_reads  # then any number in the program may be private
        self.private: set[Any] = set()  # the nodes that read a number from a tensor, or compute with such a number
        self.sizes: set[int] = set()  # of the results of the call that is being written

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if node.op != "call_function":
            return value
        if node.target is operator.getitem and node.args[0] in self.names:
            self.names[node] = self.names[node.args[0]][node.args[1]]
        elif not any(map(torch.is_tensor, tree_leaves(value))):
            self.note_number(node, value)
        else:
            try:
                self.names[node] = self.written(node, value)
            except NoLiteral:
                self.leave_out(node)
                self.names[node] = tree_map_only(torch.Tensor, self.recorded, value)
        return value

    def note_number(self, node: Any, value: Any) -> None:
        """A number that was read from a tensor's values is fixed from here on."""
        if value is not None and reads_a_number(node):
            self.leave_out(node)
            self.private.add(node)
        elif not self.private.isdisjoint(node.all_input_nodes):
            self.private.add(node)

    def leave_out(self, node: Any) -> None:
        operands = tree_leaves([self.names.get(operand) for operand in node.all_input_nodes])
        is_op = isinstance(node.target, torch._ops.OpOverload)
        self.writer.leave_out(str(node.target) if is_op else node.target.__name__, operands)

    def recorded(self, tensor: torch.Tensor) -> Any:
        return self.writer.leaf("input", "r", *PROGRAM.to_numpy(tensor.clone())) if self.is_held(tensor) else None

    def is_held(self, value: Any) -> bool:
        return torch.is_tensor(value) and value.layout == torch.strided and self.writer.holds(dtype_of(value))

    def written(self, node: Any, value: Any) -> Any:
        is_sequence = isinstance(value, (tuple, list))
        results = value if is_sequence else [value]
        if not all(result is None or self.is_held(result) for result in results):
            raise NoLiteral
        self.sizes = {size for result in results if result is not None for size in result.shape}
        arguments = [*map(self.text, node.args), *(f"{key}={self.text(arg)}" for key, arg in node.kwargs.items())]
        types = [None if result is None else (dtype_of(result), result.shape) for result in results]
        text = f"{self.function(node.target)}({', '.join(arguments)})"
        names = self.writer.call(text, types, origin_of(node), is_sequence=is_sequence)
        return names if is_sequence else names[0]

    def function(self, op: Any) -> str:
        if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
            raise NoLiteral
        name = ALIASES.get(op._opname, op._opname)
        if f"torch.ops.aten.{name}" not in self.tensor_ops:
            raise NoLiteral
        return f"torch.ops.aten.{name}.{op._overloadname}"

    def text(self, value: Any, *, is_private: bool = False) -> str:
        if isinstance(value, torch.fx.Node):
            if not torch.is_tensor(self.env[value]):
                return self.text(self.env[value], is_private=value in self.private)
            if self.names.get(value):
                return str(self.names[value])
        elif isinstance(value, (tuple, list)):
            return f"[{', '.join(self.text(item, is_private=is_private) for item in value)}]"
        elif isinstance(value, torch.device):
            return "DEVICE"
        elif isinstance(value, (torch.memory_format, torch.layout, torch.dtype)):
            if not isinstance(value, torch.dtype) or self.writer.holds(str(value)[len("torch.") :]):
                return str(value)
        elif type(value) in (int, float) and (is_private or self.has_untraced_reads):
            if tells_nothing(value, self.sizes):
                return repr(value)
            if isinstance(value, float):
                return str(self.writer.number(value))
        elif value is None or type(value) in (bool, int, float) or is_plain_word(value):
            return repr(value)
        raise NoLiteral


def is_plain_word(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w ,.>-]{0,100}", value, re.ASCII))


def exported_model() -> tuple[Any, Any, bool]:
    """Gives the program, its arguments, and whether the model read values from a tensor in a way that left no trace."""
    module, arguments = loaded_model()
    if not SOURCE["function"]:
        return exported_program(), arguments, False
    with explained("torch.export cannot capture it", NoGraph), noting_lines(), noting_untraced_reads() as reads:
        program = torch.export.export(module, *arguments, strict=False)
    return program, arguments, bool(reads)


def written_leaves(program: Any) -> set[Any]:
    """The placeholders that an op may write to, directly or through views."""
    written: set[Any] = set()
    for node in reversed(program.graph.nodes):
        is_op = isinstance(node.target, torch._ops.OpOverload)
        if is_op and node.args and (node.target._schema.is_mutable or (node in written and node.target.is_view)):
            written.update(tree_leaves(node.args[0]))
    return written


def imported(writer: Any) -> list[str]:
    warnings.simplefilter("ignore")
    program, arguments, has_untraced_reads = exported_model()
    specs = list(zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs))
    given, names, values = iter(program._get_flat_args_with_check(*arguments)[0]), {}, {}
    for node in (node for node, spec in specs if spec.kind == InputKind.USER_INPUT):
        values[node] = next(given)
        if torch.is_tensor(values[node]):
            with explained(f"a graph cannot hold its input {node.name}", NoGraph):
                names[node] = writer.argument(node.name, *PROGRAM.to_numpy(values[node]))
            if values[node].is_floating_point() and not is_mask(values[node]):
                writer.trainable.append(names[node])
    state, written = {**program.constants, **program.state_dict}, written_leaves(program)
    for node, spec in specs:
        if spec.kind != InputKind.USER_INPUT:
            weight: Any = state.get(spec.target)
            values[node] = weight
            if node.users and torch.is_tensor(weight) and writer.holds(dtype_of(weight)):
                # torch.compile takes a parameter as one more input, whether it is passed in or captured.
                is_captured = weight.numel() > SOURCE["most_spelled"] and node not in written
                names[node] = writer.leaf("constant" if is_captured else "input", "p", *PROGRAM.to_numpy(weight))
                writer.trainable += [names[node]] if spec.kind == InputKind.PARAMETER and weight.requires_grad else []
    importing = Importing(program, writer, names, has_untraced_reads=has_untraced_reads)
    return outputs_of(program, importing, [values[node] for node, _ in specs])


def outputs_of(program: Any, importing: Importing, values: list[Any]) -> list[str]:
    """A run may write to its inputs and buffers. It gets copies, since the graph must start from what they held."""
    with explained("what torch.export made of it raises", NoGraph), torch.no_grad():
        importing.run(*tree_map_only(torch.Tensor, torch.clone, values))
    outputs = []
    for node, spec in zip(program.graph.output_node().args[0], program.graph_signature.output_specs):
        if isinstance(node, torch.fx.Node) and (name := importing.names.get(node)):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(name)
            else:  # a decomposed program returns the new values of what it writes
                importing.writer.loose_ends[name] = None
    return outputs
