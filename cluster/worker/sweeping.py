"""Gives a worker its planned sweeps, once the harvests that they need have ended."""

from cluster.settings.model import Settings
from cluster.worker.targets import CannotRun
from fuzzer.errors import MachineError, MisfuseError
from fuzzer.graph.types import DTYPES
from fuzzer.log import log
from fuzzer.targets.native.catalogue import Catalogue
from mutators.generate.native import PATTERNS, REFUSED, SAMPLES
from mutators.generate.samples import Compiler, Samples
from mutators.sweep.plan import Outline
from mutators.sweep.sweeper import Sweeper
from oracles.examiner import Examiner

_HARVESTERS = ("harvest_compiler", "harvest_errors")


class Sweeping:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._harvests: dict[str, list[Catalogue]] = {}  # by target
        self._sweepers: dict[str, Sweeper | None] = {}  # None once a harvest has failed
        self.outlines: dict[tuple[str, str], Outline] = {}  # by target and mode, those that are not reported yet

    @property
    def _follows_plans(self) -> bool:
        """A campaign that is narrowed, or that must be repeatable, draws all its graphs."""
        settings = self._settings
        is_narrowed = settings.focus or settings.diff or settings.dtypes != DTYPES
        has_samples = not settings.families or SAMPLES.name in settings.families
        return settings.feedback and has_samples and not (settings.graphs or is_narrowed)

    def sweeper_for(self, examiner: Examiner, samples: Samples | None, *, waits: bool) -> Sweeper | None:
        """Adds what the further harvests give to `samples`. Unless it `waits`, it gives None until they have ended."""
        native, label = examiner.framework.native, examiner.session.target.label
        is_asked_for = not {PATTERNS.name, REFUSED.name}.isdisjoint(self._settings.families)
        if not (samples and samples.entries and native and native.sweeps and (self._follows_plans or is_asked_for)):
            return None
        if label not in self._harvests:
            self._harvests[label] = [Catalogue(examiner.session, harvester) for harvester in _HARVESTERS]
        is_ready = all(harvest.is_ready for harvest in self._harvests[label])
        if label not in self._sweepers and (is_ready or waits or is_asked_for):
            sweeper = self._sweepers[label] = self._read(label, samples, is_needed=is_asked_for)
            if sweeper and self._follows_plans:
                modes = [mode.name for mode in examiner.session.target.modes if mode.name in native.sweeps]
                self.outlines |= {(label, mode): sweeper.plan(native.sweeps[mode]).outline for mode in modes}
        return self._sweepers.get(label)

    def _read(self, label: str, samples: Samples, *, is_needed: bool) -> Sweeper | None:
        compiler, errors = self._harvests[label]
        try:
            found = compiler.contents()
            samples.compiler = Compiler(found["patterns"], frozenset(found["decomposed"]), frozenset(found["lowered"]))
            samples.refused = errors.entries()
        except MachineError:
            raise
        except MisfuseError as error:
            if is_needed:
                raise CannotRun(str(error)) from None
            log.warning(f"The campaign will not sweep through the framework's own ops, since {error}")
            return None
        return Sweeper(samples)

    def close(self) -> None:
        for harvests in self._harvests.values():
            for harvest in harvests:
                harvest.close()
