"""Pairs a model with its reference: their inputs, outputs and weights, and the calls that both take."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.types import Array
from fuzzer.targets.models.interface import Interface, LaterCalls, later_calls_of
from fuzzer.targets.models.model import Model, ModelFile, ModelInputs, Plan, Reference
from fuzzer.targets.run.scratch import Scratch
from fuzzer.targets.run.session import Session, portable

_STATE = ("parameter", "buffer", "attribute")
_ONE_CALL = "only one call was compared, since the reference changes its own state or its inputs"


def matched(theirs: Sequence[str], ours: Sequence[str]) -> dict[str, str]:
    """Gives our name for each of theirs. Equal names go together. The rest go in order, if both have as many."""
    pairs = {name: name for name in theirs if name in ours}
    left = [[name for name in names if name not in pairs] for names in (theirs, ours)]
    if len(left[0]) == len(left[1]):
        pairs.update(zip(*left, strict=True))
    return pairs


def listed(names: Sequence[str], noun: str) -> str:
    """Such as "2 inputs (named 'x', 'mask')". An exporter's names may be bare numbers, so they are quoted."""
    quoted = [f"'{name}'" for name in names]
    shown = ", ".join([*quoted[:8], "..."] if len(names) > 8 else quoted)
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'}" + (f" (named {shown})" if names else "")


def _untried(later: LaterCalls) -> str:
    remarks = [
        f"the open axis {axis} was checked only at size {size}, since the reference refused the other sizes tried"
        for axis, size in later.sizes.items()
        if axis not in later.other_sizes
    ]
    if later.unvaried:
        remarks.append(f"no other values were tried for {listed(later.unvaried, 'input')}")
    return "; ".join(remarks)


class Pairing:
    """ "Ours" is the model that is held, and "theirs" its reference. Raises InputError if they cannot be compared."""

    def __init__(self, file: ModelFile, ours: Interface, reference: Model, theirs: Interface) -> None:
        self._file, self._ours, self._reference, self._theirs = file, ours, reference, theirs
        assert theirs.examples is not None
        self._examples = theirs.examples
        self._is_same_library = file.library == reference.file.library
        self._inputs = matched(theirs.inputs, ours.inputs)
        # An exporter leaves out an input that nothing reads, so the reference may have more.
        if len(self._inputs) < len(ours.inputs):
            raise InputError(
                f"{file} takes {listed(ours.inputs, 'input')}, but its reference {reference.file} has"
                f" {listed(theirs.inputs, 'example input')}"
            )
        if misfit := self._misfit():
            raise InputError(f"{file} cannot take the example inputs of its reference {reference.file}: {misfit}")
        for name, value in ours.options.items():
            if theirs.options.get(name, value) != value:
                raise InputError(
                    f"{file} is called with {name}={value}, but its reference {reference.file} with"
                    f" {name}={theirs.options[name]}; only tensors are passed from one to the other"
                )

    def _fed(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Gives the reference's inputs of one call by our names."""
        arrays = dict(zip(self._theirs.inputs, inputs, strict=True))
        return {ours: arrays[theirs] for theirs, ours in self._inputs.items()}

    def _misfit(self) -> str:
        for name, array in self._fed(self._examples).items():
            shape = self._ours.shapes.get(name, array.shape)
            sizes = zip(shape, array.shape, strict=False)
            if len(shape) != array.ndim or any(isinstance(wanted, int) and wanted != size for wanted, size in sizes):
                declared = ", ".join("?" if isinstance(size, str) else str(size) for size in shape)
                return f"its input {name} has the shape [{declared}], and the example has {list(array.shape)}"
        return ""

    def _open_axes(self) -> dict[str, list[str | None]]:
        """Names each axis of the reference's inputs that the export leaves open. Axes of one name change together."""
        examples = dict(zip(self._theirs.inputs, self._examples, strict=True))
        axes: dict[str, list[str | None]] = {name: [None] * array.ndim for name, array in examples.items()}
        sizes: dict[str, int] = {}
        by_place: dict[tuple[int, int], str] = {}  # by position and size
        for theirs, ours in self._inputs.items():
            for at, axis in enumerate(self._ours.shapes.get(ours, ())):
                if isinstance(axis, str):
                    size = examples[theirs].shape[at]
                    has_own_name = axis and sizes.setdefault(axis, size) == size
                    axes[theirs][at] = name = axis if has_own_name else f"{ours}.shape[{at}]"
                    by_place.setdefault((at, size), name)
        # An input that the export lacks must still fit the others.
        for theirs in examples.keys() - self._inputs.keys():
            axes[theirs] = [by_place.get(place) for place in enumerate(examples[theirs].shape)]
        return axes

    def held(self, load: Callable[[ModelFile], Model], its_session: Session) -> Model:
        """Loads the model on the reference's inputs. Those stay in a private folder for as long as it is in use."""
        later = None
        if self._ours.examples is None and self._theirs.is_stateless:  # an export cannot keep any state
            later = later_calls_of(its_session, self._reference, self._inputs, self._open_axes())
        calls = [self._examples, *(later.inputs if later else ())]
        scratch = Scratch("inputs-")
        try:
            files = [self._saved(inputs, scratch.path / f"call{at + 1}.npz") for at, inputs in enumerate(calls)]
            their_files = [scratch.path / f"reference{at + 1}.npz" for at in range(1, len(calls))]
            for path, inputs in zip(their_files, calls[1:], strict=True):
                np.savez(path, *(portable(array)[1] for array in inputs), allow_pickle=False)
            model = load(replace(self._file, inputs=ModelInputs(files[0])))
        except BaseException:
            scratch.remove()
            raise
        forward, training = self._reference.forward, self._reference.training
        if self._ours.examples is not None and self._is_same_library:
            # Each model makes its later inputs from its first, by the same rules.
            model = replace(model, forward=self._as_ours(forward), training=training and self._as_ours(training))
        else:
            forward, training = replace(forward, calls=len(calls), later_inputs=list(map(str, their_files))), None
            plan = replace(model.forward, calls=len(calls), later_inputs=list(map(str, files[1:])))
            model = replace(model, forward=plan, training=None)
        theirs = replace(self._reference, forward=forward, training=training)
        reference = Reference(theirs, its_session.target, self._counterparts(), self._other_weights(), self._mismatch())
        if later:
            reference = replace(reference, untried=_untried(later), changes=self._changes(later))
        elif self._ours.examples is None:
            reference = replace(reference, untried=_ONE_CALL)
        weakref.finalize(reference, scratch.remove)
        return replace(model, reference=reference, pieces=None)

    def _changes(self, later: LaterCalls) -> dict[int, str]:
        pairs = zip(self._theirs.inputs, self._examples, later.inputs[0], strict=True)
        varied = [name for name, first, second in pairs if first.tobytes() != second.tobytes()]
        sizes = [f"{axis}={size} in place of {later.sizes[axis]}" for axis, size in sorted(later.other_sizes.items())]
        changes = {}
        if varied:
            changes[1] = f"call 2 has other values in {', '.join(varied)}"
        if sizes:
            changes[2] = f"call 3 has {' and '.join(sizes)}"
        return changes

    def _saved(self, inputs: Sequence[Array], path: Path) -> Path:
        """An example that is equal to the reference's is left in place, so that it keeps its strides."""
        own = dict(zip(self._ours.inputs, self._ours.examples or (), strict=False))
        arrays = {
            f"arr_{self._ours.inputs.index(name)}": portable(array)[1]
            for name, array in self._fed(inputs).items()
            if not (name in own and own[name].shape == array.shape and own[name].tobytes() == array.tobytes())
        }
        np.savez(path, allow_pickle=False, **arrays)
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
        return f"it has {listed(ours, 'output')}, but the reference has {listed(theirs, 'output')}"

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
