"""A worker's catalogues of native calls. Each is read, or first harvested, when its target gets its first job."""

from dataclasses import replace

from cluster.settings.model import Settings
from cluster.worker.targets import CannotRun
from fuzzer.errors import MachineError, MisfuseError
from fuzzer.log import log
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.catalogue import Catalogue
from mutators.generate.draft import Options
from mutators.generate.generator import OBJECTS
from mutators.generate.samples import Samples
from oracles.examiner import Examiner


class Catalogues:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._catalogues: dict[str, Catalogue] = {}  # by target
        self._samples: dict[str, Samples | None] = {}

    def options_for(self, examiner: Examiner, mode: Mode) -> Options:
        """Gives the generator's options for one mode. With --graphs, every mode gets the same graphs."""
        if mode.scheduling.is_for_objects and self._settings.allows_objects and not self._settings.graphs:
            return replace(self._settings.options, families=(OBJECTS.name,), framework=examiner.framework.name)
        options = replace(self._with_samples(examiner, mode), framework=examiner.framework.name)
        weights = {**mode.scheduling.family_weights, **({} if self._settings.allows_objects else {OBJECTS.name: 0})}
        return options if self._settings.graphs else replace(options, family_weights=weights)

    def _with_samples(self, examiner: Examiner, mode: Mode) -> Options:
        """A timed campaign that can go on with portable graphs does not wait for the samples."""
        settings, label = self._settings, examiner.session.target.label
        if settings.is_portable_only or examiner.eager is None:
            return settings.options
        if not (share := settings.native_share(examiner.framework)):  # the native calls in seeds are still mutated
            return replace(settings.options, samples=Samples({}, examiner.eager, examiner.parse))
        if label not in self._catalogues:
            self._catalogues[label] = Catalogue(examiner.session)
        is_needed = bool(share == 1 or settings.graphs or settings.focus)
        if label not in self._samples and (is_needed or settings.diff or self._catalogues[label].is_ready):
            self._samples[label] = self._read(examiner, is_needed=is_needed)
        if (samples := self._samples.get(label)) is None:
            return settings.options
        if mode.scheduling.is_for_native_calls:
            share = 1
        elif share < 1 and not settings.graphs:
            share *= mode.scheduling.native_factor
        focus = settings.native_focus(examiner.framework)
        return replace(settings.options, samples=samples, native_share=share, native_focus=focus)

    def _read(self, examiner: Examiner, *, is_needed: bool) -> Samples | None:
        session = examiner.session
        assert examiner.eager is not None
        try:
            samples = Samples(self._catalogues[session.target.label].entries(), examiner.eager, examiner.parse)
        except MachineError:
            raise
        except MisfuseError as error:
            if is_needed:
                raise CannotRun(str(error)) from None
            log.warning(f"Only portable graphs run, since {error}")
            return None
        for op in self._settings.native_focus(examiner.framework):
            if not samples.having(op):
                raise CannotRun(f"the catalogue of {session.target.label} has no sample of {op}; give one with --from")
        return samples

    def close(self) -> None:
        for catalogue in self._catalogues.values():
            catalogue.close()
