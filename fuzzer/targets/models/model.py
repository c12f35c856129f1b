"""How a user names a model, and what importing it gives."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.targets.models.libraries import has_suffix_of_model, library_of
from fuzzer.targets.target import Installed


@dataclass(frozen=True)
class ModelInputs:
    """What the user says of a model's inputs."""

    path: Path | None = None  # an .npz file
    sizes: Mapping[str, int] = field(default_factory=dict)  # for those that the model leaves open, by name


@dataclass(frozen=True)
class ModelFile:
    path: Path
    function: str = ""  # in a .py file, the one that returns the model and its inputs, or the scenario
    inputs: ModelInputs = ModelInputs()
    library: str = "torch"

    def __str__(self) -> str:
        return f"{self.path}:{self.function}" if self.function else str(self.path)


def is_model(name: str | Path) -> bool:
    return has_suffix_of_model(_split(name)[0])


def model_file(name: str | Path, inputs: ModelInputs, targeted: Collection[str] = ()) -> ModelFile:
    """`targeted` has the libraries of the user's targets."""
    path, function = _split(name)
    if path.suffix.lower() == ".py" and not function:
        raise InputError(
            f"{name}: write {path}:NAME, where NAME() returns (model, example_inputs) or NAME(compile) is a scenario"
        )
    library = library_of(path, targeted)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    return ModelFile(path, function, inputs, library)


def _split(name: str | Path) -> tuple[Path, str]:
    match = re.fullmatch(r"(.+\.py):(\w*)", str(name), re.IGNORECASE)
    return (Path(match[1]), match[2]) if match else (Path(name), "")


@dataclass(frozen=True)
class Origin:
    """Where in the user's model an op comes from."""

    module: str = ""  # or the name of an ONNX node
    line: str = ""  # as FILE:NUMBER

    def __str__(self) -> str:
        return " at ".join(filter(None, [self.module, self.line]))


@dataclass(frozen=True)
class Imported:
    """A model as a graph of native calls. That serves to locate and minimize a failure, and to fuzz from."""

    graph: Graph  # its first inputs and outputs are the model's own
    outputs: int  # how many of its outputs are the model's
    origins: Mapping[str, Origin]  # by op
    trainable: Sequence[str]  # the leaves that training takes gradients for


@dataclass(frozen=True)
class Plan:
    """The calls that a check makes of a model. They are those that its framework's baseline takes."""

    calls: int  # the second has other values, and the third a larger batch
    grad: bool = False  # whether gradients are enabled
    backward: bool = False  # whether a backward pass follows each call
    varied: Sequence[str] = ()  # the inputs that get other values in the second call
    sources: Sequence[str] = ()  # the inputs that gradients are taken for
    problem: str = ""  # why there is no call to check
    draws: bool = False  # whether the calls draw random numbers
    pins_draws: bool = False  # whether each draw is to depend only on its shape, so that their order cannot matter
    is_scenario: bool = False  # whether the user's code makes the calls itself
    raising: Sequence[int] = ()  # of a scenario: the calls in which the baseline raises
    finishes: bool = True  # of a scenario: whether it reaches its end in the baseline
    later_inputs: Sequence[str] = ()  # for an export and its reference, an .npz file for each call after the first
    reference_names: Mapping[str, str] = field(default_factory=dict)  # what another model calls each of its outputs
    in_pieces: bool = False  # whether each piece of a quantized model gets the inputs that the baseline gave it


@dataclass(frozen=True)
class Reference:
    """Another model, whose eager results a model is held to."""

    model: "Model"  # its plans have the calls that both models take
    target: Installed
    counterparts: Mapping[tuple[str, str], str]  # by the kind and name of each of its tensors, the held model's name
    other_weights: str = ""  # a remark for a failure, if the two models do not start from the same weights
    mismatch: str = ""  # why none of its outputs can be compared with the held model's, if that is so
    untried: str = ""  # a remark for a pass, if some input or open axis of an export was the same in all calls
    changes: Mapping[int, str] = field(default_factory=dict)  # by call, a remark for a failure on how its inputs differ


@dataclass(frozen=True)
class Model:
    file: ModelFile
    forward: Plan
    training: Plan | None  # None if no output has a gradient
    remarks: Sequence[str]  # what the user should know, such as which ops its graph leaves out
    imported: Imported | None = None
    why_no_graph: str = ""  # if it could not be imported. It is empty too while nothing has asked for the graph.
    reference: Reference | None = None  # None if the model is held to its own baseline
    pieces: Plan | None = None  # for a quantized model, the plan that checks it piece by piece

    def as_graph(self) -> Imported:
        """Raises InputError if it could not be imported."""
        if self.imported is None:
            raise InputError(f"{self.file}: {self.why_no_graph}")
        return self.imported
