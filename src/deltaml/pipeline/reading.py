"""A study's files, read through the cache."""

from dataclasses import dataclass, replace
from pathlib import Path

from deltaml.errors import Refusal
from deltaml.molecules import sources
from deltaml.molecules.datasets import DATASETS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reactions import Reaction, read_reactions
from deltaml.molecules.reading import read_frames
from deltaml.molecules.sampling import sample
from deltaml.pipeline.inputs import Inputs
from deltaml.pipeline.joining import Joiner
from deltaml.pipeline.versions import stage_version
from deltaml.sheets.records import check_bytes
from deltaml.storage.cache import Cache, digest, file_digest
from deltaml.storage.hdf import Record
from deltaml.study.level import Source
from deltaml.study.recipe import Requirements
from deltaml.study.schema import Study


@dataclass(frozen=True)
class Reader:
    """Reads a study's molecules, with the columns that the `requirements` name."""

    study: Study
    requirements: Requirements

    def files(self) -> list[Path]:
        """Every file that is read."""
        section = self.study.molecules
        structures = sources.files(section.path) if section.path else []
        structures += sources.files(self._test_path) if self._test_path else []
        archive = [section.source] if section.source else []
        return [*structures, *self._tables(), *archive]

    def key(self) -> str:
        """A hash of the files' content, and of the settings that say how to read them."""
        return self._key(self._digests())

    def read(self) -> Inputs:
        """The inputs, without the cache."""
        section = self.study.molecules
        if section.dataset:
            ids, parse = DATASETS[section.dataset].load(section.source, self.study.cache / "downloads")
        else:
            frames = read_frames(Path(str(section.path)), unit=section.unit, ids=section.ids)
            ids = [molecule.id for molecule in frames]
            parse = frames.__getitem__
        chosen = sample(ids[: section.first], section.sample, self.study.validation.seed)
        tested = self._test_molecules(ids)
        molecules = [*map(parse, chosen), *tested]
        places = [*chosen, *range(len(ids), len(ids) + len(tested))]
        joiner = Joiner(molecules, [*ids, *(molecule.id for molecule in tested)], places)
        states = {"charge": section.charge, "multiplicity": section.multiplicity}
        inputs = joiner.inputs(self.requirements, states, reactions=self._reactions(ids))
        return replace(inputs, test_rows=list(range(len(chosen), len(molecules)))) if tested else inputs

    @property
    def _test_path(self) -> Path | None:
        return self.requirements.test if isinstance(self.requirements.test, Path) else None

    def _test_molecules(self, other_ids: list[str]) -> list[Molecule]:
        """If any id is also one of the others', all get `test/` before theirs, unless a table names molecules."""
        if not self._test_path:
            return []
        section = self.study.molecules
        molecules = read_frames(self._test_path, unit=section.unit, ids=section.ids)
        taken = set(other_ids)
        clash = next((molecule for molecule in molecules if molecule.id in taken), None)
        if clash and self._tables():
            raise Refusal(f"validation.test: {clash.origin} has the id of another molecule, `{clash.id}`. Rename one")
        return [replace(molecule, id=f"test/{molecule.id}") for molecule in molecules] if clash else molecules

    def _reactions(self, ids: list[str]) -> list[Reaction]:
        if not self.study.reactions or self.requirements.differences != "reaction":
            return []
        table = self.study.reactions.table
        by_id: dict[str, Reaction] = {}
        for reaction in read_reactions(table, dict.fromkeys(ids, True)):
            first = by_id.setdefault(reaction.id, reaction)
            if first.text != reaction.text:
                raise Refusal(f"{reaction.place}: `{reaction.id}` names another reaction at {first.place}")
        if not by_id:
            raise Refusal(f"{table}: no reactions")
        return list(by_id.values())

    def stored(self, cache: Cache, key: str) -> Inputs:
        """The inputs that had this `key` when the run began."""

        def build() -> Record:
            inputs = replace(self.read(), files=self._digests())
            if self._key(inputs.files) != key:
                raise Refusal("an input file changed during the run. Run the study again")
            return inputs.to_record()

        return Inputs.from_record(cache.get("molecules", key, build))

    def _sources(self) -> dict[str, Source]:
        """Every column that is read, by the key that names it."""
        candidates = {
            **{f"levels.{name}": level for name, level in self.requirements.given_levels.items()},
            "molecules.charge": self.study.molecules.charge,
            "molecules.multiplicity": self.study.molecules.multiplicity,
            "validation.group": self.requirements.groups,
            "validation.test": self.requirements.test,
            "explore.classes": self.requirements.classes,
        }
        return {key: source for key, source in candidates.items() if isinstance(source, Source)}

    def _tables(self) -> list[Path]:
        reactions = [self.study.reactions.table] if self.study.reactions else []
        return [*reactions, *(source.table for source in self._sources().values() if source.table)]

    def _digests(self) -> dict[str, str]:
        files = self.files()
        for path in files:
            if not path.is_file():
                raise Refusal(f"{path}: not a file")
        for table in self._tables():
            check_bytes(table.name, table.stat().st_size)
        return {str(path): file_digest(path) for path in dict.fromkeys(files)}

    def _key(self, digests: object) -> str:
        section = self.study.molecules
        columns = {key: source.model_dump() for key, source in self._sources().items()}
        seed = self.study.validation.seed if section.sample else None
        rows = (
            self.requirements.differences,
            self.study.reactions,
            self._test_path,
            self.requirements.protocol.gradients,
        )
        return digest(
            digests,
            section.model_dump(),
            columns,
            rows,
            self.requirements.may_lack_labels,
            seed,
            stage_version("molecules"),
        )
