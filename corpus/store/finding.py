"""One row of `findings/`: its fields and its Arrow schema."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.store.builds import Build
from corpus.store.columns import schema_of
from corpus.store.reading import FORMAT_VERSION
from fuzzer.errors import InputError
from fuzzer.graph.calls import changed_arguments
from fuzzer.graph.data import Data
from fuzzer.graph.extremes import has_extreme_value
from fuzzer.graph.graph import Graph
from fuzzer.graph.patterns import pattern_of
from fuzzer.graph.stored import among
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import Array, dtype_of
from fuzzer.targets.run.signature import signature
from oracles.investigate.records import Blame, KnownBug

# Whose values a finding has. It needs its USERS' own to fail, and then its stored row has drawn ones and is WITHHELD.
DRAWN, USERS, WITHHELD = "drawn", "user", "withheld"
# A graph that was not shrunk can be a whole pack, with every call's values spelled out.
MAX_STORED_TEXT_BYTES = 64 * 2**20

Tensor = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """docs/reference/corpus.md describes each field."""

    id: str
    stage: str
    bucket: str
    verdict: str
    title: str
    framework: str
    framework_version: str
    target: str
    mode: str
    device: str
    graph: str
    original_graph: str
    detail: str
    signature: str
    log: str
    hardware: str
    system: str
    campaign: str
    misfuse_version: str
    commit: str
    failing_modes: str
    ops: int
    threads: int
    hits: int
    reruns: int
    call: int | None = None
    position: int | None = None
    format_version: int = FORMAT_VERSION
    in_baseline: bool
    minimal: bool
    planted: bool
    verdicts: dict[str, str]
    flags: dict[str, str]
    inputs: list[Tensor]
    expected: list[Tensor] = field(default_factory=list)
    actual: list[Tensor] = field(default_factory=list)
    blame: Blame
    incidental: list[str]
    index: list[int] = field(default_factory=list)
    found_at: datetime
    format_1_bucket: str = ""  # only rows of format 2 have it, and nothing reads it
    evidence: str = ""
    native: bool = False
    caveats: str = ""
    origin: str = DRAWN
    cause: str = ""
    likeness: str = ""

    @cached_property
    def parsed(self) -> Graph:
        return parse(self.graph, f"finding {self.id}", MAX_STORED_TEXT_BYTES, stored=among(self._leaves))

    def _leaves(self) -> list[Data]:
        return [Data(array_named(tensor["name"], [tensor]), is_stored=True) for tensor in self.inputs]

    @property
    def why_withheld(self) -> str:
        return (
            f"{self.id} fails only on its user's own weights or inputs. Those are not in the corpus, but in the cache"
            " of the user who ran `minimize`"
        )

    def check_can_run(self) -> None:
        """Refuses a finding that has only stand-ins for its values, since a pass on those would mean nothing."""
        if self.origin == WITHHELD:
            raise InputError(self.why_withheld)

    @property
    def is_flaky(self) -> bool:
        return self.hits < self.reruns

    @property
    def release(self) -> str:
        release = f"{self.framework} {self.framework_version}" + (f" ({self.commit})" if self.commit else "")
        return f"the build {self.build} of {release}" if self.build else release

    @property
    def build(self) -> str:
        """The name of the build that it was found on. It is empty for a stock release."""
        return self.target.partition("@")[2]

    @property
    def found_on(self) -> Build:
        return Build(self.framework, self.framework_version, self.commit, self.device, self.hardware, self.build)

    def with_todays_signature(self) -> "Finding":
        """Works the signature out again. The stored one follows the rules of the release that wrote it."""
        return replace(self, signature=signature(self.error_message, self.log)) if self.signature else self

    @property
    def error_message(self) -> str:
        return self.detail.partition(": ")[2] if self.verdict == "name-dependent" else self.detail

    def known(self) -> KnownBug:
        modes = tuple(self.failing_modes.split())
        bug = KnownBug(self.bucket, self.framework, self.verdict, self.signature, self.in_baseline, modes, ())
        if self.stage != "shrunk":
            return bug
        changes = changed_arguments(self.parsed) if self.blame.is_on_cache else frozenset()
        return replace(
            bug,
            changed_arguments=changes,
            switch_suffices=bool(changes),
            pattern=pattern_of(self.parsed, self.incidental),
            switch_id=self.blame.switch_id,
            part=next(iter(self.blame.parts), ""),
            needs_extreme=self.minimal and has_extreme_value(self.parsed),
        )


_TENSOR = pa.struct(
    {"name": pa.string(), "call": pa.int32(), "dtype": pa.string(), "shape": pa.list_(pa.int64()), "bytes": pa.binary()}
)
_NODE = pa.struct(
    {
        "statement": pa.string(),
        "error": pa.float64(),
        "bound": pa.float64(),
        "inside": pa.bool_(),
        "differs": pa.bool_(),
    }
)
SCHEMA = schema_of(
    Finding,
    **dict.fromkeys(("ops", "threads", "hits", "reruns", "call", "position", "format_version"), pa.int32()),
    **dict.fromkeys(("inputs", "expected", "actual"), pa.list_(_TENSOR)),
    blame=pa.struct(schema_of(Blame, nodes=pa.list_(_NODE))),
)


def array_named(name: str, tensors: list[Tensor]) -> Array:
    try:
        tensor = next(tensor for tensor in tensors if tensor["name"] == name)
        return np.frombuffer(tensor["bytes"], dtype_of(tensor["dtype"]).numpy).reshape(tensor["shape"])
    except (StopIteration, TypeError, ValueError):
        raise InputError(f"the finding's {name} values are missing or damaged") from None


def inputs_of(graph: Graph) -> list[Tensor]:
    """Gives every call's inputs, and the constants that the text holds only by reference."""
    calls = [{**graph.calls[0], **graph.stored}, *graph.calls[1:]]
    return [tensor_of(name, at, data.array) for at, call in enumerate(calls) for name, data in call.items()]


def tensor_of(name: str, call: int, array: Array) -> Tensor:
    return {
        "name": name,
        "call": call,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "bytes": array.tobytes(),
    }
