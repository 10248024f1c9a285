"""The baselines and labels that come with new molecules, looked for where training found them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.kinds import DIFFERENCES
from deltaml.levels.plausibility import check_scale
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.outputs.conditions import condition_objection
from deltaml.molecules.packing import flatten
from deltaml.pipeline.joining import check_level
from deltaml.prediction.table import Cell, Table
from deltaml.prediction.trained import Trained
from deltaml.sheets.text import number
from deltaml.study.level import Level
from deltaml.units import ENERGY

_QUOTED = 60  # characters of a cell


class Supplied(NamedTuple):
    """`values` of shape (n, baselines), NaN where one is to be computed, and why each molecule cannot be predicted."""

    values: np.ndarray
    faults: list[str]


class _Batch(NamedTuple):
    """One level of some molecules: its cells, their `numbers` with our sign, and the `values` of the target's kind."""

    name: str
    molecules: list[Molecule]
    cells: list[Cell]
    numbers: np.ndarray
    values: np.ndarray

    @property
    def first_origin(self) -> str:
        return self.cells[int(np.isfinite(self.numbers).argmax())].place


class Given:
    """A model's levels for new molecules, in kcal/mol and brought to the target's kind. `warnings` are for the user."""

    def __init__(self, trained: Trained, table: Table | None = None, *, labels_only: bool = False) -> None:
        self.warnings: list[str] = []
        self._trained = trained
        self._recipe = trained.recipe
        self._levels = self._recipe.baseline_levels | {self._recipe.target: self._recipe.target_level}
        self._levels = {name: level for name, level in self._levels.items() if level.kind != "reaction"}
        self._levels = {name: level for name, level in self._levels.items() if level.has_values}
        self._table = table
        self._labels_only = labels_only
        self._labels_refused = False
        self._asked: set[str] = set()  # the baselines that were looked for
        self._found: set[str] = set()  # those that some molecule had
        self._passed: set[str] = set()  # the levels of which a batch has passed its checks

    @cached_property
    def tabled(self) -> dict[str, dict[str, Cell]]:
        """The levels that the table supplies."""
        if not self._table:
            return {}
        names = [name for name in self._levels if not self._is_always_computed(name)]
        found = {name: self._table.cells(self._headers(name), self._levels[name]) for name in names}
        return {name: cells for name, cells in found.items() if cells}

    def baselines(self, molecules: list[Molecule]) -> Supplied:
        """Every baseline that is not to be computed."""
        values = np.full((len(molecules), len(self._recipe.baselines)), np.nan)
        faults = [""] * len(molecules)
        for column, (name, level) in enumerate(self._recipe.baseline_levels.items()):
            if level.compute and name not in self.tabled:
                continue
            if level.kind == "reaction":  # it comes with the reactions
                values[:, column] = 0
                continue
            batch = self._batch(name, molecules)
            self._asked.add(name)
            if name in self.tabled or any(cell.text or cell.fault for cell in batch.cells):
                self._found.add(name)
            values[:, column] = batch.values
            for place, objection in enumerate(self._objections(batch)):
                faults[place] = faults[place] or _fault(name, level, batch.cells[place], batch.values[place], objection)
        return Supplied(values, faults)

    def labels(self, molecules: list[Molecule]) -> np.ndarray:
        """The target, NaN where it is not given. Implausible labels are set aside, since predictions need none."""
        if self._recipe.target in self._levels and not self._labels_refused:
            batch = self._batch(self._recipe.target, molecules)
            try:
                self._check_first_batch(batch)
                return batch.values
            except Refusal as error:
                self._labels_refused = True
                self.warnings.append(f"labels were not used: {error}")
        return np.full(len(molecules), np.nan)

    def check_size(self, name: str, column: int, values: np.ndarray) -> None:
        """Refuse differences that are far larger than any of this baseline's in training, as in another unit."""
        training = self._trained.posterior.training
        largest = np.abs(training.observe(training.sites.baselines[:, column])).max()
        known = np.abs(values[np.isfinite(values)])
        if self._recipe.kind != "relative" and len(known) and np.median(known) > 2 * largest:
            unit = self._recipe.levels[name].unit
            raise Refusal(f"the values of `{name}` are far larger than in training. The model takes them in {unit}")

    def check_found(self) -> None:
        """After the last batch, refuse a request in which no molecule had some baseline."""
        if missing := self._asked - self._found:
            name = min(missing)
            raise Refusal(
                f"the baseline `{name}` cannot be computed. Give it in a column `{self._headers(name)[0]}` of --table, "
                f"or store it with each molecule as `{self._stored_keys(name)[0]}`, {self._expected_form(name)}"
            )

    def _is_always_computed(self, name: str) -> bool:
        """A run that gives features or forces gives its baseline too."""
        if name == self._recipe.target:
            return False
        protocol = self._recipe.protocol
        level = self._levels[name]
        feature_runs = [protocol.feature_run(method) for method in self._recipe.description.features]
        of_fragments_too = self._recipe.kind == "interaction"
        needs_run = bool(level.compute) and (
            of_fragments_too or protocol.gradients or protocol.calculation(level) in feature_runs
        )
        return self._labels_only or needs_run

    def _as_written(self, name: str) -> Level:
        """How a level's values are given: as in training, or, for a computed one, as `molecules.csv` shows them."""
        level = self._levels[name]
        if level.compute:
            return Level(column=name, unit=self._recipe.unit, kind=level.own_kind(), property=level.property)
        return level

    def _expected_form(self, name: str) -> str:
        level = self._as_written(name)
        negated = ", negated" if level.negate else ""
        return f"as {level.native_kind()} values in {level.unit}{negated}"

    def _headers(self, name: str) -> list[str]:
        """The columns that may hold a level, best first: its training column, unless ambiguous, and its name."""
        column = self._levels[name].column
        if not isinstance(column, str) or column == name:
            return [name]
        for other, level in self._recipe.baseline_levels.items():
            if other != name and column in (other, level.column):
                return [name]
        target = self._recipe.target
        if name != target and column in (target, self._recipe.target_level.column):
            return [name, column]
        return [column, name]

    def _stored_keys(self, name: str) -> list[str]:
        """A value that training took from a table is stored under the level's own name alone."""
        keys = [name] if self._levels[name].table else self._headers(name)
        return [key.lower() for key in keys]

    def _batch(self, name: str, molecules: list[Molecule]) -> _Batch:
        if name in self.tabled:
            cells = [self.tabled[name].get(molecule.id, Cell()) for molecule in molecules]
        else:
            keys = self._stored_keys(name)
            conditions = self._trained.notes["conditions"].get(name)
            cells = [_stored_cell(molecule, keys, conditions) for molecule in molecules]
        level = self._as_written(name)
        sign = -1 if level.negate else 1
        numbers = sign * np.array([number(cell.text) for cell in cells])
        if np.isnan(numbers).all():
            return _Batch(name, molecules, cells, numbers, numbers)
        values = level.converted(numbers * ENERGY[level.unit], self._recipe.site_kind, flatten(molecules))
        return _Batch(name, molecules, cells, numbers, values)

    def _objections(self, batch: _Batch) -> list[str]:
        """Why each value cannot be this baseline's. A first batch that is wrong as a whole is refused."""
        name = batch.name
        if self._levels[name].kind in DIFFERENCES:  # the bond graph says nothing of these
            if name not in self._passed:
                self.check_size(name, self._recipe.baselines.index(name), batch.values)
                self._passed.add(name)
            return [""] * len(batch.values)
        vetter = self._trained.vetters[name]
        verdict = vetter.judge(batch.molecules, batch.values, batch.numbers, self._as_written(name).unit)
        if not verdict.batch:
            sound = np.where([not objection for objection in verdict.rows], batch.numbers, np.nan)
            self._check_first_batch(batch._replace(numbers=sound))
            return verdict.rows
        if name not in self._passed:
            raise Refusal(
                f"{batch.first_origin}: the values of `{name}` {verdict.batch}. "
                f"The model takes `{name}` {self._expected_form(name)}"
            )
        given = np.isfinite(batch.values)
        return [objection if given[place] else "" for place, objection in enumerate(verdict.objections)]

    def _check_first_batch(self, batch: _Batch) -> None:
        """A study's checks of unit and kind. Later batches are spared: a short last one must not undo the run."""
        name = batch.name
        if name in self._passed or np.isnan(batch.numbers).all():
            return
        try:
            origin = f"{batch.first_origin}: level `{name}`"
            check_level(batch.numbers, name, self._as_written(name), batch.molecules, origin)
            if self._recipe.intensive:
                usual = np.full(len(batch.values), np.median(np.abs(self._trained.posterior.training.values)))
                check_scale(usual, batch.values, (f"{self._recipe.target} in training", name))
        except Refusal as error:
            cause = str(error).split(". ")[0].removesuffix(": check each one's `unit`")
            raise Refusal(f"{cause}. The model takes `{name}` {self._expected_form(name)}") from None
        self._passed.add(name)


def _stored_cell(molecule: Molecule, keys: list[str], conditions: dict[str, float] | None) -> Cell:
    """The molecule's value under the first of the keys that it has, unless it is for other conditions."""
    for key in keys:
        if text := molecule.info.get(key):
            objection = condition_objection(molecule, key, conditions) if conditions else ""
            return Cell("" if objection else text, molecule.origin, objection)
    return Cell("", molecule.origin)


def _fault(name: str, level: Level, cell: Cell, value: float, objection: str) -> str:
    """Why a molecule cannot be predicted with this cell, or nothing. A blank of a computed level is computed."""
    if objection:
        return f"the baseline `{name}`, {cell.text[:_QUOTED]}, {objection}"
    if not np.isnan(value):
        return ""
    missing = f"no value for the baseline `{name}`"
    if cell.fault:
        return f"{missing}: {cell.fault}"
    if cell.text:
        return f"{missing}: `{cell.text[:_QUOTED]}` is not a number"
    return "" if level.compute else missing
