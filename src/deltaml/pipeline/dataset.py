"""Molecules at their geometry, with every level that is read or computed, and the status of each."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.levels.calculation import Calculate, Calculation, Electronic, Outcome
from deltaml.levels.forces import compare_forces
from deltaml.levels.kinds import Kind
from deltaml.levels.plausibility import check_scale
from deltaml.levels.protocol import Structure, free_atoms, outcomes_at, relaxed
from deltaml.molecules.molecule import Molecule
from deltaml.pipeline.inputs import Inputs
from deltaml.sheets.join import Note
from deltaml.study.level import Level
from deltaml.study.recipe import Recipe, Requirements

USED = "used"
UNLABELLED = "unlabelled"

Audit = Callable[[Calculation, Sequence[Molecule], Sequence[Structure]], list[str]]
"""From a relaxation, the molecules and their minima, to why each minimum cannot stand for its molecule; or nothing."""


class LevelValues(NamedTuple):
    """One level of n molecules, in kcal/mol, and NaN where it has no value."""

    values: np.ndarray
    kind: Kind

    @property
    def mask(self) -> np.ndarray:
        """Where it has a value."""
        return ~np.isnan(self.values)


class Dataset:
    """The `inputs`, completed as the `requirements` ask. Each calculation is run when it is first needed.

    Without `calculate`, computed levels are blank and drop nothing. Without `audit`, a relaxation may turn a structure
    into any other that has its bonds. A calculation is not run on the molecules that its mask in `spared` marks.
    """

    def __init__(
        self,
        inputs: Inputs,
        requirements: Requirements,
        calculate: Calculate | None = None,
        audit: Audit | None = None,
        spared: Mapping[Calculation, np.ndarray] | None = None,
    ) -> None:
        self.inputs = inputs
        self.requirements = requirements
        self._protocol = requirements.protocol
        self._calculate = calculate
        self._audit = audit
        self._spared = spared or {}
        self._structures: dict[Calculation, list[Structure]] = {}
        self._changes: dict[Calculation, dict[int, str]] = {}
        self._outcomes: dict[Calculation, list[Outcome]] = {}

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def molecules(self) -> list[Molecule]:
        """As they were given."""
        return self.inputs.molecules

    @cached_property
    def structures(self) -> list[Molecule]:
        """At the protocol's geometry. Where that failed, the given molecule holds its place, and is dropped."""
        relaxed_or_not = zip(self._structures_after(self._protocol.relaxation), self.molecules, strict=True)
        return [structure if isinstance(structure, Molecule) else given for structure, given in relaxed_or_not]

    @cached_property
    def elements(self) -> np.ndarray:
        """The atomic numbers that occur, in order."""
        return np.flatnonzero(np.bincount(self.inputs.flat.numbers))

    def outcomes(self, calculation: Calculation) -> list[Outcome]:
        """The calculation's outcome for each molecule."""
        if not self._calculate:
            return [Outcome()] * len(self)
        if calculation not in self._outcomes:
            structures = list(self._structures_after(calculation.relaxation))
            for place in np.flatnonzero(self._spared.get(calculation, ())).tolist():
                structures[place] = ""  # no structure, and no failure
            self._outcomes[calculation] = outcomes_at(self._calculate, calculation, structures)
        return self._outcomes[calculation]

    def electronic(self, methods: Sequence[str]) -> Electronic:
        """What each method's run gave for each molecule. A failed run gave nothing."""
        runs = [self._protocol.feature_run(method) for method in methods]
        return {run.calculator.feature_prefix: [outcome.arrays for outcome in self.outcomes(run)] for run in runs}

    def level(self, name: str, level: Level | None = None, kind: Kind | None = None) -> LevelValues:
        """One of the requirements' levels, or another `level` under its name, brought as near as it can be to `kind`.

        By default, that is its own kind.
        """
        level = level or self.requirements.levels[name]
        kind = kind or level.own_kind()
        if not level.compute:
            return LevelValues(level.converted(self.inputs.given[name], kind, self.inputs.flat), level.reaches(kind))
        calculation = self._protocol.calculation(level)
        native = np.array([outcome.value for outcome in self.outcomes(calculation)])
        native[list(self._changed_by(calculation.relaxation))] = np.nan
        values = level.converted(native, kind, self.inputs.flat, lambda: self.free_atoms(calculation))
        return LevelValues(values, level.reaches(kind))

    def gradients(self, name: str, level: Level | None = None) -> np.ndarray:
        """A level's gradient in kcal/mol/Å, of shape (atoms, 3) for all molecules. NaN where one has none."""
        level = level or self.requirements.levels[name]
        blank = np.full(self.inputs.flat.positions.shape, np.nan)
        if not level.compute:
            return self.inputs.gradients.get(name, blank)
        outcomes = self.outcomes(self._protocol.calculation(level))
        by_molecule = zip(outcomes, np.split(blank, self.inputs.flat.offsets[1:-1]), strict=True)
        return np.concatenate([outcome.arrays.get("gradient", missing) for outcome, missing in by_molecule])

    def has_gradient(self, name: str, level: Level | None = None) -> np.ndarray:
        """A mask of the molecules for which the level has a whole one."""
        return np.isfinite(self.inputs.flat.totals(self.gradients(name, level)).sum(axis=1))

    def row_values(self, name: str, level: Level | None = None, kind: Kind | None = None) -> np.ndarray:
        """`level`, for each row: where rows are sums over molecules, the same sums of it."""
        level = level or self.requirements.levels[name]
        if level.is_given_by_row:
            return self.inputs.given.get(name, np.full(len(self.row_ids), np.nan))
        values = self.level(name, level, kind).values
        return self.inputs.sums.totals(values) if self.inputs.sums else values

    def baselines(self, recipe: Recipe) -> np.ndarray:
        """The recipe's baselines, of shape (molecules, baselines). One that is given for whole rows is zero here."""
        columns = [
            np.zeros(len(self)) if level.is_given_by_row else self.level(name, level, recipe.site_kind).values
            for name, level in recipe.baseline_levels.items()
        ]
        return np.reshape(columns, (len(columns), len(self))).T

    @property
    def row_ids(self) -> list[str]:
        """A row is what can have a label: a molecule, a reaction or a complex."""
        return self.inputs.sums.ids if self.inputs.sums else self.inputs.ids

    @cached_property
    def row_molecules(self) -> list[Molecule]:
        """The molecule that stands for each row, under the row's id."""
        sums = self.inputs.sums
        if not sums:
            return self.molecules
        return [
            replace(self.molecules[place], id=name) for name, place in zip(sums.ids, sums.representatives, strict=True)
        ]

    @property
    def row_noun(self) -> str:
        """What the rows are, in the plural."""
        nouns = {"reaction": "reactions", "interaction": "complexes"}
        return nouns.get(str(self.requirements.differences), "molecules")

    @cached_property
    def molecule_drops(self) -> dict[int, Note]:
        """The first fault of each molecule that cannot be used, by its place."""
        drops: dict[int, Note] = {}
        for fault in self.inputs.faults:
            drops.setdefault(fault.place, fault.note)
        for place, cause in (*self._failures(), *self._zero_totals()):
            drops.setdefault(place, Note("", self.inputs.ids[place], cause))
        return drops

    @cached_property
    def drops(self) -> dict[int, Note]:
        """The first fault of each dropped row."""
        drops: dict[int, Note] = {}
        for fault in self.inputs.row_faults:
            drops.setdefault(fault.place, fault.note)
        for row, note in self._drops_of_members():
            drops.setdefault(row, note)
        for row, cause in (*self._missing_baselines(), *self._doubtful_forces(drops)):
            drops.setdefault(row, Note("", self.row_ids[row], cause))
        return dict(sorted(drops.items()))

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """The rows in which a target has no value. Without targets, any level that is read could be one."""
        blank = np.zeros(len(self.row_ids), dtype=bool)
        for name in self.requirements.targets or self.inputs.given:
            if self._is_available(self.requirements.levels[name]):
                lacking = np.isnan(self.row_values(name))
                blank |= lacking & ~self.has_gradient(name) if self.requirements.forces_suffice else lacking
        return blank

    @cached_property
    def kept(self) -> np.ndarray:
        """All rows but the dropped ones."""
        return np.setdiff1d(np.arange(len(self.row_ids)), np.array(list(self.drops), dtype=int))

    @cached_property
    def used(self) -> np.ndarray:
        """The kept rows that have every target. All fits share them, and so their folds."""
        return self.kept[~self.unlabelled[self.kept]]

    @cached_property
    def status(self) -> list[str]:
        """For each row: `used`, `unlabelled`, or the cause of its drop."""
        status = [UNLABELLED if blank else USED for blank in self.unlabelled.tolist()]
        for row, note in self.drops.items():
            status[row] = note.cause
        return status

    @property
    def notes(self) -> list[Note]:
        """The dropped rows, then the table rows that match none."""
        return [*self.drops.values(), *self.inputs.unmatched]

    def check_usable(self) -> None:
        """Refuse a set in which no row is left."""
        if not len(self.used):
            raise Refusal(f"no {'label' if self.inputs.sums else 'molecule'} is left to use. {self.summary(10)}")

    def summary(self, most: int | None = None) -> str:
        """The counts, and the first `most` of the `notes`."""
        unlabelled = len(self.kept) - len(self.used)
        lines = [
            f"{len(self.row_ids)} {self.row_noun}: {len(self.used)} used, {unlabelled} unlabelled, "
            f"{len(self.drops)} dropped; {len(self.inputs.unmatched)} table rows match no molecule"
        ]
        notes = self.notes
        for note in notes[:most]:
            origin = f" ({note.place})" if note.place else ""
            lines.append(f"  {note.id}: {note.cause}{origin}")
        if most is not None and len(notes) > most:
            lines.append(f"  and {len(notes) - most} more")
        return "\n".join(lines)

    def _drops_of_members(self) -> Iterator[tuple[int, Note]]:
        sums = self.inputs.sums
        if not sums:
            yield from self.molecule_drops.items()
            return
        for row, name in enumerate(sums.ids):
            for note in filter(None, map(self.molecule_drops.get, sums.members(row))):
                yield row, note if note.id == name else Note(note.place, name, f"`{note.id}`: {note.cause}")

    def _is_available(self, level: Level) -> bool:
        return not level.compute or self._calculate is not None

    def _structures_after(self, relaxation: Calculation | None) -> Sequence[Structure]:
        if not (relaxation and self._calculate):
            return self.molecules
        if relaxation not in self._structures:
            self._structures[relaxation] = relaxed(self._calculate, relaxation, self.molecules)
        return self._structures[relaxation]

    def _changed_by(self, relaxation: Calculation | None) -> dict[int, str]:
        """The molecules that a relaxation turns into other structures, each with the cause."""
        if not (relaxation and self._audit):
            return {}
        if relaxation not in self._changes:
            causes = self._audit(relaxation, self.molecules, self._structures_after(relaxation))
            self._changes[relaxation] = {place: cause for place, cause in enumerate(causes) if cause}
        return self._changes[relaxation]

    def free_atoms(self, calculation: Calculation) -> np.ndarray:
        """The calculation's values for ground-state atoms, by atomic number."""
        energies = np.full(len(chemical_symbols), np.nan)
        if self._calculate:
            outcomes = self._calculate(calculation, free_atoms(self.elements.tolist()))
            energies[self.elements] = [outcome.value for outcome in outcomes]
        return energies

    def _failures(self) -> Iterator[tuple[int, str]]:
        """The place and cause of each relaxation or single point that gave no usable result."""
        for place, structure in enumerate(self._structures_after(self._protocol.relaxation)):
            if isinstance(structure, str):
                yield place, structure
        for relaxation in self.requirements.relaxations:
            yield from self._changed_by(relaxation).items()
        for calculation, name in self.requirements.calculations.items():
            for place, outcome in enumerate(self.outcomes(calculation)):
                if outcome.failure:
                    yield place, f"{name} failed: {outcome.failure}"

    def _missing_baselines(self) -> Iterator[tuple[int, str]]:
        """The row and cause of each baseline that a label lacks. One unlike its target in scale is refused."""
        one_for_all_models = {(recipe.target, recipe.baselines): recipe for recipe in self.requirements.recipes}
        for recipe in one_for_all_models.values():
            for name, level in recipe.baseline_levels.items():
                baseline = self.row_values(name, level, recipe.site_kind)
                if self._is_available(level):
                    cause = f"no free atom for `{name}`" if level.compute else f"no value for the baseline `{name}`"
                    for row in np.flatnonzero(np.isnan(baseline) & ~self.unlabelled).tolist():
                        yield row, cause
                if recipe.kind in ("formation", "intensive") and level.native_kind() == recipe.kind:
                    check_scale(self.row_values(recipe.target), baseline, (recipe.target, name))

    def _doubtful_forces(self, dropped: Container[int]) -> Iterator[tuple[int, str]]:
        """The place and cause of each baseline without forces, and of forces that are unlike the first baseline's.

        Forces in another unit, or of the other sign, are refused.
        """
        for recipe in filter(lambda recipe: recipe.differentiable, self.requirements.recipes):
            for name, level in recipe.baseline_levels.items():
                if not level.compute:
                    for place in np.flatnonzero(~self.has_gradient(name) & ~self.unlabelled).tolist():
                        yield place, f"no forces for the baseline `{name}`"
            if recipe.baselines:
                first, *others = recipe.baselines
                sound = np.array([place not in dropped for place in range(len(self))])
                reference = self.gradients(first, recipe.baseline_levels[first])
                for name in (recipe.target, *others):
                    if not (recipe.levels[name].compute and recipe.levels[first].compute):
                        gradients = self.gradients(name, recipe.levels[name])
                        yield from compare_forces(gradients, reference, self.inputs.flat, sound, (name, first))

    def _zero_totals(self) -> Iterator[tuple[int, str]]:
        """The place and cause of each total energy of a baseline or a target that was read as zero."""
        roles = {name: "baseline" for recipe in self.requirements.recipes for name in recipe.baselines}
        roles |= dict.fromkeys(self.requirements.targets, "target")
        for name, role in roles.items():
            level = self.requirements.levels[name]
            if level.native_kind() == "total" and not level.compute:
                for place in np.flatnonzero((self.inputs.given[name] == 0) & self._have_electrons).tolist():
                    yield place, f"the {role} `{name}` is exactly zero, as a failed job leaves it"

    @cached_property
    def _have_electrons(self) -> np.ndarray:
        flat = self.inputs.flat
        charges = self.inputs.packed.states[:, 0]
        return flat.totals(flat.numbers) > charges
