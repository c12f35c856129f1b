"""What a framework is to misfuse: a table from ops to source text, some modes, and how to install it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fuzzer.graph.graph import Graph
from fuzzer.graph.memory import Memory
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.rewrite.decompose import can_decompose
from fuzzer.graph.types import Scalar
from fuzzer.targets.allowances import DECOMPOSED_ELU, EVERYWHERE, USUAL, Allowance
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.idiom import Idiom

# Where a framework's table has no line for one of these, it is its operand.
IDENTITIES = ("argument", "graph_break")


@dataclass(frozen=True)
class Package:
    module: str
    requirement: str


@dataclass(frozen=True)
class Mode:
    name: str
    about: str
    build: str  # the body of `def build()`, which returns `model` as this mode runs it
    environment: Mapping[str, str] = field(default_factory=dict)  # read at import, so it gets a process of its own
    warmup: str = ""  # run once in the process that runners are forked from, so that fresh ones start fast
    devices: tuple[str, ...] = ("cpu", "cuda")
    needs_compiler: bool = False
    cpu_feature: str | None = None  # without it, this mode would only repeat another
    pack: int = 32  # the most graphs in one program
    weight: float = 1  # its share of a campaign's time
    first_block_seconds: float = 5  # a guess for the schedule, which puts a costly mode off until it can afford one
    timeout: float = 60  # seconds for a program of a few ops
    override: Callable[[Call], str | None] | None = None  # another expression for a node; the canary's faults
    threads: int = 1
    dynamic: bool = False  # whether one compile is meant to serve other sizes
    # A mode that promises equal bits from equal runs has a regular expression here, for its documented refusals.
    deterministic: str | None = None
    # Another API of the framework, with its own table. The first mode that uses it is the baseline of the others.
    api: "Framework | None" = None
    removed: str = ""  # the error that it gives in a release which no longer has it
    refuses: Callable[[Graph], str | None] = lambda _: None  # the reason, if its docs rule this graph out
    with_options: Callable[[dict[str, Any]], str] | None = None  # its build with compiler options of the user's
    listing: str = ""  # the body of `def listing(compiled, *arguments)`, which returns the generated code
    probe: str = ""  # source text that notes what the compiler does to a graph; see child/probe.py
    needs_own_process: bool = False  # its build changes the process, so it shares no runner with another mode
    switches: tuple["Switch", ...] = ()  # what blame tries to turn off, the narrowest first
    # Source text that makes a runner compile more cheaply, with the same passes and code generator. It is for
    # screening: whatever fails there runs again without it.
    short_cuts: str = ""
    defers: bool = False  # its short cuts compile many programs' kernels together, so they need no pack
    is_cheap: bool = False  # it costs less than the reference and the baseline, so such modes share their graphs
    screens_for: str = ""  # if it runs only a part of another mode: that mode, in which its failures are confirmed
    is_extra: bool = False  # it runs only if it is named, or in a timed campaign on all modes
    is_for_native_calls: bool = False  # a campaign gives it no portable graph
    holds_weights: bool = False  # inputs after the first are constants to it, so other values cost another compile
    refusals: str = ""  # a regular expression for the errors that are its documented limits
    is_own_reference: bool = False  # for a baseline: it changes what ops mean, so its graphs are judged as native ones
    adapt: Callable[[Graph, str], str] = lambda _graph, build: build  # for a graph that needs another build
    base: str = ""  # for a mode of the user's own: the one that it is made from, and whose allowances it has
    packages: tuple[Package, ...] = ()  # installed apart for it, if the interpreter lacks them. It runs only if named.
    interprets: str = ""  # if it runs another mode's GPU kernels on a CPU: that mode, which confirms it on a GPU
    # Source text for blame, which defines `watch_parts()` and `leave_out(kind, name)`; see torch/runtime/parts.py.
    parts: str = ""

    def runs_on(self, device: str) -> str:
        """Where its programs run, for a target on that device."""
        return "cpu" if self.interprets else device


@dataclass(frozen=True)
class Switch:
    """One pass or option of a mode. If a failure vanishes without it, it gets the blame."""

    id: str  # bucket ids are made from this, so it never changes once it is released
    label: str  # completes "It vanishes without ...", and may be reworded freely
    mode: Mode  # the mode with this turned off
    # Some frameworks ignore a name that they do not know. These statements then raise, in the body of `build`.
    check: str = ""
    part_kinds: tuple[str, ...] = ()  # if it gets the blame: the kinds of the mode's `parts` that can narrow that down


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


@dataclass(frozen=True)
class NativeSupport:
    """How a framework runs native calls. docs/development.md lists the files that `package` must have."""

    dialect: NativeDialect
    package: str
    text: Callable[[Call], str]  # an expression, or for one of Python's own writes a statement
    control: str  # a graph for the self-test of the reference: a few calls that round, on one float32 input
    refusals: str = r"(?!)"  # a regular expression for the documented limits of its optimised modes


@dataclass(frozen=True)
class CudaSupport:
    """What a framework needs on a GPU, and how it shows that it ran there."""

    needs: str = ""  # what the machine must have, for messages
    # Libraries from NVIDIA's wheels that it does not find by itself, each after those that it depends on.
    libraries: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    setup: str = ""  # source text that follows the imports in every program for a GPU
    is_on_gpu: str = ""  # an expression, for a result that is named `tensor`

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
    cuda: CudaSupport = field(default_factory=CudaSupport)
    table: Mapping[str, Lowering]
    constant: Callable[[Call], str]
    # A constant that is too large to spell out, from an expression for its tensor. Without this, all are spelled out.
    captured: Callable[[str], str] | None = None
    scalar: Callable[[str, str], str]  # a rank-0 tensor, from a scalar's text and a dtype
    modes: tuple[Mode, ...]  # the baseline is first
    # The owners of written memory whose writes the framework cannot express, and gets as functional updates.
    immutable: Callable[[Graph, Memory], set[str]] = lambda _graph, memory: memory.written
    # What a call's result goes through, so that it shares memory only where the graph says so.
    wrap_result: Callable[[Call, str], str] = lambda _call, text: text
    environment: Mapping[str, str] = field(default_factory=dict)
    not_implemented: str = r"NotImplementedError"  # a regular expression for the baseline's plain refusals
    late_error: str = r"(?!)"  # and one for a kernel's failure, if that is raised only when its result is read
    lacks: Mapping[str, str] = field(default_factory=dict)  # the reason for each op or dtype that it does not have
    allowances: tuple[Allowance, ...] = USUAL
    planted: bool = False
    autodiff: Autodiff | None = None  # without it gradients are decomposed, unless it lacks "grad"
    has_strides: bool = False  # whether an argument can be a view
    outside_table: Mapping[str, Lowering] | None = (
        None  # for those views, if `model` works on symbols and not on arrays
    )
    check_support: Callable[[Call], None] = lambda _: None  # raises Unsupported for limits that hold for every op
    # Whether this Python scalar takes this tensor's dtype. If not, it is written as a rank-0 tensor.
    takes_number: Callable[[Scalar, str], bool] = lambda _value, _dtype: True
    context: tuple[str, ...] = ()  # parameters of `model` before the graph's own, which `build` supplies
    before_import: str = ""  # source text for runners alone, such as to put a cache in $MISFUSE_SCRATCH
    limit_gpu: str = ""  # source text for a runner that shares a GPU, and may use SHARE of its MEBIBYTES
    commit: str = "None"  # an expression
    issue_form: IssueForm = field(default_factory=IssueForm)
    idiom: Idiom | None = None  # without it, a finding has no snippet
    newest_python: tuple[int, int] | None = None
    restarts_after_error: bool = False  # an error leaves the process unsound
    has_slow_baseline: bool = False  # so screening runs it only for a graph that fails
    covered_modules: str = ""  # a regular expression for the Python modules that make up its compiler
    native: NativeSupport | None = None
    gibibytes: float = 1.5  # what one worker's runners take, with room for a C++ compiler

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
