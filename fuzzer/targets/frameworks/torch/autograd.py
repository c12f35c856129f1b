"""How the ops that change what autograd does are written in PyTorch."""

from collections.abc import Sequence

from fuzzer.graph.gradients.flow import carries_gradient, root_of
from fuzzer.graph.gradients.limits import AUTOCAST_OPS, autocast_dtype
from fuzzer.graph.gradients.own import takers_of
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops.autograd import NAMES
from fuzzer.graph.regions import Region, flat
from fuzzer.targets.emit.common import over_body
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.own_backward import Pieces, as_tuple, backward_steps, bound_parameters, pieces_of
from fuzzer.targets.emit.structure import Block, Return, Statement, Step

# The result of an op of these families is a tensor object of its own, unless it may alias its operand.
_NEW_TENSORS = ("unary", "binary", "selection", "softmax", "reduction", "matmul")
_FLIPPED = {
    "dropout": "F.dropout({0}, 0.5) - {0}",
    "uniform": "torch.where(torch.rand_like({0}) < 0.5, {0}, -{0})",
    "normal": "{0} * torch.copysign(torch.ones_like({0}), torch.randn_like({0}))",
    "bernoulli": "{0} * (2 * torch.bernoulli(torch.full_like({0}, 0.5)) - 1)",
    "integers": "{0} * (2 * torch.randint_like({0}, 2) - 1)",
    "in_place": "{0} * (2 * torch.empty_like({0}).bernoulli_(0.5) - 1)",
}


def _region(call: Call) -> Region:
    assert call.region is not None
    return call.region


def _root(call: Call, name: str) -> str:
    return root_of(call.graph, name, call.memory)


def _comes_from_outside(call: Call, name: str) -> bool:
    """Whether a value of the body may have memory that the body did not make."""
    return call.node.operation.body not in call.graph.by_name[_root(call, name)].within


def _needs_copy(call: Call, end: Node) -> bool:
    """A result is a new value in the graph. It may share memory here, which matters if either side is written."""
    return (
        call.memory.is_written(end.name)
        or _root(call, end.name) in call.memory.written
        or (any(call.memory.is_written(name) for node in flat([_region(call)]) for name in node.reads))
    )


def _copies(call: Call, ends: Sequence[Node]) -> list[Step]:
    return [Statement(f"{end.name}.clone()", end.name) for end in ends if _needs_copy(call, end)]


# Regions that are written in line


def _with_block(call: Call, header: str, results: Sequence[str]) -> list[Step]:
    region = _region(call)
    assignments = [Statement(text, end.name) for end, text in zip(region.ends, results, strict=True)]
    body = (*call.surroundings.statements(region.body), *assignments, *_copies(call, region.ends))
    return [*bound_parameters(region), Block(header, body)]


def _no_grad(call: Call) -> list[Step]:
    def result(name: str) -> str:
        """If the body returns the very tensor that it was given, that tensor still has its history."""
        node = call.graph.by_name[name]
        is_new_view = (
            node.op in ("getitem", "permute_dims", "matrix_transpose") and call.node.operation.body in node.within
        )
        return f"{name}.detach()" if _comes_from_outside(call, name) and not is_new_view else name

    return _with_block(call, "with torch.no_grad():", [result(name) for name in _region(call).returned])


def _autocast(call: Call) -> list[Step]:
    off = "" if call.enabled else ", enabled=False"
    return _with_block(call, f"with torch.autocast(DEVICE, torch.{call.dtype}{off}):", _region(call).returned)


def _astype(call: Call) -> str:
    dtype = call.dtype
    return call.x if call.node.within and _is_left_to_autocast(call) else f"{call.x}.to(torch.{dtype})"


def _is_left_to_autocast(call: Call) -> bool:
    """Whether autocast makes this very cast, for each op that reads its result.

    Autocast keeps the cast of a weight and uses it again, so the gradients of two such casts would be added up in the
    narrow dtype. A value that is cast twice therefore keeps its casts.
    """
    graph, cast, takers = call.graph, call.node, takers_of(call.graph)
    if cast.dtype != "float32" or autocast_dtype(cast, takers) != cast.type.dtype:
        return False
    if any(takers[body].op == "custom_op" for body in cast.within):
        return False
    root, readers = _root(call, cast.name), [node for node in graph.ops if cast.name in node.reads]
    others = [node for node in graph.ops if node.op == "astype" and node is not cast and node.type.dtype.is_half]
    if root in call.memory.written or any(_root(call, node.name) == root for node in others):
        return False
    return all(node.op in AUTOCAST_OPS and node.within == cast.within for node in readers)


def _hook(call: Call) -> list[Step]:
    region, end = _region(call), call.node
    [x], [gradient], name = region.passed, region.parameters, region.function_name(call.graph.by_name)
    body = [*call.surroundings.statements(region.body), Return(end.reads[0])]
    if any(node.op == "custom_gradient" for node in call.graph.ops):  # its backward may give None
        body.insert(0, Block(f"if {gradient.name} is None:", (Return("None"),)))
    if _needs_copy(call, end):
        hooked = f"{x}.clone()"
    else:
        hooked = x if _is_only_for(call.graph, x, gradient, call) else f"{x}.view_as({x})"
    return [
        Block(f"def {name}({gradient.name}):", tuple(body)),
        Statement(hooked, end.name),
        Block(f"if {end.name}.requires_grad:", (Statement(f"{end.name}.register_hook({name})"),)),
    ]


def _is_only_for(graph: Graph, name: str, reader: Node, call: Call) -> bool:
    """Whether a hook on this tensor object would run once, and see only the gradient that comes from `reader`."""
    node = graph.by_name[name]
    readers = [one for one in graph.ops if name in (one.reads[:1] if one.is_gradient else one.reads)]
    if readers != [reader] or node.within != call.node.within:
        return False
    if node.op == "input":  # a state, or an input of several backward passes, would collect one hook in each call
        return name not in graph.states and len({one.args[::2] for one in graph.gradients}) == 1
    if node.op in ("graph_break", "argument"):
        return _is_only_for(graph, node.reads[0], node, call)
    return not node.dialect.is_portable or (node.family in _NEW_TENSORS and _root(call, name) == name)


# Regions that are defined outside the compiled function


def _written_back(call: Call, pieces: Pieces) -> list[tuple[Node, int, str]]:
    """The writes that follow the region at once, and put one result over one argument, as in `x[...] = result`.

    Each comes with the position of its result, and with the parameter that the argument is passed for.
    """
    graph, ends, found = call.graph, [end.name for end in _region(call).ends], []
    after = 1 + max(map(graph.nodes.index, _region(call).ends))
    for node in (node for node in graph.nodes[after:] if not node.is_leaf):
        if node.op != "setitem" or node.attrs["index"] != (...,) or node.within or len(node.reads) < 2:
            break
        target, value = node.reads
        is_read_elsewhere = value in graph.outputs or sum(value in one.reads for one in graph.ops) > 1
        if value not in ends or target not in pieces.passed or is_read_elsewhere:
            break
        if graph.type_of(value) != graph.type_of(target):
            break
        found.append((node, ends.index(value), pieces.parameters[pieces.passed.index(target)]))
    return [] if call.node.within else found


def _dirty_parameter(call: Call, pieces: Pieces) -> str | None:
    """PyTorch lets a Function write to a view only if that is its first argument, and it has one result."""
    for write, _, parameter in _written_back(call, pieces)[:1]:
        if len(pieces.results) == 1 and parameter == pieces.parameters[0]:
            call.surroundings.absorbed.add(write)
            return parameter
    return None


def _custom_gradient(call: Call) -> list[Step]:
    region, graph = _region(call), call.graph
    pieces, name = pieces_of(graph, region), region.function_name(graph.by_name)
    forward, results = list(call.surroundings.statements(pieces.forward)), list(pieces.results)
    if dirty := _dirty_parameter(call, pieces):
        value = f"{results[0]}.clone()" if _comes_from_outside(call, results[0]) else results[0]
        forward += [Statement(f"{dirty}.copy_({value})"), Statement(f"ctx.mark_dirty({dirty})")]
        results = [dirty]
    for at, end in enumerate(region.ends):
        # Autograd gives one tensor one history, even if it is returned twice.
        if _root(call, results[at]) in [_root(call, earlier) for earlier in pieces.results[:at]]:
            forward.append(Statement(f"{results[at]}.clone()", end.name))
            results[at] = end.name
    has_share = {share.result for share in pieces.shares}
    if plain := [result for at, result in enumerate(results) if at not in has_share and not dirty]:
        forward.append(Statement(f"ctx.mark_non_differentiable({', '.join(plain)})"))
    saving, loading = _saving(call, pieces.saved)
    incoming = pieces.incoming(region.ends)
    methods = (
        _method("forward", pieces.parameters, [*forward, *saving, Return(", ".join(results))]),
        _method("backward", incoming, [*loading, *backward_steps(call, pieces, incoming)]),
    )
    call.surroundings.definitions.append(Block(f"class {name}(torch.autograd.Function):", methods))
    applied = f"{name}.apply({', '.join(pieces.passed)})"
    if dirty:
        return [Statement(applied)]
    return [Statement(applied, ", ".join(end.name for end in region.ends)), *_copies(call, region.ends)]


def _method(name: str, parameters: Sequence[str], body: Sequence[Step]) -> Block:
    return Block(f"def {name}({', '.join(['ctx', *parameters])}):", tuple(body), decorator="@staticmethod")


def _saving(call: Call, names: Sequence[str]) -> tuple[list[Step], list[Step]]:
    """Gives the statements that keep these values in the forward pass, and those that fetch them in the backward."""
    stashes = call.stashes
    stashed = [name for name in names if stashes or call.graph.type_of(name).is_python]
    saving: list[Step] = [Statement(name, f"ctx.kept_{name}") for name in stashed]
    loading: list[Step] = [Statement(f"ctx.kept_{name}", name) for name in stashed]
    if saved := [name for name in names if name not in stashed]:
        saving.append(Statement(f"ctx.save_for_backward({', '.join(saved)})"))
        loading.append(Statement("ctx.saved_tensors", as_tuple(saved)))
    return saving, loading


def _custom_op(call: Call) -> list[Step]:
    """The op has no derivative, so it gets detached arguments, and cannot write to one that has a history."""
    region, graph = _region(call), call.graph
    pieces, name = pieces_of(graph, region), region.function_name(graph.by_name)
    tracked = [value for value in pieces.passed if carries_gradient(graph, value, call.memory)]
    writes = _written_back(call, pieces)
    if any(write.reads[0] in tracked for write, _, _ in writes):
        writes = []
    call.surroundings.absorbed.update(write for write, _, _ in writes)
    written = [at for _, at, _ in writes]
    returned = [end.name for at, end in enumerate(region.ends) if at not in written]
    body = list(call.surroundings.statements(pieces.forward))
    for at, (end, result) in enumerate(zip(region.ends, pieces.results, strict=True)):
        # A custom op's results must share no memory, and must have the strides that its fake kernel gives.
        is_copied = at not in written or _comes_from_outside(call, result)
        body.append(
            Statement(f"{result}.clone(memory_format=torch.contiguous_format)" if is_copied else result, end.name)
        )
    body += [Statement(f"{parameter}.copy_({region.ends[at].name})") for _, at, parameter in writes]
    if returned:
        body.append(Return(", ".join(returned)))
    types = {0: "None", 1: "torch.Tensor"}.get(len(returned), f"tuple[{', '.join(['torch.Tensor'] * len(returned))}]")
    parameters = ", ".join(f"{parameter}: torch.Tensor" for parameter in pieces.parameters)
    mutated = list(dict.fromkeys(parameter for _, _, parameter in writes))
    call.surroundings.definitions += [
        Block(f"def {name}({parameters}) -> {types}:", tuple(body)),
        Statement(f"custom_op({name}, mutates_args={mutated})", name),
    ]
    arguments = [f"{value}.detach()" if value in tracked else value for value in pieces.passed]
    return [Statement(f"{name}({', '.join(arguments)})", ", ".join(returned))]


# Recomputing


def _checkpoint(call: Call) -> str:
    contexts = ""
    if call.saves != "nothing":
        name = f"{_region(call).function_name(call.graph.by_name)}_contexts"
        products, others = call.saves != "others", call.saves != "products"
        call.surroundings.definitions.append(Statement(f"saving({products=}, {others=})", name))
        contexts = f", context_fn={name}"
    template = f"torch.utils.checkpoint.checkpoint({{call}}, use_reentrant=False{contexts})"
    return over_body("", template, "{}.clone()").text(call)


def _memory_budget(call: Call) -> str:
    call.surroundings.around_call = f"with memory_budget({float(call.fraction)}):"
    return call.x


def _flip_signs(call: Call) -> str:
    call.surroundings.before_call = "torch.manual_seed(0)"
    return _FLIPPED[call.draw].format(call.x)


def changes_autograd(graph: Graph) -> bool:
    return any(node.op in NAMES and node.op != "checkpoint" for node in graph.ops)


AUTOGRAD = {
    "astype": Lowering("Tensor.to", _astype),
    "no_grad": Lowering("torch.no_grad", steps=_no_grad),
    "autocast": Lowering("torch.autocast", steps=_autocast),
    "hook": Lowering("Tensor.register_hook", steps=_hook),
    "custom_gradient": Lowering("torch.autograd.Function", steps=_custom_gradient),
    "backward": Lowering("torch.autograd.Function.backward"),
    "custom_op": Lowering("torch.library.custom_op", steps=_custom_op),
    "checkpoint": Lowering("torch.utils.checkpoint", _checkpoint),
    "memory_budget": Lowering("activation_memory_budget", _memory_budget),
    "flip_signs": Lowering("(a random op)", _flip_signs),
}
