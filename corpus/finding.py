"""One row of `findings/`: its fields, its Arrow schema, and how a confirmed case becomes one."""

import hashlib
import importlib.metadata
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.buckets import bucket_id, title_of
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.parser import parse
from fuzzer.graph.printer import to_text
from fuzzer.graph.types import Array, check_dtype, numpy_dtype
from fuzzer.targets.emit import environment_of
from fuzzer.targets.machine import hardware
from fuzzer.targets.session import Session
from oracles.blame import Blame
from oracles.investigate import Case
from oracles.known import Known
from oracles.patterns import pattern_of
from oracles.verdicts import REPORTED

FORMAT_VERSION = 1
STAGES = ("confirmed", "shrunk")
# A graph that was not shrunk can be a whole pack, with every call's values spelled out.
MAX_STORED_TEXT_BYTES = 64 * 2**20

_TENSOR = pa.struct(
    [
        ("name", pa.string()),
        ("call", pa.int32()),
        ("dtype", pa.string()),
        ("shape", pa.list_(pa.int64())),
        ("bytes", pa.binary()),
    ]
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
_BLAME = pa.struct(
    {
        "switch": pa.string(),
        "switches_tried": pa.list_(pa.string()),
        "first_node": pa.string(),
        "survives_exposure": pa.bool_(),
        "nodes": pa.list_(_NODE),
        "under_other_names": pa.string(),
        "on_cpu": pa.string(),
        "other_frameworks": pa.map_(pa.string(), pa.string()),
    }
)
_TEXTS = """id stage bucket verdict title framework framework_version target mode device graph original_graph detail
signature log hardware campaign misfuse_version commit failing_modes"""
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS.split()),
        *((name, pa.int32()) for name in ("ops", "threads", "hits", "reruns", "call", "position", "format_version")),
        *((name, pa.bool_()) for name in ("in_baseline", "minimal", "planted")),
        *((name, pa.map_(pa.string(), pa.string())) for name in ("verdicts", "flags")),
        *((name, pa.list_(_TENSOR)) for name in ("inputs", "expected", "actual")),
        ("blame", _BLAME),
        ("incidental", pa.list_(pa.string())),
        ("index", pa.list_(pa.int64())),
        ("found_at", pa.timestamp("us", "UTC")),
    ]
)
Tensor = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """docs/corpus.md describes each field."""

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
    campaign: str
    misfuse_version: str
    commit: str
    failing_modes: str
    ops: int
    threads: int
    hits: int
    reruns: int
    in_baseline: bool
    minimal: bool
    planted: bool
    verdicts: dict[str, str]
    flags: dict[str, str]
    blame: Blame
    incidental: list[str]
    inputs: list[Tensor]
    expected: list[Tensor] = field(default_factory=list)
    actual: list[Tensor] = field(default_factory=list)
    call: int | None = None
    position: int | None = None
    index: list[int] = field(default_factory=list)
    found_at: datetime
    format_version: int = FORMAT_VERSION

    @cached_property
    def parsed(self) -> Graph:
        return parse(self.graph, f"finding {self.id}", MAX_STORED_TEXT_BYTES)

    @property
    def release(self) -> str:
        return f"{self.framework} {self.framework_version}" + f" ({self.commit})" * bool(self.commit)

    def known(self) -> Known:
        modes = tuple(self.failing_modes.split())
        pattern = pattern_of(self.parsed, self.incidental) if self.stage == "shrunk" else ()
        return Known(self.bucket, self.framework, self.verdict, self.signature, self.in_baseline, modes, pattern)


def finding_of(case: Case, session: Session, campaign: str, earlier: Finding | None = None) -> Finding:
    """The confirmed stage of a case, or the shrunk stage of `earlier`."""
    result, target, text = case.result, session.target, to_text(case.graph)
    judgement, version = result.judgement, session.version()
    identity = "\n".join([target.name, version, target.device, result.mode.name, text])
    return Finding(
        id=earlier.id if earlier else "f" + hashlib.sha256(identity.encode()).hexdigest()[:10],
        stage="shrunk" if earlier else "confirmed",
        bucket=bucket_id(target.name, case),
        verdict=judgement.verdict,
        title=title_of(result),
        framework=target.name,
        framework_version=version,
        target=target.label,
        mode=result.mode.name,
        device=target.device,
        graph=text,
        original_graph=earlier.original_graph if earlier else text,
        detail=judgement.detail[:4000],
        signature=judgement.signature,
        log=result.outcome.log[-20_000:],
        hardware=hardware(target.device),
        campaign=campaign,
        misfuse_version=importlib.metadata.version("misfuse"),
        commit=session.commit(),
        failing_modes=" ".join(mode for mode, verdict in case.verdicts.items() if verdict in REPORTED),
        ops=len(case.graph.ops),
        threads=result.mode.threads,
        hits=case.hits,
        reruns=case.reruns,
        in_baseline=result.subject.judgement.is_finding,
        minimal=case.is_minimal,
        planted=target.framework.planted,
        verdicts=dict(case.verdicts),
        blame=_blame(case),
        incidental=list(case.incidental),
        flags=environment_of(target.framework, result.mode, target.device),
        inputs=[
            _tensor(name, at, data.array) for at, call in enumerate(case.graph.calls) for name, data in call.items()
        ],
        found_at=datetime.now(UTC),
        **_values(case),
    )


def _blame(case: Case) -> Blame:
    """The script of a name-dependent finding looks for the other verdict, so even the confirmed stage needs it."""
    renamed = case.result.renamed
    return replace(case.blame, under_other_names=renamed.judgement.verdict) if renamed else case.blame


def _values(case: Case) -> dict[str, Any]:
    """What the failing tensor held, and what it could have held."""
    result, place = case.result, case.result.judgement.place
    if place is None:
        return {}
    permitted = result.subject.reference.rewritten(place.call).spans[place.position]
    expected = {} if permitted is None else {"lo": permitted.lo, "hi": permitted.hi}
    actual = {"mode": result.outcome.calls[place.call][place.position]}
    subject = result.subject
    compared = subject.on_cpu if subject.on_cpu and result.mode is subject.baseline else subject.outcome
    if compared.calls:
        actual["baseline"] = compared.calls[place.call][place.position]
    return {
        "call": place.call,
        "position": place.position,
        "index": list(place.index),
        "expected": [_tensor(name, place.call, array) for name, array in expected.items()],
        "actual": [_tensor(name, place.call, array) for name, array in actual.items()],
    }


def _tensor(name: str, call: int, array: Array) -> Tensor:
    return {
        "name": name,
        "call": call,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "bytes": array.tobytes(),
    }


def array_named(name: str, tensors: list[Tensor]) -> Array:
    try:
        tensor = next(one for one in tensors if one["name"] == name)
        return np.frombuffer(tensor["bytes"], numpy_dtype(check_dtype(tensor["dtype"]))).reshape(tensor["shape"])
    except (StopIteration, TypeError, ValueError):
        raise InputError(f"the finding's {name} values are missing or damaged") from None
