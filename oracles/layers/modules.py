"""Compiles the whole program once more, with taps between its modules, and judges each module on recorded inputs.

At first only the outputs of blocks are tapped, so that the code inside each block is fused as it is for the user. A
block that is wrong, or too coarse to judge, is then opened: its layers get taps on both sides, in another compile.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fuzzer.targets.framework import Mode
from fuzzer.targets.models.running import Key, Original
from oracles.layers.comparing import Comparer, Grade, Narrowness, NoRun
from oracles.verdicts import FINDINGS

_MOST_COMPILES = 3
_TAPS = ("tap", "gradient_tap")


def is_tap(key: Key) -> bool:
    return key.kind in _TAPS


def tap_name(key: Key) -> str:
    """Such as "the output of blocks.3", or "the gradient for input 2 of blocks.3"."""
    module, side, position = key.name.rsplit(" ", 2)
    value = f"the {side}" if position == "0" else f"{side} {int(position) + 1}"
    return f"{'the gradient for ' if key.kind == 'gradient_tap' else ''}{value} of {module}"


def _parent(name: str) -> str:
    return name.rpartition(".")[0]


def _lineage(name: str) -> set[str]:
    """The module, and all that it is inside. The model itself has the name ""."""
    return {name, *_lineage(_parent(name))} if name else {""}


def _maker(key: Key, modules: Collection[str]) -> str:
    """The module whose own code has made this value from those at the nearest taps."""
    if is_tap(key):
        module, side, _ = key.name.rsplit(" ", 2)
        return module if (side == "output") == (key.kind == "tap") else _parent(module)
    if key.kind in ("output", "result", "final", "argument", "variable"):
        return ""
    return max(_lineage(key.name) & {"", *modules}, key=len)


@dataclass(frozen=True)
class TappedRun:
    """The grades of a run with taps: of each tap, and of each result as it is made from the last taps."""

    grades: Mapping[Key, Grade] = field(default_factory=dict)
    opened: frozenset[str] = frozenset()
    failure: str = ""  # why there are no grades

    @property
    def wrong(self) -> Key | None:
        return next((key for key, grade in self.grades.items() if grade.verdict in FINDINGS), None)


class ModuleCheck:
    """One mode of one plan. `keys` are those of the results, in the order of cause and effect."""

    def __init__(
        self,
        original: Original,
        modes: tuple[Mode, Mode],
        backend: str,
        narrowness: Narrowness,
        keys: Sequence[Key],
        modules: Collection[str],
    ) -> None:
        self._original, (self._mode, self._baseline), self._backend = original, modes, backend
        self._narrowness, self._keys, self._modules = narrowness, keys, modules
        self._runs: list[TappedRun] = []

    def sharpest_run(self) -> TappedRun:
        """Opens blocks until nothing is too coarse, or something is wrong."""
        run = self._run(frozenset())
        while not run.wrong:
            coarse = [key for key, grade in run.grades.items() if grade.is_too_coarse]
            finer = self._finer(run, coarse)
            if finer is None or finer.failure:
                break
            run = finer
        return run

    def wrong_module(self) -> str | None:
        """The innermost module that goes wrong first. If more taps make the fault vanish, the coarser answer stands."""
        run = next((run for run in self._runs if run.wrong), None) or self._run(frozenset())
        if (key := run.wrong) is None:
            return None
        while (finer := self._finer(run, [key])) and finer.wrong:
            run, key = finer, finer.wrong
        return _maker(key, self._modules)

    def _finer(self, run: TappedRun, keys: Sequence[Key]) -> TappedRun | None:
        """A value may come from any untapped layer in its module, or in a module round that."""
        tapped = [key.name.rsplit(" ", 2)[0] if is_tap(key) else _maker(key, self._modules) for key in keys]
        opened = run.opened.union(*map(_lineage, tapped)) & set(map(_parent, self._modules))
        if opened == run.opened or len(self._runs) >= _MOST_COMPILES:
            return None
        return self._run(opened)

    def _run(self, opened: frozenset[str]) -> TappedRun:
        if not any(run.opened == opened for run in self._runs):
            try:
                self._runs.append(TappedRun(self._grades(opened), opened))
            except NoRun as why:
                self._runs.append(TappedRun(opened=opened, failure=str(why)))
        return next(run for run in self._runs if run.opened == opened)

    def _grades(self, opened: frozenset[str]) -> dict[Key, Grade]:
        original = self._original.with_settings(taps=sorted(opened), quantizes=self._narrowness.is_quantized)
        seen = original.in_mode(self._mode, self._keys, self._backend)
        if seen.outcome.status != "ran":
            raise NoRun(f"with taps between its modules, it gives {seen.outcome.status}")
        if seen.ran_eagerly or seen.gave_up:
            raise NoRun("with taps between its modules, it is not all compiled")
        # Taps come first. What they pass on is forced, so nothing wrong in a result can lead to a wrong tap.
        keys = [*filter(is_tap, seen.tensors), *(key for key in self._keys if key in seen.tensors)]
        keys.sort(key=lambda key: key.kind.startswith("gradient") or key.kind in ("parameter", "result", "final"))
        comparer = Comparer(original, self._baseline, self._narrowness)
        eager = comparer.run("eager", keys)
        for key in filter(is_tap, keys):
            ours, eagers = seen.tensors[key], eager[key]
            if ours.size and ours.shape == eagers.shape and ours.dtype != eagers.dtype:
                return {key: Grade("wrong-dtype", None, f"is {ours.dtype}, but in eager it is {eagers.dtype}")}
        return comparer.grades({key: seen.tensors[key] for key in keys}, eager)
