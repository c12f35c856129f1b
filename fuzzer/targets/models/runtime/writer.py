"""Runs an importer. It collects a model's leaves and calls as graph text, and answers with that."""

import collections
from typing import Any

import numpy as np

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.problems import NoGraph, Problem, check_size
from fuzzer.targets.models.runtime.source import SOURCE


class Writer:
    def __init__(self) -> None:
        self.arrays: list[tuple[str, Any]] = []
        self.leaves: list[str] = []
        self.calls: list[str] = []
        self.origins: list[tuple[str, str]] = []
        self.trainable: list[str] = []
        self.remarks: list[str] = []
        self.made = 0
        self.left_out: list[str] = []
        self.loose_ends: dict[str, None] = {}  # further outputs: new values of buffers, and what left-out ops read
        self.results: set[str] = set()

    def holds(self, dtype: str) -> bool:
        return dtype in SOURCE["dtypes"]

    def leaf(self, kind: str, stem: str, dtype: str, array: Any) -> str:
        name, number = f"{stem}{len(self.arrays)}", len(self.arrays)
        self.leaves.append(f'{name} = {kind}({tuple(array.shape)}, "{dtype}", stored="{number}")')
        self.arrays.append((dtype, np.asarray(array)))
        return name

    def number(self, value: float) -> str:
        """Adds an input that is passed as a Python number."""
        name = f"n{len(self.leaves)}"
        self.leaves.append(f"{name} = scalar({value!r})")
        return name

    def argument(self, label: str, dtype: str, array: Any) -> str:
        """One of the model's own inputs. They must come before all other leaves."""
        if not self.holds(dtype):
            raise NoGraph(f"its input {label} is {dtype}, and a graph holds only {', '.join(SOURCE['dtypes'])}")
        return self.leaf("input", "x", dtype, array)

    def call(self, text: str, types: list[Any], origin: tuple[str, str], *, is_sequence: bool) -> list[Any]:
        """`types` has a dtype and a shape for each result, or None. Gives their names."""
        names = [type_ and f"v{self.made + at}" for at, type_ in enumerate(types)]
        targets = ", ".join(name or "_" for name in names) + ("," if is_sequence else "")
        described = ", ".join(f"{type_[0]}{list(type_[1])}" if type_ else "None" for type_ in types)
        self.calls.append(f"{targets} = {text}  # -> {described}")
        self.origins.append(origin)
        self.made += len(names)
        self.results.update(filter(None, names))
        return names

    def leave_out(self, op: str, operands: list[str]) -> None:
        """The graph is checked around it: its operands become outputs, and its results inputs."""
        self.left_out.append(op)
        self.loose_ends.update(dict.fromkeys(name for name in operands if name in self.results))

    def answer(self, outputs: list[str]) -> dict[str, Any]:
        if not outputs:
            raise NoGraph("it returns no tensor that a graph can hold")
        if not self.calls and not self.left_out:
            raise NoGraph("it has no ops")
        if not self.calls:
            raise NoGraph(f"none of its ops can be imported: {', '.join(dict.fromkeys(self.left_out))}")
        check_size("its weights and inputs have", sum(array.size for _, array in self.arrays), "weights")
        if self.left_out:
            ops = ", ".join(f"{op} ({count})" for op, count in collections.Counter(self.left_out).items())
            self.remarks.append(f"Its graph cannot hold these ops, so their results are given as inputs: {ops}.")
        all_outputs = [*outputs, *(name for name in self.loose_ends if name not in outputs)]
        text = "\n".join([*self.leaves, *self.calls, f"output({', '.join(all_outputs)})"])
        return {"text": text, "outputs": len(outputs), "origins": self.origins, "trainable": self.trainable}


def run(survey: Any, importer: Any) -> list[Any]:
    """Takes the framework's modules of those names. Either may be None, and is then left out."""
    writer = Writer()
    answer: dict[str, Any] = {"remarks": writer.remarks}
    try:
        if survey:
            answer["plans"] = survey.surveyed(writer.remarks)
        if importer and not answer.get("plans", {}).get("forward", {}).get("is_scenario"):
            answer["graph"] = writer.answer(importer.imported(writer))
    except NoGraph as problem:
        answer["why_no_graph"] = str(problem)
    except Problem as problem:
        answer["problem"] = str(problem)
    PROGRAM.ANSWER = answer
    return [writer.arrays] if "graph" in answer else []
