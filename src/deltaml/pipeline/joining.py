"""From molecules to their `Inputs`: settle each one's charge and spin, and join and check its levels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.forces import gradient_fault
from deltaml.levels.kinds import by_number, convert
from deltaml.levels.plausibility import check_kind
from deltaml.molecules.complexes import fragments_of
from deltaml.molecules.declarations import alternatives
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.outputs.conditions import shared_conditions
from deltaml.molecules.packing import Packed, flatten
from deltaml.molecules.reactions import Reaction, imbalance
from deltaml.molecules.states import UnstatedState, settle
from deltaml.molecules.xyz import CLASH
from deltaml.pipeline.inputs import Fault, Inputs
from deltaml.pipeline.sums import Sums
from deltaml.sheets.join import Column, Note, join_column
from deltaml.sheets.text import number
from deltaml.study.fields import nearest
from deltaml.study.level import Level, Source
from deltaml.study.recipe import Requirements
from deltaml.units import ENERGY

_BLANKS = ("", "nan", "none")
_TESTED = ("test", "testing", "true", "t", "yes", "1", "1.0")
_NOT_TESTED = ("", "train", "training", "val", "valid", "validation", "false", "f", "no", "0", "0.0")


class Joiner:
    """`molecules` may be a sample: those at the places `chosen` among `all_ids`, which table rows may name."""

    def __init__(
        self, molecules: list[Molecule], all_ids: Sequence[str] | None = None, chosen: Sequence[int] | None = None
    ) -> None:
        self._molecules = molecules
        self._all_ids = all_ids or [molecule.id for molecule in molecules]
        self._chosen = list(range(len(molecules)) if chosen is None else chosen)
        self._faults: list[Fault] = []
        self._row_faults: list[Fault] = []
        self._reactions: Sequence[Reaction] = ()
        self._unmatched: dict[Note, None] = {}
        self._conditions: dict[str, dict[str, float]] = {}

    def inputs(
        self,
        requirements: Requirements,
        states: Mapping[str, int | Source | None],
        arrays: Mapping[str, np.ndarray] | None = None,
        reactions: Sequence[Reaction] = (),
    ) -> Inputs:
        """`states` says where `charge` and `multiplicity` come from. Levels in `arrays` are given, in their unit."""
        self._reactions = reactions
        for place, molecule in enumerate(self._molecules):
            if cause := molecule.info.get("failed"):
                self._drop(place, molecule.origin, cause)
        self._settle_states(states)
        sums = None
        fragments: list[Molecule] = []
        if requirements.differences == "reaction":
            sums = self._reaction_sums()
        elif requirements.differences == "interaction":
            sums, fragments = self._complex_sums()
        given = {}
        gradients = {}
        for name, level in requirements.given_levels.items():
            if level.is_given_by_row and level.kind != requirements.differences:
                continue
            if requirements.may_lack_labels and self._is_yet_to_come(level):
                level = level.model_copy(update={"column": None, "forces": None})
            if arrays and name in arrays:
                check_level(arrays[name], name, level, self._molecules, f"`{name}`")
                given[name] = arrays[name] * ENERGY[level.unit]
            else:
                given[name] = self._level(name, level)
            if not level.is_given_by_row:
                given[name] = np.append(given[name], np.full(len(fragments), np.nan))
            if level.forces and requirements.protocol.gradients:
                gradients[name] = self._gradients(name, level)
        groups = self._groups(requirements.groups, sums) if requirements.groups else None
        if groups and requirements.differences == "relative":
            self._drop_strangers(groups)
        classes = self._column(requirements.classes, "explore.classes").cells if requirements.classes else None
        test_rows = self._test_rows(requirements.test, sums) if isinstance(requirements.test, Source) else []
        packed = Packed.of([*self._molecules, *fragments])
        unmatched = list(self._unmatched)
        return Inputs(
            packed,
            given,
            self._conditions,
            groups,
            classes,
            self._faults,
            unmatched,
            sums=sums,
            row_faults=self._row_faults,
            gradients=gradients,
            test_rows=test_rows,
        )

    def _is_yet_to_come(self, level: Level) -> bool:
        """Whether no molecule stores the level, nor any number or array whose name the study may have mistyped."""
        if level.table:
            return False
        wanted = [str(level.column).lower(), *([level.forces.array.lower()] if level.forces else [])]
        stored = {name for molecule in self._molecules for name in (*molecule.info, *molecule.vectors)}
        return not any(get_close_matches(name, stored) for name in wanted)

    def _reaction_sums(self) -> Sums:
        """A reaction's largest molecule comes first, and of equal ones a product."""
        place_of = {molecule.id: place for place, molecule in enumerate(self._molecules)}
        rows = []
        for row, reaction in enumerate(self._reactions):
            terms = {place_of[name]: count for name, count in reaction.coefficients.items() if count}
            cause = reaction.fault or imbalance((self._molecules[place], count) for place, count in terms.items())
            if cause or not terms:
                self._row_faults.append(Fault(row, Note(reaction.place, reaction.id, cause or "nothing reacts")))
                terms = {0: 1.0}
            by_size = sorted(terms.items(), key=lambda term: (-len(self._molecules[term[0]].numbers), -term[1]))
            rows.append(dict(by_size))
        return Sums.of([reaction.id for reaction in self._reactions], rows)

    def _complex_sums(self) -> tuple[Sums, list[Molecule]]:
        """Each complex less its fragments, and those, which follow the complexes among the molecules."""
        fragments: list[Molecule] = []
        rows = []
        for place, molecule in enumerate(self._molecules):
            first = len(self._molecules) + len(fragments)
            try:
                fragments += fragments_of(molecule)
            except Refusal as error:
                self._drop(place, molecule.origin, str(error))
            rows.append({place: 1.0} | dict.fromkeys(range(first, len(self._molecules) + len(fragments)), -1.0))
        return Sums.of([molecule.id for molecule in self._molecules], rows), fragments

    def _drop_strangers(self, groups: list[str]) -> None:
        """Relative energies mean nothing between formulas or charges, so a group keeps its commonest."""
        compositions = [(molecule.formula, molecule.charge) for molecule in self._molecules]
        commonest: dict[str, tuple[str, int]] = {}
        for (group, composition), _ in Counter(zip(groups, compositions, strict=True)).most_common():
            commonest.setdefault(group, composition)
        for place, molecule in enumerate(self._molecules):
            if compositions[place] != commonest[groups[place]]:
                self._drop(place, molecule.origin, "its formula or charge is not that of its group")

    def _reaction_column(self, source: Source) -> Column:
        """The cells of the reactions."""
        assert source.table and source.column is not None
        ids = [reaction.id for reaction in self._reactions]
        column = join_column(source.table, source.column, ids, id_column=source.id_column, sheet=source.sheet)
        unmatched = [note._replace(cause=note.cause.replace("molecule", "reaction")) for note in column.unmatched]
        self._unmatched |= dict.fromkeys(unmatched)
        return column

    def _drop(self, place: int, origin: str, cause: str) -> None:
        self._faults.append(Fault(place, Note(origin, self._molecules[place].id, cause)))

    def _column(self, source: Source, key: str) -> Column:
        """The cells of the molecules. `key` is where the study names the source."""
        if source.column is None:
            raise Refusal(f"{key}: give `column`")
        if not source.table:
            return _stored_column(self._molecules, str(source.column), key)
        whole = join_column(source.table, source.column, self._all_ids, id_column=source.id_column, sheet=source.sheet)
        self._unmatched |= dict.fromkeys(whole.unmatched)
        return Column(
            cells=[whole.cells[index] for index in self._chosen],
            places=[whole.places[index] for index in self._chosen],
            values=whole.values[self._chosen],
            faults={place: whole.faults[index] for place, index in enumerate(self._chosen) if index in whole.faults},
            unmatched=[],
        )

    def _settle_states(self, states: Mapping[str, int | Source | None]) -> None:
        """A number is the default for molecules that declare none. A table must agree with the files."""
        for name, setting in states.items():
            if isinstance(setting, Source):
                self._join_state(name, setting)
            elif setting is not None:
                for molecule in self._molecules:
                    molecule.info[name] = molecule.info.get(name) or str(setting)
        for place, molecule in enumerate(self._molecules):
            try:
                settle(molecule)
            except UnstatedState as doubt:
                self._drop(place, molecule.origin, doubt.cause)

    def _join_state(self, name: str, source: Source) -> None:
        column = self._column(source, f"molecules.{name}")
        for place, (molecule, cell) in enumerate(zip(self._molecules, column.cells, strict=True)):
            origin = column.places[place] or molecule.origin
            own = molecule.info.get(name)
            if cell and own and cell != own and number(cell) not in alternatives(own):
                raise Refusal(f"{origin}: `{molecule.id}` has {name} {cell}, but {own} at {molecule.origin}")
            if cell:
                molecule.info[name] = cell
            elif not own:
                self._drop(place, origin, f"no {name} is given")

    def _row_cells(self, source: Source, sums: Sums | None, key: str) -> list[str]:
        """A reaction's cell is in a table of reactions, or is stored with its largest molecule."""
        if self._reactions and source.table and source.column is not None:
            return self._reaction_column(source).cells
        cells = self._column(source, key).cells
        return [cells[place] for place in sums.representatives] if sums and self._reactions else cells

    def _test_rows(self, source: Source, sums: Sums | None) -> list[int]:
        marks = [cell.strip().lower() for cell in self._row_cells(source, sums, "validation.test")]
        if unknown := next((mark for mark in marks if mark not in (*_TESTED, *_NOT_TESTED)), None):
            raise Refusal(f"validation.test: `{source.column}` has `{unknown}`. Write test or train, or true or false")
        return [row for row, mark in enumerate(marks) if mark in _TESTED]

    def _gradients(self, name: str, level: Level) -> np.ndarray:
        """Of all atoms. A molecule whose forces cannot be its own is dropped."""
        assert level.forces
        array = level.forces.array
        if not any(array.lower() in molecule.vectors for molecule in self._molecules):
            present = dict.fromkeys(stored for molecule in self._molecules for stored in molecule.vectors)
            remedy = nearest(array, present) if present else "They have no per-atom vectors at all"
            first = self._molecules[0].origin
            raise Refusal(f"levels.{name}.forces: no molecule has an array named `{array}` ({first}). {remedy}")
        gradients = [level.gradient_of(molecule) for molecule in self._molecules]
        for place, molecule in enumerate(self._molecules):
            if array.lower() in molecule.vectors and (cause := gradient_fault(molecule, gradients[place])):
                self._drop(place, molecule.origin, f"`{array}` {cause}")
        return np.concatenate(gradients)

    def _groups(self, source: Source, sums: Sums | None) -> list[str]:
        if sums and self._reactions:
            cells = self._row_cells(source, sums, "validation.group")
            for row, reaction in enumerate(self._reactions):
                if not cells[row]:
                    self._row_faults.append(Fault(row, Note(reaction.place, reaction.id, "no group is given")))
            return cells
        column = self._column(source, "validation.group")
        for place, cell in enumerate(column.cells):
            if not cell:
                self._drop(place, column.places[place], "no group is given")
        return column.cells

    def _level(self, name: str, level: Level) -> np.ndarray:
        if not level.has_values:
            return np.full(len(self._molecules), np.nan)
        of_reactions = level.kind == "reaction"
        column = self._reaction_column(level) if of_reactions else self._column(level, f"levels.{name}")
        if not level.table and (conditions := shared_conditions(self._molecules, str(level.column))):
            self._conditions[name] = conditions
        faults = self._row_faults if of_reactions else self._faults
        faults += [Fault(place, note) for place, note in column.faults.items()]
        values = -column.values if level.negate else column.values
        first_origin = next(filter(None, column.places), "")
        check_level(values, name, level, self._molecules, f"{first_origin}: column `{level.column}` (level `{name}`)")
        return values * ENERGY[level.unit]


def check_level(values: np.ndarray, name: str, level: Level, molecules: list[Molecule], origin: str) -> None:
    """Refuse values, in the level's unit, that cannot be of its kind."""
    check_kind(values, level.unit, level.native_kind(), molecules, origin)
    if not level.atoms:
        return
    atoms = by_number(level.atoms)
    atomization = convert(values, "total", "atomization", flatten(molecules), lambda: atoms)
    lacking = np.flatnonzero(np.isnan(atomization) & np.isfinite(values))
    if len(lacking):
        raise Refusal(f"levels.{name}.atoms lacks an element of {molecules[lacking[0]].formula}")
    check_kind(atomization, level.unit, "atomization", molecules, f"{origin}, less its `atoms`")


def _stored_column(molecules: Sequence[Molecule], name: str, key: str) -> Column:
    """A value that the molecules store, as a column."""
    if not any(name.lower() in molecule.info for molecule in molecules):
        present = dict.fromkeys(stored for molecule in molecules for stored in molecule.info)
        first = molecules[0].origin
        raise Refusal(f"{key}: no molecule has a value named `{name}` ({first}). {nearest(name, present)}")
    cells = [molecule.info.get(name.lower(), "") for molecule in molecules]
    values = np.array([number(cell) for cell in cells])
    faults = {}
    for place in np.flatnonzero(np.isnan(values)).tolist():
        molecule = molecules[place]
        if cells[place].startswith(CLASH):
            raise Refusal(f"{key}: {molecule.origin} has {cells[place]}")
        if cells[place].lower() not in _BLANKS:
            faults[place] = Note(molecule.origin, molecule.id, f"`{name}` is not a number: {cells[place]}")
    return Column(cells, [molecule.origin for molecule in molecules], values, faults, [])
