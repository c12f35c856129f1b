"""A mode is one way to run a program: a back end, its options and a wrapper, with what a campaign must know of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.lowering import Call

if TYPE_CHECKING:
    from fuzzer.targets.framework import Framework

Options = Mapping[str, Any]


class Code(NamedTuple):
    """Source text that compiles `model`."""

    function: str  # an expression for the compiled function; empty if the statements return it themselves
    statements: str = ""  # these run first


# A back end spells the code that compiles a graph with some options. If the code is always the same, it is that code.
Backend = Callable[[Options, Graph], Code] | Code


@dataclass(frozen=True)
class Compilation:
    """How a mode compiles `model`. Scripts and snippets are both spelled from this."""

    backend: Backend
    options: Options = field(default_factory=dict)
    wrapper: str = ""  # a function that the compiled function is passed through
    setup: str = ""  # statements that change the process before anything is compiled
    plain_backend: Backend | None = None  # for snippets: the back end without the settings that only a fuzzer needs
    takes_options: bool = False  # whether users may give it options in modes of their own
    restart: str = ""  # statements that make the compiler forget what it holds in memory, for a caller's `restart()`
    has_lasting_options: bool = False  # whether its options stay with the process
    takes_objects: bool = False  # whether `model` may use Python objects, and not only tensors

    def code(self, graph: Graph) -> Code:
        code = self.backend if isinstance(self.backend, Code) else self.backend(self.options, graph)
        function = f"{self.wrapper}({code.function})" if self.wrapper else code.function
        return Code(function, "\n".join(part for part in (self.setup, code.statements) if part))

    @property
    def process_state(self) -> str:
        """Names what it does to its process. Modes share a runner only if this is the same for both."""
        return repr(self) if self.setup or self.has_lasting_options else ""


UNCOMPILED = Compilation(Code("model"), takes_objects=True)


class Package(NamedTuple):
    module: str
    requirement: str


@dataclass(frozen=True)
class Needs:
    """What a mode needs on the machine."""

    cpp_compiler: bool = False
    cpu_feature: str | None = None  # without this feature, the mode would only repeat another
    packages: tuple[Package, ...] = ()  # installed apart if the interpreter lacks them; such a mode runs only if named


@dataclass(frozen=True)
class Execution:
    """How a mode's runners work."""

    warmup: str = ""  # source text that runs once in the fork server, so that fresh runners start fast
    timeout: float = 60  # seconds for a program of a few ops
    threads: int = 1
    interprets: str = ""  # if it runs another mode's GPU kernels on a CPU: that mode, which confirms failures on a GPU


@dataclass(frozen=True)
class Scheduling:
    """How a campaign spends its time on a mode."""

    weight: float = 1  # its share of the time
    pack: int = 32  # the most graphs in one program
    first_job_seconds: float = 5  # a guess, by which a costly mode is put off until the campaign can afford it
    is_cheap: bool = False  # it costs less than the reference and the baseline, so such modes share their graphs
    is_extra: bool = False  # it runs only if it is named, or in a timed campaign on all modes
    is_replayed: bool = False  # although it is extra, `replay` runs every graph file in it
    is_for_native_calls: bool = False  # a campaign gives it no portable graph
    is_for_objects: bool = False  # a campaign gives it only graphs of objects, and those are tried in it first
    native_factor: float = 1  # a campaign's share of native samples is multiplied by this, unless that share is all
    # By name, the weights that families of graphs have in this mode, in place of their own. See mutators/generate.
    family_weights: Mapping[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Screening:
    """How a mode compiles more cheaply in a campaign. Whatever fails that way is run again in the stock way."""

    short_cuts: str = ""  # source text that makes a runner cheaper, with the same passes and code generator
    defers: bool = False  # the short cuts compile many programs' kernels together, so they need no pack
    screens_for: str = ""  # if it runs only a part of another mode: that mode, in which its failures are confirmed


@dataclass(frozen=True)
class Contract:
    """What a mode's documentation promises, and what it rules out."""

    refuses: Callable[[Graph], str | None] | None = None  # gives the reason, if the mode does not take this graph
    refusals: str = ""  # a regular expression for the errors that are its documented limits
    removed: str = ""  # the error that it gives in a release which no longer has it
    is_deterministic: bool = False  # equal runs give equal bits
    is_dynamic: bool = False  # one compile is meant to serve other sizes
    holds_weights: bool = False  # inputs after the first are constants to it, so other values cost another compile
    is_own_reference: bool = False  # for a baseline: it changes what ops mean, so its graphs are judged as native ones


@dataclass(frozen=True)
class Instruments:
    """The code that watches a mode's compiler."""

    probe: str = ""  # source text that notes what the compiler does to a graph; see child/probe.py
    parts: str = ""  # for blame and cures: a `runtime_module` with `watched` and `cured`, as torch/runtime/parts.py
    # The compiler's stages in order. Each has a name, and the back end that stops after it; the last needs none.
    stages: tuple[tuple[str, str], ...] = ()
    # The compiler's files that the mode is there to test. `misfuse coverage` shows how much of each has run.
    exists_for: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mode:
    """Plug-ins may set the first six fields, which docs/reference/plugins.md describes."""

    name: str
    about: str
    build: Compilation | str  # as text, it is the body of `def build()`, which returns the compiled function
    environment: Mapping[str, str] = field(default_factory=dict)  # read at import, so it gets its own fork server
    devices: tuple[str, ...] = ("cpu", "cuda")
    listing: str = ""  # the body of `def listing(compiled, *arguments)`, which returns the generated code
    # Another API of the framework, with its own table. The first mode that uses it is the baseline of the others.
    api: "Framework | None" = None
    base: str = ""  # for a mode of the user's own: the mode that it is made from, and whose allowances it has
    # The mode that this one differs from only in its settings. A campaign takes that mode's bugs to show here too.
    variant_of: str = ""
    override: Callable[[Call], str | None] | None = None  # gives another expression for a node, to plant a fault
    switches: tuple["Switch", ...] = ()  # what blame tries to turn off, the narrowest first
    needs: Needs = Needs()
    execution: Execution = Execution()
    scheduling: Scheduling = Scheduling()
    screening: Screening = Screening()
    contract: Contract = Contract()
    instruments: Instruments = Instruments()

    @property
    def compilation(self) -> Compilation:
        return Compilation(Code("", self.build.strip())) if isinstance(self.build, str) else self.build

    @property
    def is_variant(self) -> bool:
        return self.variant_of not in ("", self.name)

    def with_options(self, options: Options, *, are_lasting: bool = False) -> "Mode":
        changed = replace(self.compilation, options={**self.compilation.options, **options})
        return replace(self, build=replace(changed, has_lasting_options=True) if are_lasting else changed)

    def with_setup(self, statements: str) -> "Mode":
        """Gives the mode with more statements in its setup. It then shares no runner with other modes."""
        return replace(self, build=replace(self.compilation, setup=f"{self.compilation.setup}\n{statements}".strip()))

    def with_switches(self, switches: Iterable["Switch"]) -> "Mode":
        """Gives the mode with these switches, except those for something that it has off already."""
        return replace(self, switches=tuple(switch for switch in switches if switch.mode.build != self.build))

    def existing_for(self, *files: str) -> "Mode":
        """Gives the mode with these as the compiler's files that it is there to test."""
        return replace(self, instruments=replace(self.instruments, exists_for=files))

    def with_timeout(self, seconds: float) -> "Mode":
        return replace(self, execution=replace(self.execution, timeout=seconds))

    def why_refused(self, graph: Graph) -> str | None:
        return self.contract.refuses(graph) if self.contract.refuses else None

    def runs_on(self, device: str) -> str:
        """Gives the device that its programs run on, for a target on `device`."""
        return "cpu" if self.execution.interprets else device


@dataclass(frozen=True)
class Switch:
    """One pass or option of a mode. If a failure vanishes without it, it gets the blame."""

    id: str  # bucket ids are made from this, so it never changes once it is released
    label: str  # completes "The failure goes away without ...", and may be reworded freely
    mode: Mode  # the mode with this turned off
    check: str = ""  # statements that raise if the framework does not know the name, which some would ignore
    part_kinds: tuple[str, ...] = ()  # if it gets the blame: the kinds of the mode's `parts` that can narrow that down
    matters_for: Callable[[Graph], bool] | None = None  # if it can change only some graphs: whether this is one
