"""A worker's catalogues of native calls. Each is read, or first harvested, when its target gets its first job."""

from cluster.settings.model import Settings
from cluster.worker.targets import CannotRun
from fuzzer.errors import MachineError, MisfuseError
from fuzzer.log import log
from fuzzer.targets.framework import Mode
from fuzzer.targets.native.catalogue import Catalogue
from mutators.generate.samples import Samples
from mutators.search.chooser import NativeShare
from oracles.examiner import Examiner


class Catalogues:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._catalogues: dict[str, Catalogue] = {}  # by target
        self._samples: dict[str, Samples | None] = {}

    def share_for(self, examiner: Examiner, mode: Mode) -> NativeShare | None:
        """A timed campaign that has portable graphs to go on with does not wait for a harvest."""
        settings, label = self._settings, examiner.session.target.label
        if settings.is_portable_only or examiner.eager is None:
            return None
        if not (share := settings.native_share(examiner.framework)):  # the native calls in seeds are still mutated
            return NativeShare(Samples({}, examiner.eager, examiner.parse), 0)
        if label not in self._catalogues:
            self._catalogues[label] = Catalogue(examiner.session)
        is_needed = bool(share == 1 or settings.graphs or settings.focus)
        if label not in self._samples and (is_needed or settings.diff or self._catalogues[label].is_ready):
            self._samples[label] = self._read(examiner, is_needed=is_needed)
        if (samples := self._samples.get(label)) is None:
            return None
        return NativeShare(
            samples, 1 if mode.scheduling.is_for_native_calls else share, settings.native_focus(examiner.framework)
        )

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
