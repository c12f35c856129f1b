"""What a framework is to misfuse: a table from ops to source text, some modes, and how to install it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.rewrite.decompose import can_decompose
from fuzzer.graph.types import Scalar
from fuzzer.targets.allowances import DECOMPOSED_ELU, EVERYWHERE, USUAL, Allowance
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.idiom import Idiom
from fuzzer.targets.mode import Mode
from fuzzer.targets.objects.support import ObjectSupport

# Where a framework's table has no line for one of these, it is its operand.
IDENTITIES = ("argument", "graph_break", "returned")


@dataclass(frozen=True)
class Autodiff:
    """How a framework takes gradients."""

    # inside: the backward pass is written in the compiled function. around: it follows the call.
    # transform: the compiled function differentiates an inner function, `forward`.
    style: Literal["inside", "around", "transform"]
    # An expression for the list of gradients, from the lists {ys}, {xs} and {dys}. In a transform, {ys} and {xs} are
    # positions among the results of `forward` and among its {arguments}.
    take: str
    start: Callable[[Sequence[str]], list[str]] = lambda _: []  # the statements that track these inputs
    block: str = ""  # for the style inside: the header of a `with` block that the forward pass must be in
    detached: str = "{}"
    # If its backward pass can follow writes in place: a copy of the input {} that a gradient passes through.
    writable: str = ""


@dataclass(frozen=True)
class NativeSupport:
    """How a framework runs native calls. docs/development.md lists the files that `package` must have."""

    dialect: NativeDialect
    package: str
    text: Callable[[Call], str]  # an expression, or for one of Python's own writes a statement
    control: str  # for the self-test of the reference: an expression with a few calls that round, on a float32 `x`
    refusals: str = r"(?!)"  # a regular expression for the documented limits of its optimised modes
    # A regular expression for those errors of its baseline that compiled code need not raise. By default, that is all.
    optional_errors: str = ""
    # By a mode's name, the plan of mutators/sweep/plan.py that it follows. These need two further harvesters.
    sweeps: Mapping[str, str] = field(default_factory=dict, hash=False)
    has_catalogue: bool = True  # without one, native calls come only from the graphs that a user gives


@dataclass(frozen=True)
class CudaSupport:
    """What a framework needs on a GPU, and how it shows that it ran there."""

    needs: str = ""  # what the machine must have, for messages
    # Libraries from NVIDIA's wheels that it does not find by itself, each after those that it depends on.
    libraries: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    setup: str = ""  # source text that follows the imports in every program for a GPU
    is_on_gpu: str = ""  # an expression, for a result that is named `tensor`
    limit: str = ""  # source text for a runner that shares a GPU, and may use SHARE of its MEBIBYTES
    # A statement that raises once a failed kernel has ended the process's CUDA context. Without it, any error is taken
    # to have done that.
    check_context: str = ""
    # An expression for a context manager in which an op raises as it would on the CPU, where its kernel would assert.
    guard: str = ""

    @property
    def loading(self) -> str:
        """Source text that goes before the framework's import."""
        if not self.libraries:
            return ""
        wheels = runtime_file(f"{__package__}.frameworks", "nvidia_wheels")
        return wheels.then(f"load_from_wheels{self.libraries}\n")


@dataclass(frozen=True)
class IssueForm:
    """Where a framework's bugs are filed, and what its template calls each part of a report."""

    url: str = ""
    description: str = "Description"
    reproducer: str = "To reproduce"
    log: str = "Error log"
    versions: str = "Versions"
    collect: str = ""  # a command whose output the template asks for
    rules: str = ""  # what its template asks of a report that comes from a fuzzer
    # By mode, what its maintainers call it, in Markdown. Any other mode goes by misfuse's name for it.
    mode_names: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Writing:
    """How a framework's programs are written, apart from its table."""

    # Spells a constant that is too large to list, from an expression for its tensor. Without this, all are listed.
    captured: Callable[[str], str] | None = None
    # Gives the owners of written memory whose writes the framework cannot express, and gets as functional updates.
    immutable: Callable[[Graph, Memory], set[str]] = lambda _graph, memory: memory.written
    # Wraps the text of a call's result, so that it shares memory only where the graph says so.
    wrap_result: Callable[[Call, str], str] = lambda _call, text: text
    # A statement by which the caller gives the state {0} the values of the tensor {1}: in place, if tensors can change.
    overwrite: str = "{0} = {1}"
    has_strides: bool = False  # whether an argument can be a view
    outside_table: Mapping[str, Lowering] | None = None  # for those views, if `model` works on symbols and not arrays
    check_support: Callable[[Call], None] = lambda _: None  # raises Unsupported for limits that hold for every op


@dataclass(frozen=True)
class Installation:
    """What misfuse must know about a framework's installed package."""

    newest_python: tuple[int, int] | None = None
    commit: str = "None"  # an expression for the commit that it was built from
    covered_modules: str = ""  # a regular expression for the Python modules that make up its compiler


@dataclass(frozen=True)
class Process:
    """How a framework behaves in a runner."""

    environment: Mapping[str, str] = field(default_factory=dict)
    before_import: str = ""  # source text for runners alone, such as to put a cache in $MISFUSE_SCRATCH
    before_shadows: str = ""  # source text that imports what each fresh process for shadows would import by itself
    late_error: str = r"(?!)"  # a regular expression for a kernel's failure that is raised only when its result is read
    restarts_after_error: bool = False  # an error leaves the process unsound
    has_slow_baseline: bool = False  # then screening runs the baseline only for a graph that fails
    gibibytes: float = 1.5  # what one worker's runners take, with room for a C++ compiler


@dataclass(frozen=True, kw_only=True)
class Framework:
    name: str
    about: str
    module: str  # its import name
    tested_version: str | None  # None if there is nothing to install
    requirements: Callable[[str, str], list[str]]  # from a version and a device
    # Source text. `imports` must be safe to fork after. `helpers` follows `DEVICE = ...`, and defines
    # `to_tensor(dtype, array)`, `to_numpy(tensor) -> (dtype, array)` and whatever the table's lines call. A program
    # gets only the functions that it uses.
    imports: str
    helpers: str
    has_cuda: str = "False"  # an expression
    table: Mapping[str, Lowering]
    lacks: Mapping[str, str] = field(default_factory=dict)  # the reason for each op or dtype that it does not have
    constant: Callable[[Call], str]
    scalar: Callable[[str, str], str]  # a rank-0 tensor, from a scalar's text and a dtype
    # Whether this Python scalar takes this tensor's dtype. If not, it is written as a rank-0 tensor.
    takes_number: Callable[[Scalar, str], bool] = lambda _value, _dtype: True
    context: tuple[str, ...] = ()  # parameters of `model` before the graph's own, which `build` supplies
    returns_tuple: bool = False  # whether `model` returns a tuple of its outputs, and not a list
    modes: tuple[Mode, ...]  # the baseline is first
    not_implemented: str = r"NotImplementedError"  # a regular expression for the baseline's plain refusals
    issue_form: IssueForm = IssueForm()
    # Plug-ins may set the fields above, which docs/reference/plugins.md describes. Those below are not public.
    writing: Writing = Writing()
    installation: Installation = Installation()
    process: Process = field(default_factory=Process)
    cuda: CudaSupport = field(default_factory=CudaSupport)
    autodiff: Autodiff | None = None  # without it gradients are decomposed, unless it lacks "grad"
    native: NativeSupport | None = None
    objects: ObjectSupport | None = None
    idiom: Idiom | None = None  # without it, a finding has no snippet
    allowances: tuple[Allowance, ...] = USUAL
    planted: bool = False

    @property
    def baseline(self) -> Mode:
        return self.modes[0]

    def mode_named(self, name: str) -> Mode | None:
        """None for one that it lacks, as a stored finding's may be."""
        return next((mode for mode in self.modes if mode.name == name), None)

    def baseline_of(self, mode: Mode) -> Mode:
        return next(one for one in self.modes if one.api is mode.api)

    def allowances_for(self, mode: Mode, device: str) -> tuple[Allowance, ...]:
        found = [*EVERYWHERE, *self.allowances]
        if (mode.api or self).decomposes("elu"):
            found.append(DECOMPOSED_ELU)
        return tuple(allowance for allowance in found if allowance.holds_for(mode.base or mode.name, device))

    def decomposes(self, op: str) -> bool:
        """Whether the op is written with others, since the table has no line for it."""
        return op not in self.table and op not in self.lacks and can_decompose(op)

    def lowers_all_results(self, op: str) -> bool:
        """Whether one call gives all of the op's results."""
        return op in self.table and self.table[op].emit_all_results is not None

    def why_lacking(self, op: str) -> str | None:
        has_it = op in self.table or op in (*IDENTITIES, "setitem") or can_decompose(op)
        return self.lacks.get(op, None if has_it else "its table has no line for this op")

    def name_of(self, op: str) -> str | None:
        """What the framework calls the op."""
        if self.why_lacking(op):
            return None
        if op in self.table:
            return self.table[op].name
        if op == "setitem":
            return self.name_of("slice_update")
        return "(the value itself)" if op in IDENTITIES else "(spelled out)"
