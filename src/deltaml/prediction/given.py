"""The baselines and labels that come with new molecules: from a table, or stored with each."""

from functools import cached_property

import numpy as np

from deltaml.errors import Refusal
from deltaml.inputs import check_level
from deltaml.levels.plausibility import check_scale
from deltaml.levels.values import Levels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.prediction.runs import feature_runs
from deltaml.prediction.table import Cell, Table
from deltaml.prediction.trained import Trained
from deltaml.study.level import Level
from deltaml.study.schema import Study
from deltaml.text import number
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
        self._checked: set[str] = set()
        self._labels_only, self._unlabelled = labels_only, False
        self.warnings: list[str] = []

    @cached_property
    def tabled(self) -> dict[str, dict[str, Cell]]:
        """The levels that the table supplies. A run that gives features gives its baseline too."""
        found, runs = {}, feature_runs(self._study, self._pair)
        for name, level in {**self._pair.members, self._pair.target: self._study.declared[self._pair.target]}.items():
            computed = name != self._pair.target and (self._labels_only or self._study.calculation(level) in runs)
            if self._table and not computed and (cells := self._table.cells(self._names(name), level)):
                found[name] = cells
        if self._table and not found:
            self.warnings.append(f"no baseline or label was taken from {self._table.path.name}")
        return found

    def baselines(self, molecules: list[Molecule]) -> tuple[np.ndarray, list[str]]:
        """Values of shape (n, baselines), NaN where one is to be computed; and why a molecule cannot be predicted."""
        values, faults = np.full((len(molecules), len(self._pair.members)), np.nan), [""] * len(molecules)
        for place, (name, level) in enumerate(self._pair.members.items()):
            if level.compute and name not in self.tabled:
                continue
            cells = self._cells(name, molecules)
            if name not in self.tabled and name not in self._checked and not any(cell.text for cell in cells):
                raise Refusal(
                    f"the baseline `{name}` cannot be computed. Give it in a column `{name}` of --table, or store it "
                    f"with each molecule under that name, {self._reading(name)}"
                )
            values[:, place] = self._values(name, cells, molecules)
            for index in np.flatnonzero(np.isnan(values[:, place])).tolist():
                text, _, fault = cells[index]
                if text or fault or not level.compute:
                    cause = fault or (text and f"`{text[:60]}` is not a number")
                    faults[index] = faults[index] or f"no value for the baseline `{name}`" + (cause and f": {cause}")
        return values, faults

    def labels(self, molecules: list[Molecule]) -> np.ndarray:
        """The target, NaN where it is not given. Implausible labels are set aside, since predictions need none."""
        if not self._unlabelled:
            try:
                return self._values(self._pair.target, self._cells(self._pair.target, molecules), molecules)
            except Refusal as error:
                self._unlabelled = True
                self.warnings.append(f"labels were not used: {error}")
        return np.full(len(molecules), np.nan)

    def _names(self, name: str) -> list[str]:
        """The level's name, then its training column, unless that may as well mean another baseline."""
        column = self._study.declared[name].column
        others = [(other, level.column) for other, level in self._pair.members.items() if other != name]
        shared = any(column in names for names in others)
        return list(dict.fromkeys([name, column])) if isinstance(column, str) and not shared else [name]

    def _cells(self, name: str, molecules: list[Molecule]) -> list[Cell]:
        if name in self.tabled:
            return [self.tabled[name].get(molecule.id, Cell()) for molecule in molecules]
        first, *_, last = [key.lower() for key in self._names(name)] * 2
        return [
            Cell(molecule.info.get(first) or molecule.info.get(last, ""), molecule.origin) for molecule in molecules
        ]

    def _reading(self, name: str) -> str:
        level = as_read(self._study, name)
        return f"as {level.native_kind()} values in {level.unit}{', negated' * level.negate}"

    def _values(self, name: str, cells: list[Cell], molecules: list[Molecule]) -> np.ndarray:
        level = as_read(self._study, name)
        read = np.array([number(cell.text) for cell in cells]) * (-1 if level.negate else 1)
        if np.isnan(read).all():
            return read
        inputs = pack(molecules) | {"levels": [name], "values": [read * ENERGY[level.unit]]}
        values = Levels(self._study, inputs).values(name, level, self._pair.kind)
        if name not in self._checked:  # on the first batch alone: a short last one must not undo the run
            place = f"{cells[int(np.isfinite(read).argmax())].place}: level `{name}`"
            try:
                check_level(read, name, level, molecules, place)
                if self._pair.kind == "intensive":
                    usual = np.full(len(values), np.median(np.abs(self._trained.task.labels)))
                    check_scale(usual, values, (f"{self._pair.target} in training", name))
            except Refusal as error:
                cause = str(error).split(". ")[0].removesuffix(": check each one's `unit`")
                raise Refusal(f"{cause}. The model takes `{name}` {self._reading(name)}") from None
            self._checked.add(name)
        return values
