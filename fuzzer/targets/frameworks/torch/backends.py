"""The ways to compile a function in PyTorch, each as a script spells it and as a snippet does."""

from fuzzer.graph.calls import changes_shapes
from fuzzer.graph.graph import Graph
from fuzzer.targets.mode import Code, Compilation, Options

_MODULE = "class Model(torch.nn.Module):\n    def forward(self, *xs):\n        return model(*xs)"
_RESET, _OWN_CACHES = "torch.compiler.reset()", "use_own_caches()"


def has_break(graph: Graph) -> bool:
    return any(node.op == "graph_break" for node in graph.ops)


def _call(function: str, *arguments: str, **keywords: object) -> str:
    """Spells a call, without the keywords whose value is None."""
    given = [f"{name}={value}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*arguments, *given])})"


def torch_compile(*, dynamic: bool | None = False, backend: str | None = None, wrapper: str = "") -> Compilation:
    """`backend` is an expression, and the default is Inductor."""

    def spell(options: Options, graph: Graph) -> Code:
        # Without the reset Dynamo reaches its recompile limit, and without fullgraph a break: either would run eagerly.
        keywords = {"fullgraph": not has_break(graph), "dynamic": dynamic, "backend": backend}
        if dynamic is None:  # it is the plain `torch.compile(f)`, which may break the graph wherever it likes
            del keywords["fullgraph"]
        function = _call("torch.compile", "model", **keywords, options=options or None)
        if dynamic is None and not (graph.is_portable or graph.objects):  # a program with objects tells by itself
            function = f"refusing_to_fall_back({function})"
        return Code(function, f"{_RESET}\n{_OWN_CACHES}")

    def spell_plainly(options: Options, graph: Graph) -> Code:
        keywords: dict[str, object] = {}
        # Only with fullgraph does Dynamo trace what depends on data, and a native call may.
        if dynamic is not None and not graph.is_portable:
            keywords["fullgraph"] = not has_break(graph)
        if dynamic or changes_shapes(graph):  # by default, a size becomes symbolic only once it has changed
            keywords["dynamic"] = dynamic
        if options == {"triton.cudagraphs": True}:
            return Code(_call("torch.compile", "model", **keywords, mode='"reduce-overhead"'))
        return Code(_call("torch.compile", "model", **keywords, backend=backend, options=options or None))

    return Compilation(
        spell,
        wrapper=wrapper,
        plain_backend=spell_plainly,
        takes_options=backend is None,
        restart=_RESET,
        takes_objects=not wrapper,
    )


def _frozen(options: Options, graph: Graph) -> Code:
    return Code(_call("frozen", fullgraph=not has_break(graph), options=options), _OWN_CACHES)


def _packaged(options: Options, _graph: Graph) -> Code:
    return Code(f"recorded_per_shape(lambda arguments: packaged(arguments, {options}))", _OWN_CACHES)


def _packaged_plainly(options: Options, _graph: Graph) -> Code:
    package = _call("aoti_compile_and_package", "torch.export.export(Model(), xs)", inductor_configs=options or None)
    imports = "from torch._inductor import aoti_compile_and_package, aoti_load_package"
    return Code(f"lambda *xs: aoti_load_package({package})(*xs)", f"{_MODULE}\n{imports}")


FROZEN = Compilation(_frozen, takes_options=True, restart=_RESET)
PACKAGED = Compilation(_packaged, plain_backend=_packaged_plainly, takes_options=True)
EXPORTED = Compilation(
    Code("recorded_per_shape(export_model)"),
    plain_backend=Code("lambda *xs: torch.export.export(Model(), xs).run_decompositions().module()(*xs)", _MODULE),
)
TRACED = Compilation(
    Code("recorded_per_shape(trace_model)"),
    plain_backend=Code("lambda *xs: torch.jit.trace(model, xs, check_trace=False)(*xs)"),
)
