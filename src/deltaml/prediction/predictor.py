"""New molecules prepared as the training set was, and predicted a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from deltaml.fits.observations import Observations
from deltaml.levels.calculation import Calculation, relaxation
from deltaml.levels.forces import gradient_fault
from deltaml.levels.protocol import changes, relaxed
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.molecules.reading import Unreadable
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.inputs import Inputs
from deltaml.prediction import versions
from deltaml.prediction.case import OK, Case
from deltaml.prediction.given import Given
from deltaml.prediction.runs import Runs
from deltaml.prediction.states import States
from deltaml.prediction.table import Table
from deltaml.prediction.trained import Assessed, Encoded, Trained
from deltaml.runtime.threads import granted

BATCH = 500
_BATCH_SECONDS = 10  # slow calculations get smaller batches, so that progress shows
_SMALLEST_BATCH = 8  # for each core
_NEAREST = 3


class Predictor:
    """A trained model at work, for the length of a `with` block.

    `flags` hold the user's default charge and multiplicity. Structures that were `built` here, as from SMILES, take no
    baseline from the table, and may relax into any conformer.
    """

    def __init__(
        self,
        trained: Trained,
        table: Table | None = None,
        *,
        built: bool = False,
        flags: Mapping[str, int | None] | None = None,
    ) -> None:
        self.trained = trained
        self.given = Given(trained, table, labels_only=built)
        self._recipe = trained.recipe
        self._requirements = trained.recipe.prediction_requirements()
        self._built = built
        self._states = States(trained.recipe, table, flags or {})
        self._runs = Runs()

    def __enter__(self) -> Self:
        try:
            self._check_calculators()
        except BaseException:
            self._runs.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._runs.close()

    def batches(self, items: Iterable[Molecule | Unreadable]) -> Iterator[list[Case]]:
        """A predicted case for each item, in order."""
        items = iter(items)
        size = self._batch_size()
        while cases := self.prepared(list(islice(items, size))):
            if ready := _ready(cases):
                self.predict(ready)
            yield cases
        self._states.check_found()
        self.given.check_found()

    def prepared(self, items: Sequence[Molecule | Unreadable]) -> list[Case]:
        """Cases with their structures, baselines and features. Nothing is computed for one that can get no number."""
        cases = [self._case(self._states.settled(item)) for item in items]
        if self._built and self.trained.slopes and (ready := _ready(cases)):
            self._optimise(ready)
        if ready := _ready(cases):
            self._take_given(ready)
        if ready := _ready(cases):
            self._compute(ready, audit=not self._built)
        return cases

    def complete(self, fragments: list[Case]) -> None:
        """Compute and predict fragments. A baseline that came with their complex is its interaction energy already."""
        for case in fragments:
            case.status = self.trained.objection(case.molecule) or OK
            levels = self._recipe.baseline_levels.values()
            case.baselines = np.array([np.nan if level.compute else 0 for level in levels])
        if ready := _ready(fragments):
            self._compute(ready, audit=False)
        if ready := _ready(fragments):
            self.predict(ready)

    def encode(self, cases: Sequence[Case]) -> Encoded:
        """The model's view of prepared cases whose status is `ok`."""
        electronic = {prefix: [case.electronic[prefix] for case in cases] for prefix in cases[0].electronic}
        baselines = np.array([case.baselines for case in cases])
        return self.trained.encode([case.structure for case in cases], baselines, electronic)

    def _batch_size(self) -> int:
        seconds = sum(step.seconds for step in self._needed()) + 1e-6
        size = int(min(BATCH, granted() * max(_SMALLEST_BATCH, _BATCH_SECONDS / seconds)))
        return min(size, self.trained.representation.largest_batch(self.trained.largest_size) or size)

    def _case(self, item: Molecule | Unreadable) -> Case:
        if isinstance(item, Unreadable):
            return Case(item.id, item.reason)
        return Case(item.id, self.trained.objection(item) or OK, molecule=item, structure=item)

    def _optimise(self, cases: list[Case]) -> None:
        """A model that takes minima as given would add a force field's strain to their energy. GFN2's is far less."""
        minima = relaxed(self._runs, relaxation("gfn2", self._recipe.timeout), [case.molecule for case in cases])
        for case, minimum in zip(cases, minima, strict=True):
            if isinstance(minimum, str):
                case.status = minimum
            else:
                case.molecule = case.structure = minimum

    def _take_given(self, cases: list[Case]) -> None:
        molecules = [case.molecule for case in cases]
        supplied = self.given.baselines(molecules)
        labels = self.given.labels(molecules).tolist()
        for place, case in enumerate(cases):
            case.baselines = supplied.values[place]
            case.status = supplied.faults[place] or OK
            case.label = labels[place]
            if self.trained.surface and case.status == OK:
                self._take_gradients(case)

    def _take_gradients(self, case: Case) -> None:
        """Those of the baselines that come with the molecule. The others are NaN."""
        levels = self._recipe.baseline_levels
        gradients = [level.gradient_of(case.molecule) for level in levels.values()]
        case.baseline_gradients = np.reshape(gradients, (len(levels), *case.molecule.positions.shape))
        for (name, level), gradient in zip(levels.items(), gradients, strict=True):
            if level.forces and level.forces.array.lower() not in case.molecule.vectors:
                case.status = f"no forces for the baseline `{name}`, under `{level.forces.array}`"
            elif level.forces and (fault := gradient_fault(case.molecule, gradient)):
                case.status = f"`{level.forces.array}` {fault}"

    def _compute(self, cases: list[Case], *, audit: bool) -> None:
        """Relax, and fill in the features and the baselines that are NaN."""
        if not self._requirements.steps:
            return
        baselines = np.array([case.baselines for case in cases])
        dataset = Dataset(
            Inputs(Packed.of([case.molecule for case in cases])),
            self._requirements,
            calculate=self._runs,
            audit=partial(changes, self._runs) if audit else None,
            spared={calculation: np.isfinite(baselines[:, column]) for calculation, column in self._tabled().items()},
        )
        for column, name in enumerate(self._recipe.baselines):
            if name in self._requirements.levels:
                missing = np.isnan(baselines[:, column])
                baselines[missing, column] = dataset.level(name, kind=self._recipe.site_kind).values[missing]
                if self.trained.surface:
                    gradients = np.split(dataset.gradients(name), dataset.inputs.flat.offsets[1:-1])
                    for case, gradient in zip(cases, gradients, strict=True):
                        case.baseline_gradients[column] = gradient
        electronic = dataset.electronic(self._requirements.features)
        for place, case in enumerate(cases):
            case.structure = dataset.structures[place]
            case.baselines = baselines[place]
            case.electronic = {prefix: dict(results[place]) for prefix, results in electronic.items()}
        for place, column in np.argwhere(np.isnan(baselines)).tolist():
            cases[place].status = f"no free atom for `{self._recipe.baselines[column]}`"
        for place, note in dataset.drops.items():
            cases[place].status = note.cause

    def predict(self, cases: list[Case]) -> None:
        """Give prepared cases their values. For a model of differences alone, only sums of those mean anything."""
        encoded = self.encode(cases)
        assessed = self._with_gradients(cases, encoded) if self.trained.surface else self.trained.assess(encoded)
        shifted = encoded.posterior.prior.mean(Observations.of(encoded.sites)).tolist()
        nearest = self.trained.nearest(encoded, _NEAREST).tolist()
        finite = np.isfinite(assessed.values + assessed.deviations).tolist()
        for place, case in enumerate(cases):
            if not finite[place]:
                case.status = "the prediction is not a finite number"
                continue
            case.value = float(assessed.values[place])
            case.deviation = float(assessed.deviations[place])
            case.in_domain = bool(assessed.in_domain[place])
            case.shifted = shifted[place]
            case.nearest = tuple(self.trained.molecules[neighbour].id for neighbour in nearest[place])

    def _with_gradients(self, cases: list[Case], encoded: Encoded) -> Assessed:
        assert self.trained.surface
        baseline_gradients = [case.baseline_gradients for case in cases]
        evaluated = self.trained.evaluate(encoded.descriptors, encoded.sites, baseline_gradients)
        for case, gradient, novelties in zip(cases, evaluated.gradients, evaluated.novelties, strict=True):
            case.gradient = gradient
            case.force_errors = self.trained.surface.force_errors(novelties)
        return self.trained.assess_surface(evaluated, Observations.of(encoded.sites))

    def _tabled(self) -> dict[Calculation, int]:
        """The calculations that the table can spare, each with its column among the baselines."""
        return {
            self._recipe.protocol.calculation(level): column
            for column, (name, level) in enumerate(self._recipe.baseline_levels.items())
            if level.compute and name in self.given.tabled
        }

    def _needed(self) -> list[Calculation]:
        tabled = self._tabled()
        return [step for step in self._requirements.steps if step not in tabled]

    def _check_calculators(self) -> None:
        """Refuse a missing program, and one of another version that gives the training molecules other values."""
        if change := versions.change(self.trained, self._needed()):
            self._runs.reverted = versions.missing_corrections(self.trained)
            self.given.warnings.append(versions.verdict(self.trained, change, self._computed_probes()))
        self._runs.reverted = versions.reverted_for_predictions(self.trained)

    def _computed_probes(self) -> list[Case]:
        levels = self._recipe.baseline_levels.items()
        computed = [bool(level.compute) and name not in self.given.tabled for name, level in levels]
        cases = []
        for place in self.trained.notes["probes"]["places"]:
            case = self._case(self.trained.molecules[place])
            case.baselines = np.where(computed, np.nan, self.trained.training_sites.baselines[place])
            case.baseline_gradients = np.zeros((len(computed), *case.molecule.positions.shape))
            cases.append(case)
        self._compute(cases, audit=False)
        return cases


def _ready(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.status == OK]
