"""Molecules with all that came with them. Nothing here is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat, Packed
from deltaml.pipeline.sums import Sums
from deltaml.sheets.join import Note
from deltaml.storage.hdf import Record


class Fault(NamedTuple):
    """A cell or a frame that drops the molecule at a `place` in the set."""

    place: int
    note: Note


@dataclass(frozen=True)
class Inputs:
    """n molecules, and the values that were read for them.

    A row is what can have a label: a molecule, or with `sums` one of those. Groups, and levels that are given for whole
    reactions or complexes, have an item for each row.
    """

    packed: Packed
    given: Mapping[str, np.ndarray] = field(default_factory=dict)  # by level: (n,) in kcal/mol, of its native kind
    conditions: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by level: temperature and pressure
    groups: Sequence[str] | None = None  # (n,) the user's own
    classes: Sequence[str] | None = None  # (n,) for `explore`
    faults: Sequence[Fault] = ()
    unmatched: Sequence[Note] = ()  # table rows whose id no molecule has
    files: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of each file that was read
    sums: Sums | None = None
    row_faults: Sequence[Fault] = ()  # of the sums
    gradients: Mapping[str, np.ndarray] = field(default_factory=dict)  # by level: (atoms, 3) in kcal/mol/Å, or NaN
    test_rows: Sequence[int] = ()  # the user's own

    def __len__(self) -> int:
        return len(self.packed.ids)

    @cached_property
    def molecules(self) -> list[Molecule]:
        return self.packed.molecules()

    @property
    def ids(self) -> list[str]:
        return self.packed.ids

    @property
    def flat(self) -> Flat:
        return self.packed.flat

    def to_record(self) -> Record:
        """For the cache."""
        values = {f"values.{place}": values for place, values in enumerate(self.given.values())}
        values |= {f"gradients.{place}": values for place, values in enumerate(self.gradients.values())}
        sums = self.sums.to_record() if self.sums else {}
        return (
            self.packed.to_record()
            | values
            | sums
            | {
                "levels": list(self.given),
                "levels_with_gradients": list(self.gradients),
                "test_rows": self.test_rows,
                "row_faults": self.row_faults,
                "conditions": self.conditions,
                "groups": self.groups,
                "classes": self.classes,
                "faults": self.faults,
                "unmatched": self.unmatched,
                "files": self.files,
            }
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            Packed.from_record(record),
            given={name: record[f"values.{place}"] for place, name in enumerate(record["levels"])},
            conditions=record["conditions"],
            groups=record["groups"],
            classes=record["classes"],
            faults=[Fault(place, Note(*note)) for place, note in record["faults"]],
            unmatched=[Note(*note) for note in record["unmatched"]],
            files=record["files"],
            sums=Sums.from_record(record),
            row_faults=[Fault(row, Note(*note)) for row, note in record["row_faults"]],
            gradients={
                name: record[f"gradients.{place}"] for place, name in enumerate(record["levels_with_gradients"])
            },
            test_rows=record["test_rows"],
        )
