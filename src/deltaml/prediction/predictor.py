"""New molecules prepared as the training set was, and predicted a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from deltaml.descriptors.nearest import Neighbours
from deltaml.descriptors.padding import largest_batch
from deltaml.explore.vectors import pooled
from deltaml.levels.calculators import Calculation
from deltaml.levels.workers import Outcome
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.molecules.reading import Unreadable
from deltaml.pipeline.dataset import Calculate, changes, outcomes_at
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction import versions
from deltaml.prediction.given import Given, as_read
from deltaml.prediction.runs import Runs, steps
from deltaml.prediction.states import States
from deltaml.prediction.table import Table
from deltaml.prediction.trained import Assessed, Trained
from deltaml.prediction.training import changed
from deltaml.runtime.threads import granted

OK = "ok"
BATCH = 500
_BATCH_SECONDS = 10  # slow calculations get smaller batches, so that progress shows
_NEAREST = 3


@dataclass(slots=True, eq=False)
class Case:
    """One molecule on its way to a prediction, in kcal/mol. Unless `status` is `ok`, it gets no `value`.

    `molecule` is as given and `structure` at the model's geometry. `shifted` is the baseline plus its training shift.
    `nearest` are the ids of the closest training molecules.
    """

    id: str
    status: str
    molecule: Molecule
    structure: Molecule
    baselines: np.ndarray
    electronic: dict[str, dict[str, np.ndarray]]
    label: float = np.nan
    value: float = np.nan
    deviation: float = np.nan
    shifted: float = np.nan
    in_domain: bool = False
    nearest: tuple[str, ...] = ()

    @property
    def start(self) -> float:
        """The uncorrected first baseline."""
        return float(self.baselines[0]) if len(self.baselines) else np.nan


_NO_ATOMS = Molecule("", np.empty(0, int), np.empty((0, 3)))


class Predictor:
    """A trained model at work, for the length of a `with` block. Structures `built` here take no tabled baseline."""

    def __init__(
        self,
        trained: Trained,
        table: Table | None = None,
        *,
        built: bool = False,
        flags: Mapping[str, int | None] | None = None,
    ) -> None:
        self.trained, self._built = trained, built
        self._states = States(trained.study.molecules, table, flags or {})
        self.given = Given(trained, table, labels_only=built)
        study, target = trained.study, trained.study.targets[0]
        self._study = changed(study, levels=study.levels | {target: as_read(study, target)})  # never compute a label
        self._pair = self._study.pairs[0]
        self._runs = Runs()
        seconds = sum(step.seconds for step in self._needed()) + 1e-6
        self._batch = int(min(BATCH, granted() * max(8, _BATCH_SECONDS / seconds)))
        if trained.model.padded:
            self._batch = min(self._batch, largest_batch(trained.largest_size))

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
        while cases := self.prepared(list(islice(items, self._batch))):
            if ready := [case for case in cases if case.status == OK]:
                self._predict(ready)
            yield cases
        self._states.check_found()
        self.given.check_found()

    def prepared(self, items: Sequence[Molecule | Unreadable]) -> list[Case]:
        """Cases with their structures, baselines and features. Nothing is computed for one that can get no number."""
        cases = [self._case(self._states.settled(item)) for item in items]
        if ready := [case for case in cases if case.status == OK]:
            molecules = [case.molecule for case in ready]
            found = zip(ready, *self.given.baselines(molecules), self.given.labels(molecules).tolist(), strict=True)
            for case, baselines, fault, label in found:
                case.baselines, case.status, case.label = baselines, fault or OK, label
        if ready := [case for case in ready if case.status == OK]:
            self._compute(ready, audit=not self._built)
        return cases

    def assess(self, cases: Sequence[Case]) -> Assessed:
        """The model's view of prepared cases whose status is `ok`."""
        electronic = {program: [case.electronic[program] for case in cases] for program in cases[0].electronic}
        baselines = np.array([case.baselines for case in cases])
        return self.trained.assess([case.structure for case in cases], baselines, electronic)

    def _case(self, item: Molecule | Unreadable) -> Case:
        if isinstance(item, Unreadable):
            return Case(item.id, item.reason, _NO_ATOMS, _NO_ATOMS, np.empty(0), {})
        return Case(item.id, self.trained.objection(item) or OK, item, item, np.empty(0), {})

    def _predict(self, cases: list[Case]) -> None:
        found = self.assess(cases)
        columns = found.values, found.deviations, self.trained.prior.mean(found.rows), found.in_domain
        for case, value, deviation, shifted, inside in zip(cases, *(each.tolist() for each in columns), strict=True):
            if abs(value) + deviation < np.inf:
                case.value, case.deviation, case.shifted, case.in_domain = value, deviation, shifted, inside
            else:
                case.status = "the prediction is not a finite number"
        nearest = self._neighbours.nearest(pooled(found.descriptors, self.trained.elements), _NEAREST)
        for case, places in zip(cases, nearest.tolist(), strict=True):
            case.nearest = tuple(self.trained.molecules[place].id for place in places if case.status == OK)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(pooled(self.trained.descriptors, self.trained.elements))

    def _compute(self, cases: list[Case], *, audit: bool = False) -> None:
        """Relax, and fill in the features and the baselines that are NaN."""
        if not steps(self._study, self._pair):
            return
        known = np.array([case.baselines for case in cases])
        spared = {
            calculation: {str(index) for index in np.flatnonzero(np.isfinite(known[:, place]))}
            for calculation, place in self._tabled().items()
        }

        def calculate(calculation: Calculation, molecules: Sequence[Molecule]) -> list[Outcome]:
            skipped = spared.get(calculation, ())
            return outcomes_at(self._runs, calculation, ["" if each.id in skipped else each for each in molecules])

        def audited(
            _: Calculate, step: Calculation, molecules: Sequence[Molecule], minima: Sequence[Molecule | str]
        ) -> list[str]:
            return changes(self._runs, step, [case.molecule for case in cases], minima)

        names = [name for name, level in self._study.declared.items() if not level.compute]
        blanks = {"levels": names, "values": np.full((len(names), len(cases)), np.nan), "faults": []}
        inputs = pack([replace(case.molecule, id=str(index)) for index, case in enumerate(cases)]) | blanks
        pipeline = Pipeline(self._study, inputs, calculate, audited if audit else None)
        baselines = np.where(np.isnan(known), pipeline.levels.paired(self._pair)[1], known)
        electronic = pipeline.electronic(self._study.described[0][1])
        for index, case in enumerate(cases):
            case.structure, case.baselines = pipeline.geometries[index], baselines[index]
            case.electronic = {program: dict(results[index]) for program, results in electronic.items()}
        for index, place in np.argwhere(np.isnan(baselines)).tolist():
            cases[index].status = f"no free atom for `{list(self._pair.members)[place]}`"
        for index, (_, cause) in pipeline.levels.drops.items():
            cases[index].status = cause

    def _tabled(self) -> dict[Calculation, int]:
        """The calculations that the table can spare, each with its place among the baselines."""
        members = enumerate(self._pair.members.items())
        tabled = self.given.tabled
        return {self._study.calculation(level): at for at, (name, level) in members if level.compute and name in tabled}

    def _needed(self) -> list[Calculation]:
        return [step for step in steps(self._study, self._pair) if step not in self._tabled()]

    def _check_calculators(self) -> None:
        """Refuse a missing program, and one of another version that gives the training molecules other values."""
        needed = self._needed()
        if change := versions.change(self.trained, needed):
            self._runs.overrides = versions.as_trained(self.trained, needed, probing=True)
            cases = [self._case(molecule) for molecule in versions.probes(self.trained)]
            members = self._pair.members.items()
            computed = [bool(level.compute) and name not in self.given.tabled for name, level in members]
            for case, stored in zip(cases, versions.stored_baselines(self.trained), strict=True):
                case.baselines = np.where(computed, np.nan, stored)
            self._compute(cases)
            self.given.warnings.append(versions.verdict(self.trained, change, cases))
        self._runs.overrides = versions.as_trained(self.trained, needed)
