"""Every level of a study, with the status of each molecule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from deltaml.levels.calculators import Calculation, relaxation
from deltaml.levels.kinds import Kind, by_number, convert
from deltaml.levels.plausibility import check_scale
from deltaml.levels.relaxation import Relaxed, audit, refusal
from deltaml.levels.workers import Outcome
from deltaml.molecules.ground_states import atom_multiplicity
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat, unpack
from deltaml.storage.hdf import Record
from deltaml.study.level import Level
from deltaml.study.schema import Pair, Study
from deltaml.units import ENERGY

Calculate = Callable[[Calculation, Sequence[Molecule]], list[Outcome]]
Audit = Callable[[Calculate, Calculation, Sequence[Molecule], Sequence[Molecule | str]], list[str]]
"""`changes`, or what stands in for it."""


def relaxed(calculate: Calculate, step: Calculation | None, molecules: Sequence[Molecule]) -> list[Molecule | str]:
    """Each molecule after the relaxation `step`, if there is one, or the reason why that failed."""
    if step is None:
        return list(molecules)
    return [
        f"{step.method} relaxation failed: {outcome.failure}"
        if outcome.failure
        else replace(molecule, positions=outcome.arrays["positions"])
        for molecule, outcome in zip(molecules, calculate(step, molecules), strict=True)
    ]


def changes(
    calculate: Calculate, step: Calculation, molecules: Sequence[Molecule], minima: Sequence[Molecule | str]
) -> list[str]:
    """For each molecule, why what `relaxed` gave cannot stand for it; or nothing."""

    def energies(structures: Sequence[Molecule]) -> list[float]:
        outcomes = calculate(replace(step, task="energy"), structures)
        return [float(outcome.arrays.get("value", np.nan)) for outcome in outcomes]

    ends = zip(molecules, minima, strict=True)
    done = {index: Relaxed(given, end) for index, (given, end) in enumerate(ends) if not isinstance(end, str)}
    causes = dict(zip(done, audit(list(done.values()), energies), strict=True))
    return [refusal(step.method, causes[index]) if causes.get(index) else "" for index in range(len(molecules))]


def outcomes_at(calculate: Calculate, calculation: Calculation, geometries: Sequence[Molecule | str]) -> list[Outcome]:
    """The calculation at each of the geometries that `relaxed` gave."""
    found = iter(calculate(calculation, [item for item in geometries if not isinstance(item, str)]))
    return [Outcome(failure=item) if isinstance(item, str) else next(found) for item in geometries]


class Levels:
    """A study's levels on its `inputs`. Without `calculate`, computed levels are blank and drop nothing.

    Without `audited`, a relaxation may turn a structure into any other that has its bonds.
    """

    def __init__(
        self, study: Study, inputs: Record, calculate: Calculate | None = None, audited: Audit | None = None
    ) -> None:
        self.study = study
        self.inputs = inputs
        self.molecules = unpack(inputs)
        self.flat = Flat(inputs["offsets"], inputs["numbers"], inputs["positions"])
        self._calculate, self._audited = calculate, audited
        self._geometries: dict[str, list[Molecule | str]] = {}
        self._changed: dict[str, dict[int, str]] = {}
        self._outcomes: dict[Calculation, list[Outcome]] = {}

    def geometries(self, geometry: str) -> list[Molecule | str]:
        """The molecules at a `geometry` setting, or for each the reason why there is none."""
        if not self._calculate:
            return list(self.molecules)
        if geometry not in self._geometries:
            step = relaxation(geometry, self.study.timeout)
            self._geometries[geometry] = relaxed(self._calculate, step, self.molecules)
        return self._geometries[geometry]

    def changed(self, geometry: str) -> dict[int, str]:
        """The molecules that a `geometry` setting turns into other structures, each with the cause."""
        step = relaxation(geometry, self.study.timeout)
        if not (step and self._calculate and self._audited):
            return {}
        if geometry not in self._changed:
            causes = self._audited(self._calculate, step, self.molecules, self.geometries(geometry))
            self._changed[geometry] = {index: cause for index, cause in enumerate(causes) if cause}
        return self._changed[geometry]

    def outcomes(self, calculation: Calculation) -> list[Outcome]:
        """The calculation's outcome for each molecule."""
        if not self._calculate:
            return [Outcome()] * len(self.molecules)
        if calculation not in self._outcomes:
            geometries = self.geometries(calculation.geometry)
            self._outcomes[calculation] = outcomes_at(self._calculate, calculation, geometries)
        return self._outcomes[calculation]

    def values(self, name: str, level: Level, wanted: Kind | None = None) -> np.ndarray:
        """A level in kcal/mol, NaN where it has no value, brought as near as it can be to `wanted`, or its own kind."""
        if level.compute:
            calculation = self.study.calculation(level)
            outcomes = self.outcomes(calculation)
            values = np.array([outcome.arrays.get("value", np.nan) for outcome in outcomes], dtype=float)
            values[list(self.changed(calculation.geometry))] = np.nan
        else:
            values = self.inputs["values"][self.inputs["levels"].index(name)]
        kind = level.reaches(wanted or level.own_kind())
        return convert(values, level.native_kind(), kind, self.flat, lambda: self.free_atoms(level))

    def free_atoms(self, level: Level) -> np.ndarray:
        """A level's total energies of ground-state atoms, by atomic number."""
        energies = by_number(level.atoms or {}) * ENERGY[level.unit]
        if level.compute and self._calculate:
            elements = np.unique(self.flat.numbers)
            atoms = [Molecule("atom", np.array([z]), np.zeros((1, 3)), 0, atom_multiplicity(z)) for z in elements]
            outcomes = self._calculate(self.study.calculation(level), atoms)
            energies[elements] = [outcome.arrays.get("value", np.nan) for outcome in outcomes]
        return energies

    def paired(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """The target, of shape (n,), and the baselines brought to its kind, of shape (n, baselines)."""
        target = self.values(pair.target, self.study.declared[pair.target])
        baselines = [self.values(name, level, pair.kind) for name, level in pair.members.items()]
        return target, np.reshape(baselines, (len(baselines), len(target))).T

    @cached_property
    def drops(self) -> dict[int, tuple[str, str]]:
        """The place and cause of the first fault of each dropped molecule."""
        drops: dict[int, tuple[str, str]] = {}
        for index, place, _, cause in self.inputs["faults"]:
            drops.setdefault(index, (place, cause))
        for index, item in enumerate(self.geometries(self.study.geometry)):
            if isinstance(item, str):
                drops.setdefault(index, ("", item))
        for geometry in dict.fromkeys([self.study.geometry, *(step.geometry for step in self.study.calculations)]):
            for index, cause in self.changed(geometry).items():
                drops.setdefault(index, ("", cause))
        for calculation, name in self.study.calculations.items():
            for index, outcome in enumerate(self.outcomes(calculation)):
                if outcome.failure:
                    drops.setdefault(index, ("", f"{name} failed: {outcome.failure}"))
        for pair in self.study.pairs:
            target, baselines = self.paired(pair)
            for (name, level), values in zip(pair.members.items(), baselines.T, strict=True):
                if self._calculate or not level.compute:
                    cause = f"no free atom for `{name}`" if level.compute else f"no value for the baseline `{name}`"
                    for index in np.flatnonzero(np.isnan(values) & ~self.unlabelled).tolist():
                        drops.setdefault(index, ("", cause))
                if level.native_kind() == "total" and not level.compute:
                    electrons = self.flat.totals(self.flat.numbers) - self.inputs["states"][:, 0]
                    for index in np.flatnonzero((self.values(name, level, "total") == 0) & (electrons > 0)).tolist():
                        drops.setdefault(
                            index, ("", f"the baseline `{name}` is exactly zero, as a failed job leaves it")
                        )
                if pair.kind in ("formation", "intensive") and level.native_kind() == pair.kind:
                    check_scale(target, values, (pair.target, name))
        return dict(sorted(drops.items()))

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """Where a target is blank. In a study without targets, any level could be one."""
        blank = np.zeros(len(self.molecules), dtype=bool)
        for name in self.study.targets or self.inputs["levels"]:
            if self._calculate or not self.study.declared[name].compute:
                blank |= np.isnan(self.values(name, self.study.declared[name]))
        return blank

    @cached_property
    def status(self) -> list[str]:
        """`used`, `unlabelled`, or the cause of the drop."""
        return [
            self.drops[index][1] if index in self.drops else "unlabelled" if blank else "used"
            for index, blank in enumerate(self.unlabelled.tolist())
        ]

    @cached_property
    def used(self) -> np.ndarray:
        """The places of the molecules that fits use."""
        return np.flatnonzero([status == "used" for status in self.status])

    @cached_property
    def notes(self) -> list[tuple[str, str, str]]:
        """The id, place and cause of each dropped molecule and unmatched row."""
        dropped = [(self.molecules[index].id, *fault) for index, fault in self.drops.items()]
        return dropped + [(name, place, cause) for place, name, cause in self.inputs["unmatched"]]

    def summary(self, most: int | None = None) -> str:
        """The counts, and the first `most` drops by name."""
        lines = [
            f"{len(self.molecules)} molecules: {len(self.used)} used, {self.status.count('unlabelled')} unlabelled, "
            f"{len(self.drops)} dropped; {len(self.inputs['unmatched'])} table rows match no molecule"
        ]
        lines += [f"  {name}: {cause}" + (f" ({place})" if place else "") for name, place, cause in self.notes[:most]]
        if most is not None and len(self.notes) > most:
            lines.append(f"  and {len(self.notes) - most} more, in tables/dropped.csv")
        return "\n".join(lines)
