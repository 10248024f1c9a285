"""The baselines and labels that come with new molecules, looked for where training found them."""

from functools import cached_property

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.plausibility import check_scale
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.pipeline.dataset import Levels
from deltaml.pipeline.inputs import check_level
from deltaml.prediction.runs import feature_runs
from deltaml.prediction.table import Cell, Table
from deltaml.prediction.trained import Trained
from deltaml.sheets.text import number
from deltaml.study.level import Level
from deltaml.study.schema import Study
from deltaml.units import ENERGY


def as_read(study: Study, name: str) -> Level:
    """How a level's values are given: as in training, or, for a computed one, as `molecules.csv` shows them."""
    level = study.columns[name]
    return (
        Level(column=name, unit=study.unit, kind=level.own_kind(), property=level.property) if level.compute else level
    )


class Given:
    """A model's levels for new molecules, in kcal/mol and brought to the target's kind. `warnings` are for the user."""

    def __init__(self, trained: Trained, table: Table | None = None, *, labels_only: bool = False) -> None:
        self._trained, self._table = trained, table
        self._study = trained.study
        self._pair = trained.study.pairs[0]
        self._asked: set[str] = set()  # the baselines that were looked for
        self._found: set[str] = set()  # those that some molecule had
        self._passed: set[str] = set()  # the levels of which a batch has passed its checks
        self._labels_only, self._unlabelled = labels_only, False
        self.warnings: list[str] = []

    @cached_property
    def tabled(self) -> dict[str, dict[str, Cell]]:
        """The levels that the table supplies. A run that gives features gives its baseline too."""
        found, runs = {}, feature_runs(self._study, self._pair)
        for name, level in {**self._pair.members, self._pair.target: self._study.declared[self._pair.target]}.items():
            computed = name != self._pair.target and (self._labels_only or self._study.calculation(level) in runs)
            if self._table and not computed and (cells := self._table.cells(self._headers(name), level)):
                found[name] = cells
        return found

    def baselines(self, molecules: list[Molecule]) -> tuple[np.ndarray, list[str]]:
        """Values of shape (n, baselines), NaN where one is to be computed; and why a molecule cannot be predicted."""
        values, faults = np.full((len(molecules), len(self._pair.members)), np.nan), [""] * len(molecules)
        for place, (name, level) in enumerate(self._pair.members.items()):
            if level.compute and name not in self.tabled:
                continue
            cells = self._cells(name, molecules)
            self._asked.add(name)
            if name in self.tabled or any(cell.text for cell in cells):
                self._found.add(name)
            read = self._read(name, cells)
            values[:, place] = self._converted(name, read, molecules)
            objections = self._vetted(name, read, values[:, place], cells, molecules)
            for index, cell in enumerate(cells):
                if objections[index]:
                    fault = f"the baseline `{name}`, {cell.text[:60]}, {objections[index]}"
                elif np.isnan(values[index, place]) and (cell.text or cell.fault or not level.compute):
                    cause = cell.fault or (cell.text and f"`{cell.text[:60]}` is not a number")
                    fault = f"no value for the baseline `{name}`" + (cause and f": {cause}")
                else:
                    continue
                faults[index] = faults[index] or fault
        return values, faults

    def check_found(self) -> None:
        """After the last batch, refuse a request in which no molecule had some baseline."""
        for name in sorted(self._asked - self._found):
            header = self._headers(name)[0]
            raise Refusal(
                f"the baseline `{name}` cannot be computed. Give it in a column `{header}` of --table, or store it "
                f"with each molecule as `{self._stored_keys(name)[0]}`, {self._reading(name)}"
            )

    def labels(self, molecules: list[Molecule]) -> np.ndarray:
        """The target, NaN where it is not given. Implausible labels are set aside, since predictions need none."""
        name = self._pair.target
        if not self._unlabelled:
            cells = self._cells(name, molecules)
            read = self._read(name, cells)
            values = self._converted(name, read, molecules)
            try:
                self._check_first_batch(name, read, values, cells, molecules)
                return values
            except Refusal as error:
                self._unlabelled = True
                self.warnings.append(f"labels were not used: {error}")
        return np.full(len(molecules), np.nan)

    def _headers(self, name: str) -> list[str]:
        """The columns that may hold a level, best first: its training column, unless ambiguous, and its name."""
        column = self._study.declared[name].column
        if not isinstance(column, str) or column == name:
            return [name]
        for other, level in self._pair.members.items():
            if other != name and column in (other, level.column):
                return [name]
        target = self._pair.target
        if name != target and column in (target, self._study.declared[target].column):
            return [name, column]
        return [column, name]

    def _stored_keys(self, name: str) -> list[str]:
        """A value that training took from a table is stored under the level's own name alone."""
        keys = [name] if self._study.declared[name].table else self._headers(name)
        return [key.lower() for key in keys]

    def _cells(self, name: str, molecules: list[Molecule]) -> list[Cell]:
        if name in self.tabled:
            return [self.tabled[name].get(molecule.id, Cell()) for molecule in molecules]
        keys = self._stored_keys(name)
        return [Cell(next(filter(None, map(molecule.info.get, keys)), ""), molecule.origin) for molecule in molecules]

    def _reading(self, name: str) -> str:
        level = as_read(self._study, name)
        return f"as {level.native_kind()} values in {level.unit}{', negated' * level.negate}"

    def _read(self, name: str, cells: list[Cell]) -> np.ndarray:
        """The cells' numbers, in the level's unit and with our sign."""
        sign = -1 if as_read(self._study, name).negate else 1
        return sign * np.array([number(cell.text) for cell in cells])

    def _converted(self, name: str, read: np.ndarray, molecules: list[Molecule]) -> np.ndarray:
        if np.isnan(read).all():
            return read
        level = as_read(self._study, name)
        inputs = pack(molecules) | {"levels": [name], "values": [read * ENERGY[level.unit]]}
        return Levels(self._study, inputs).values(name, level, self._pair.kind)

    def _vetted(
        self, name: str, read: np.ndarray, values: np.ndarray, cells: list[Cell], molecules: list[Molecule]
    ) -> list[str]:
        """Why each value cannot be this baseline's. A first batch that is wrong as a whole is refused."""
        level = as_read(self._study, name)
        verdict = self._trained.vetters[name].judge(molecules, values, read, level.unit)
        if not verdict.batch:
            sound = np.where([not objection for objection in verdict.rows], read, np.nan)
            self._check_first_batch(name, sound, values, cells, molecules)
            return verdict.rows
        if name not in self._passed:
            place = _first_place(read, cells)
            raise Refusal(
                f"{place}: the values of `{name}` {verdict.batch}. The model takes `{name}` {self._reading(name)}"
            )
        return [
            objection if given else "" for objection, given in zip(verdict.objections, np.isfinite(values), strict=True)
        ]

    def _check_first_batch(
        self, name: str, read: np.ndarray, values: np.ndarray, cells: list[Cell], molecules: list[Molecule]
    ) -> None:
        """A study's checks of unit and kind. Later batches are spared: a short last one must not undo the run."""
        if name in self._passed or np.isnan(read).all():
            return
        try:
            place = f"{_first_place(read, cells)}: level `{name}`"
            check_level(read, name, as_read(self._study, name), molecules, place)
            if self._pair.kind == "intensive":
                usual = np.full(len(values), np.median(np.abs(self._trained.task.labels)))
                check_scale(usual, values, (f"{self._pair.target} in training", name))
        except Refusal as error:
            cause = str(error).split(". ")[0].removesuffix(": check each one's `unit`")
            raise Refusal(f"{cause}. The model takes `{name}` {self._reading(name)}") from None
        self._passed.add(name)


def _first_place(read: np.ndarray, cells: list[Cell]) -> str:
    return cells[int(np.isfinite(read).argmax())].place
