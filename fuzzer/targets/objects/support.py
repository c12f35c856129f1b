"""What a framework must say, so that it can run programs with objects."""

from dataclasses import dataclass

from fuzzer.graph.objects.record import Kind


@dataclass(frozen=True)
class ObjectSupport:
    roll: str  # its function of a tensor, a shift and an axis. A number that steers an argument becomes that shift.
    own_kinds: tuple[Kind, ...] = ()
    model_class: tuple[str, str] = ("object", "__call__")  # the base class of a model, and the method that is compiled
    graph_break: str = ""  # a statement, if it has one
    # If its compiler may give up and run a function as it is: an expression that is true only in compiled code.
    is_traced: str = ""
    forget: str = ""  # a statement that drops what it has compiled, if compiling the same function again does not
