"""A study's files, read, joined and checked. Nothing is computed here."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from deltaml.errors import Refusal
from deltaml.levels.kinds import by_number, convert
from deltaml.levels.plausibility import check_kind
from deltaml.molecules import sources
from deltaml.molecules.datasets import DATASETS
from deltaml.molecules.declarations import alternatives
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.outputs.conditions import check_conditions
from deltaml.molecules.packing import flatten, pack
from deltaml.molecules.reading import read_frames
from deltaml.molecules.sampling import sample
from deltaml.molecules.states import UnstatedState, settle
from deltaml.molecules.xyz import CLASH
from deltaml.sheets.join import Column, Note, join_column
from deltaml.sheets.records import check_bytes
from deltaml.sheets.text import number
from deltaml.storage.cache import Cache, code_version, digest, file_digest
from deltaml.storage.hdf import Record
from deltaml.study.fields import nearest
from deltaml.study.level import Level, Source
from deltaml.study.schema import Study
from deltaml.units import ENERGY


def input_files(study: Study) -> list[Path]:
    """Every file that the study reads."""
    section = study.molecules
    tables = [source.table for source in _sources(study) if source.table]
    return [*(sources.files(section.path) if section.path else ()), *tables, *filter(None, [section.source])]


def input_digests(study: Study) -> dict[str, str]:
    """The SHA-256 of every input file."""
    files = input_files(study)
    for path in files:
        if not path.is_file():
            raise Refusal(f"{path}: not a file")
    for table in filter(None, (source.table for source in _sources(study))):
        check_bytes(table.name, table.stat().st_size)
    return {str(path): file_digest(path) for path in dict.fromkeys(files)}


def inputs_key(study: Study, contents: dict[str, str] | None = None) -> str:
    """A hash of the `contents` of the input files, and of the settings that say how to read them."""
    section, contents = study.molecules, contents or input_digests(study)
    given = {name: level.model_dump() for name, level in study.declared.items() if not level.compute}
    grouping = isinstance(study.validation.group, Source) and study.validation.group.model_dump()
    classes = study.explore and study.explore.classes and study.explore.classes.model_dump()
    code = code_version()
    seed = section.sample and study.validation.seed
    return digest(contents, section.model_dump(), given, grouping, classes, seed, code)


def stored_inputs(study: Study, cache: Cache, key: str) -> Record:
    """`read_inputs` through the cache, with the `input_digests` as `files`."""

    def build() -> Record:
        record = read_inputs(study) | {"files": input_digests(study)}
        if inputs_key(study, record["files"]) != key:
            raise Refusal("an input file changed during the run. Run the study again")
        return record

    return cache.get("molecules", key, build)


def read_inputs(study: Study, molecules: list[Molecule] | None = None) -> Record:
    """The packed molecules, which are the study's unless given, with the levels that are not computed.

    `values` has a row for each of `levels`, in kcal/mol and of its native kind, NaN where there is none. `faults`
    lists (molecule, place, id, cause) for cells that drop a molecule, and `unmatched` (place, id, cause) for rows.
    """
    reader = _Reader(study, molecules)
    reader.settle_states()
    given = {name: level for name, level in study.declared.items() if not level.compute}
    values = [reader.level(name, level) for name, level in given.items()]
    group, classes = study.validation.group, study.explore and study.explore.classes
    return pack(reader.molecules) | {
        "groups": reader.groups(group) if isinstance(group, Source) else None,
        "classes": reader.column(classes, "explore.classes").cells if classes else None,
        "levels": list(given),
        "values": np.reshape(values, (len(given), len(reader.molecules))),
        "faults": [(index, *astuple(note)) for index, note in reader.faults],
        "unmatched": [astuple(note) for note in reader.unmatched],
    }


def check_level(values: np.ndarray, name: str, level: Level, molecules: list[Molecule], place: str) -> None:
    """Refuse values, in the level's unit, that cannot be of its kind."""
    check_kind(values, level.unit, level.native_kind(), molecules, place)
    if level.atoms:
        atoms = by_number(level.atoms)
        bound = convert(values, "total", "atomization", flatten(molecules), lambda: atoms)
        for index in np.flatnonzero(np.isnan(bound) & np.isfinite(values))[:1]:
            raise Refusal(f"levels.{name}.atoms lacks an element of {molecules[index].formula}")
        check_kind(bound, level.unit, "atomization", molecules, f"{place}, less its `atoms`")


def _sources(study: Study) -> list[Source]:
    candidates = (
        *study.declared.values(),
        study.molecules.charge,
        study.molecules.multiplicity,
        study.validation.group,
        study.explore and study.explore.classes,
    )
    return [source for source in candidates if isinstance(source, Source)]


class _Reader:
    def __init__(self, study: Study, molecules: list[Molecule] | None) -> None:
        self.section = section = study.molecules
        if section.dataset:
            self.ids, parse = DATASETS[section.dataset].load(section.source, study.cache / "downloads")
        else:
            frames = molecules or read_frames(Path(str(section.path)), unit=section.unit, ids=section.ids)
            self.ids, parse = [molecule.id for molecule in frames], frames.__getitem__
        self.chosen = sample(self.ids[: section.first], section.sample, study.validation.seed)
        self.molecules: list[Molecule] = [parse(index) for index in self.chosen]
        self.faults = [
            (index, Note(molecule.origin, molecule.id, molecule.info["failed"]))
            for index, molecule in enumerate(self.molecules)
            if molecule.info.get("failed")
        ]
        self.unmatched: dict[Note, None] = {}

    def column(self, source: Source, key: str) -> Column:
        """The cells for the sampled molecules. Rows are matched against all ids, sampled or not."""
        if source.column is None:
            raise Refusal(f"{key}: give `column`")
        if not source.table:
            return _stored(self.molecules, str(source.column), key)
        whole = join_column(source.table, source.column, self.ids, id_column=source.id_column, sheet=source.sheet)
        self.unmatched |= dict.fromkeys(whole.unmatched)
        return Column(
            cells=[whole.cells[index] for index in self.chosen],
            places=[whole.places[index] for index in self.chosen],
            values=whole.values[self.chosen],
            faults={place: whole.faults[index] for place, index in enumerate(self.chosen) if index in whole.faults},
            unmatched=[],
        )

    def settle_states(self) -> None:
        """A number in the study is the default for molecules that declare none. A table must agree with the files."""
        for name in ("charge", "multiplicity"):
            setting = getattr(self.section, name)
            if isinstance(setting, int):
                for molecule in self.molecules:
                    molecule.info[name] = molecule.info.get(name) or str(setting)
            elif setting:
                column = self.column(setting, f"molecules.{name}")
                for index, (molecule, cell) in enumerate(zip(self.molecules, column.cells, strict=True)):
                    place = column.places[index] or molecule.origin
                    own = molecule.info.get(name)
                    if cell and own and cell != own and number(cell) not in alternatives(own):
                        raise Refusal(f"{place}: `{molecule.id}` has {name} {cell}, but {own} at {molecule.origin}")
                    if cell:
                        molecule.info[name] = cell
                    elif not own:
                        self.faults.append((index, Note(place, molecule.id, f"no {name} is given")))
        for index, molecule in enumerate(self.molecules):
            try:
                settle(molecule)
            except UnstatedState as doubt:
                self.faults.append((index, Note(molecule.origin, molecule.id, doubt.cause)))

    def groups(self, source: Source) -> list[str]:
        column = self.column(source, "validation.group")
        for index, molecule in enumerate(self.molecules):
            if not column.cells[index]:
                self.faults.append((index, Note(column.places[index], molecule.id, "no group is given")))
        return column.cells

    def level(self, name: str, level: Level) -> np.ndarray:
        column = self.column(level, f"levels.{name}")
        self.faults += column.faults.items()
        values = -column.values if level.negate else column.values
        first = next((place for place in column.places if place), "")
        place = f"{first}: column `{level.column}` (level `{name}`)"
        check_level(values, name, level, self.molecules, place)
        return values * ENERGY[level.unit]


def _stored(molecules: Sequence[Molecule], name: str, key: str) -> Column:
    if not any(name.lower() in molecule.info for molecule in molecules):
        present = dict.fromkeys(field for molecule in molecules for field in molecule.info)
        raise Refusal(
            f"{key}: no molecule has a value named `{name}` ({molecules[0].origin}). {nearest(name, present)}"
        )
    check_conditions(molecules, name)
    cells = [molecule.info.get(name.lower(), "") for molecule in molecules]
    for molecule, cell in zip(molecules, cells, strict=True):
        if cell.startswith(CLASH):
            raise Refusal(f"{key}: {molecule.origin} has {cell}")
    values = np.array([number(cell) for cell in cells])
    faults = {
        index: Note(molecules[index].origin, molecules[index].id, f"`{name}` is not a number: {cells[index]}")
        for index in np.flatnonzero(np.isnan(values)).tolist()
        if cells[index].lower() not in ("", "nan", "none")
    }
    return Column(cells, [molecule.origin for molecule in molecules], values, faults, [])
