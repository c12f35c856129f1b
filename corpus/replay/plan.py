"""Decides what a replay runs: loads graph files, findings and passing graphs, and assigns each to targets."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from corpus.replay.files import ForeignGraph, GraphFiles, framework_of
from corpus.replay.models import has_gradients
from corpus.store.corpus import Corpus
from corpus.store.finding import MAX_STORED_TEXT_BYTES, Finding
from corpus.store.passing import Passing
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.text.parser import parse, read_graph
from fuzzer.targets.custom import CustomMode, with_custom_modes
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.models.model import Model, is_model
from fuzzer.targets.native.names import is_tensor_op, no_tensor_op
from fuzzer.targets.target import Installed, Target, check_targets, find_mode, install, parse_target

Record = Finding | Passing


@dataclass(frozen=True)
class Entry:
    name: str  # as the user gave it
    graph: Graph | None  # None for a model, and for a file with native calls that none of the targets runs
    record: Record | None = None  # a file has none
    model: Model | None = None
    with_gradients: bool = False  # for a model: whether this is its second entry
    is_marked_fixed: bool = False
    fixed_in: str | None = None  # the version on which a retest closed its bucket


class Loader:
    """Reads files and ids. The corpus is opened only if an id needs it."""

    def __init__(self, location: str, files: GraphFiles | None = None) -> None:
        self._location, self._read = location, files.read if files else read_graph
        self._files = files
        self.corpus: Corpus | None = None

    @cached_property
    def bucket_index(self) -> BucketIndex:
        self.corpus = Corpus.for_reading(self._location)
        return BucketIndex(self.corpus)

    @cached_property
    def _passing(self) -> dict[str, Passing]:
        return {sample.id: sample for sample in self.bucket_index.corpus.passing()}

    def load_all(self, name: str, *, gradients: bool) -> list[Entry]:
        """A model gives a second entry, with gradients."""
        if not (self._files and is_model(name)):
            return [self.load(name)]
        model = self._files.read_model(name, as_graph=False)
        entries = [Entry(name, None, model=model)]
        if gradients and has_gradients(model):
            entries.append(Entry(f"{name} with gradients", None, model=model, with_gradients=True))
        return entries

    def load(self, name: str) -> Entry:
        if os.path.exists(name) or not name.isalnum():
            try:
                return Entry(name, self._read(name))
            except ForeignGraph:
                return Entry(name, None)
        if self.corpus is None and not Corpus(self._location).exists:
            raise InputError(f"{name} is no file, and there is no corpus at {self._location} to look it up in")
        is_passing = name.startswith("p") and name in self._passing
        return entry_of(name, self._passing[name] if is_passing else self.bucket_index.find(name)[1])

    def with_marks(self, entries: Sequence[Entry]) -> list[Entry]:
        buckets = self.bucket_index.buckets() if self.corpus else []
        fixed = {bucket.id: bucket.fixed_in for bucket in buckets if bucket.status == "fixed"}
        names = [getattr(one.record, "bucket", "") for one in entries]
        return [
            replace(one, is_marked_fixed=name in fixed, fixed_in=fixed.get(name))
            for one, name in zip(entries, names, strict=True)
        ]

    def records(self) -> Iterator[tuple[str, Record]]:
        """Each bucket's best finding, and then the passing graphs."""
        yield from ((bucket.id, finding) for bucket, finding in self.bucket_index.examples(self.bucket_index.buckets()))
        yield from self._passing.items()


def entry_of(name: str, record: Record) -> Entry:
    if isinstance(record, Finding):
        record.check_can_run()
    graph = record.parsed if isinstance(record, Finding) else parse(record.graph, record.id, MAX_STORED_TEXT_BYTES)
    # Another release may have more ops. Its own catalogue then decides, before anything runs.
    if graph.native_calls and (native := (framework := framework_of(graph.dialect.name)).native):
        is_tested = record.framework_version.partition("+")[0] == framework.tested_version
        for node in graph.native_calls if is_tested else ():
            if not is_tensor_op(native, node.op):
                raise InputError(f"{record.id}: {no_tensor_op(native, node.op)}")
    return Entry(name, graph, record)


def check_mode(record: Record, custom: tuple[CustomMode, ...]) -> None:
    """A mode of a user's own sets variables, so it is never taken from a corpus."""
    if record.mode not in (mode.name for mode in with_custom_modes(record.framework, custom).modes):
        raise InputError(f"{record.id} is in the mode {record.mode!r}; give the --config that defines it")


def recorded_target(record: Record, builds: Mapping[str, str], custom: tuple[CustomMode, ...] = ()) -> Target:
    """The target as the campaign named it, or the stock framework in place of a build that the user has not named.

    A corpus may be a stranger's: it can name a known framework and a version, but never an interpreter.
    """
    framework = find_framework(record.framework)
    check_mode(record, custom)
    target = replace(parse_target(record.target), name=framework.name, mode_names=(), custom=custom)
    target = replace(
        target, extra_modes=(record.mode,) if find_mode(target.framework, record.mode).scheduling.is_extra else ()
    )
    return target if target.build is None or target.build in builds else replace(target, build=None)


def found_on(record: Record, builds: Mapping[str, str], custom: tuple[CustomMode, ...] = ()) -> Target:
    """As `recorded_target`, but nothing stands in for a build. Raises InputError if the user has not named it."""
    build = parse_target(record.target).build
    if build and build not in builds:
        raise InputError(f"{record.id} needs the build {build}; name its interpreter with --build {build}=PYTHON")
    return recorded_target(record, builds, custom)


def recorded_build(record: Record, builds: Mapping[str, str], custom: tuple[CustomMode, ...] = ()) -> Target:
    """The very release or build that a record was made on. A bare `torch` may mean a newer release by now."""
    target = found_on(record, builds, custom)
    if target.build or target.framework.tested_version is None:
        return target
    release = record.framework_version.partition("+")[0]
    return replace(target, version=parse_target(f"{target.name}=={release}").version)


class Plan:
    """Which entries run on which target and device."""

    def __init__(self, builds: Mapping[str, str], custom: tuple[CustomMode, ...], device: str) -> None:
        self.builds, self.custom, self._device = builds, custom, device
        self._entries: dict[tuple[Target, str], list[Entry]] = {}

    def add(self, entry: Entry, target: Target) -> None:
        self._entries.setdefault((target, device_of(entry.record, self._device)), []).append(entry)

    def add_where_found(self, entry: Entry) -> None:
        assert entry.record is not None
        self.add(entry, found_on(entry.record, self.builds, self.custom))

    def add_corpus(self, entries: Sequence[Entry], target: Target) -> None:
        """A target gets its own framework's entries. If there are none, it gets the other frameworks' findings."""
        own = [entry for entry in entries if entry.record and entry.record.framework == target.name]
        for entry in own or [entry for entry in entries if isinstance(entry.record, Finding)]:
            self.add(entry, target)

    def installed(self) -> list[tuple[Installed, list[Entry]]]:
        """Nothing is installed until every target has passed the checks that need no install."""
        for target, device in self._entries:
            check_targets([target], self.builds, device)
        return [
            (install([target], self.builds, device)[0], entries) for (target, device), entries in self._entries.items()
        ]


def device_of(record: Record | None, device: str) -> str:
    """With --device auto, what was recorded on a CPU runs on the CPU, even where there is a GPU."""
    return "cpu" if device == "auto" and record and record.device == "cpu" else device
