"""Molecules with all that came with them. Nothing here is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat, Packed
from deltaml.sheets.join import Note
from deltaml.storage.hdf import Record


class Fault(NamedTuple):
    """A cell or a frame that drops the molecule at a `place` in the set."""

    place: int
    note: Note


@dataclass(frozen=True)
class Inputs:
    """n molecules, and the values that were read for them."""

    packed: Packed
    given: Mapping[str, np.ndarray] = field(default_factory=dict)  # by level: (n,) in kcal/mol, of its native kind
    conditions: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by level: temperature and pressure
    groups: Sequence[str] | None = None  # (n,) the user's own
    classes: Sequence[str] | None = None  # (n,) for `explore`
    faults: Sequence[Fault] = ()
    unmatched: Sequence[Note] = ()  # table rows whose id no molecule has
    files: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of each file that was read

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
        return self.packed.to_record() | {
            "levels": list(self.given),
            "values": np.reshape(list(self.given.values()), (len(self.given), len(self))),
            "conditions": self.conditions,
            "groups": self.groups,
            "classes": self.classes,
            "faults": self.faults,
            "unmatched": self.unmatched,
            "files": self.files,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            Packed.from_record(record),
            given=dict(zip(record["levels"], record["values"], strict=True)),
            conditions=record["conditions"],
            groups=record["groups"],
            classes=record["classes"],
            faults=[Fault(place, Note(*note)) for place, note in record["faults"]],
            unmatched=[Note(*note) for note in record["unmatched"]],
            files=record["files"],
        )
