"""Pairs a model with its reference: their inputs, outputs and weights, and the calls that both take."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.types import Array
from fuzzer.targets.models.interface import Interface
from fuzzer.targets.models.model import Model, ModelFile, ModelInputs, Plan, Reference
from fuzzer.targets.run.scratch import Scratch
from fuzzer.targets.run.session import portable
from fuzzer.targets.target import Installed

_STATE = ("parameter", "buffer", "attribute")


def matched(theirs: Sequence[str], ours: Sequence[str]) -> dict[str, str]:
    """Gives our name for each of theirs. Equal names go together. The rest go in order, if both have as many."""
    pairs = {name: name for name in theirs if name in ours}
    left = [[name for name in names if name not in pairs] for names in (theirs, ours)]
    if len(left[0]) == len(left[1]):
        pairs.update(zip(*left, strict=True))
    return pairs


def listed(names: Sequence[str], noun: str) -> str:
    """Such as "2 inputs (x, mask)"."""
    shown = ", ".join([*names[:8], "..."] if len(names) > 8 else names)
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'}" + (f" ({shown})" if names else "")


class Pairing:
    """ "Ours" is the model that is held, and "theirs" its reference. Raises InputError if they cannot be compared."""

    def __init__(self, file: ModelFile, ours: Interface, reference: Model, theirs: Interface) -> None:
        self._file, self._ours, self._reference, self._theirs = file, ours, reference, theirs
        self._is_same_library = file.library == reference.file.library
        self._inputs = matched(theirs.inputs, ours.inputs)
        # An exporter leaves out an input that nothing reads, so the reference may have more.
        if len(self._inputs) < len(ours.inputs):
            raise InputError(
                f"{file} takes {listed(ours.inputs, 'input')}, but its reference {reference.file} has"
                f" {listed(theirs.inputs, 'example input')}"
            )
        if misfit := self._misfit(0):
            raise InputError(f"{file} cannot take the example inputs of its reference {reference.file}: {misfit}")
        for name, value in ours.options.items():
            if theirs.options.get(name, value) != value:
                raise InputError(
                    f"{file} is called with {name}={value}, but its reference {reference.file} with"
                    f" {name}={theirs.options[name]}; only tensors are passed from one to the other"
                )

    def _fed(self, call: int) -> dict[str, Array]:
        """The reference's inputs in that call, by our names."""
        arrays = dict(zip(self._theirs.inputs, self._theirs.calls[call], strict=True))
        return {ours: arrays[theirs] for theirs, ours in self._inputs.items()}

    def _misfit(self, call: int) -> str:
        for name, array in self._fed(call).items():
            shape = self._ours.shapes.get(name, array.shape)
            sizes = zip(shape, array.shape, strict=False)
            if len(shape) != array.ndim or any(wanted not in (None, size) for wanted, size in sizes):
                declared = ", ".join("?" if size is None else str(size) for size in shape)
                return f"its input {name} has the shape [{declared}], and the example has {list(array.shape)}"
        return ""

    def held(self, load: Callable[[ModelFile], Model], target: Installed) -> Model:
        """Loads the model on the reference's inputs. Those stay in a private folder for as long as it is in use."""
        scratch = Scratch("inputs-")
        try:
            files = [self._saved(call, scratch.path) for call in range(self._calls_to_feed())]
            model = load(replace(self._file, inputs=ModelInputs(files[0])))
        except BaseException:
            scratch.remove()
            raise
        forward, training = self._reference.forward, self._reference.training
        if self._ours.calls and self._is_same_library:
            # Each model makes its later inputs from its first, by the same rules.
            model = replace(model, forward=self._as_ours(forward), training=training and self._as_ours(training))
        else:
            forward, training = replace(forward, calls=len(files)), None
            plan = replace(model.forward, calls=len(files), later_inputs=list(map(str, files[1:])))
            model = replace(model, forward=plan, training=None)
        theirs = replace(self._reference, forward=forward, training=training)
        reference = Reference(theirs, target, self._counterparts(), self._other_weights(), self._mismatch())
        weakref.finalize(reference, scratch.remove)
        return replace(model, reference=reference, pieces=None)

    def _calls_to_feed(self) -> int:
        """An export also gets the reference's later calls, as far as its shapes allow. It cannot keep any state."""
        count = 1
        if not self._ours.calls and self._theirs.is_stateless:
            while count < len(self._theirs.calls) and not self._misfit(count):
                count += 1
        return count

    def _saved(self, call: int, folder: Path) -> Path:
        """An example that is equal to the reference's is left in place, so that it keeps its strides."""
        own = dict(zip(self._ours.inputs, self._ours.calls[0], strict=True)) if self._ours.calls else {}
        arrays = {
            f"arr_{self._ours.inputs.index(name)}": portable(array)[1]
            for name, array in self._fed(call).items()
            if not (name in own and own[name].shape == array.shape and own[name].tobytes() == array.tobytes())
        }
        np.savez(path := folder / f"call{call + 1}.npz", allow_pickle=False, **arrays)
        return path

    def _as_ours(self, plan: Plan) -> Plan:
        outputs = matched(self._theirs.outputs, self._ours.outputs)
        return replace(
            plan,
            varied=[self._inputs[name] for name in plan.varied if name in self._inputs],
            sources=[self._inputs[name] for name in plan.sources if name in self._inputs],
            reference_names={ours: theirs for theirs, ours in outputs.items()},
        )

    def _state(self, kind: str) -> Mapping[str, str]:
        theirs, ours = self._theirs.state.get(kind, ()), self._ours.state.get(kind, ())
        if kind == "attribute":  # these are a module's own affair, and come in no particular order
            return {name: name for name in theirs if name in ours}
        return matched(theirs, ours)

    def _counterparts(self) -> dict[tuple[str, str], str]:
        names = {"output": matched(self._theirs.outputs, self._ours.outputs)}
        if self._is_same_library:
            names["output"] |= matched(self._theirs.other_outputs, self._ours.other_outputs)
            names |= {"argument": self._inputs, **{kind: dict(self._state(kind)) for kind in _STATE}}
            differentiated = {**names["attribute"], **names["parameter"], **self._inputs}
            names["gradient"] = {f"{theirs}.grad": f"{ours}.grad" for theirs, ours in differentiated.items()}
        return {(kind, theirs): ours for kind, pairs in names.items() for theirs, ours in pairs.items()}

    def _mismatch(self) -> str:
        """If no name is shared and the numbers differ, nothing tells which output is which."""
        ours, theirs = self._ours.outputs, self._theirs.outputs
        if matched(theirs, ours) or not (ours or theirs):
            return ""
        return f"it gives {listed(ours, 'tensor')}, but the reference gives {listed(theirs, 'tensor')}"

    def _other_weights(self) -> str:
        pairs = {name: name for name in self._theirs.weights}
        if self._is_same_library:
            pairs |= {**self._state("parameter"), **self._state("buffer")}
        digests = {
            ours: (self._ours.weights[ours], self._theirs.weights[theirs])
            for theirs, ours in pairs.items()
            if ours in self._ours.weights and theirs in self._theirs.weights
        }
        differing = [name for name, (ours, theirs) in digests.items() if ours != theirs]
        if not differing:
            return ""
        return f"the two models start from other values in {listed(differing, 'weight')}"
