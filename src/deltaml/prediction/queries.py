"""The molecules that a command is asked about, as a stream in which a bad one is an item like any other."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Ids, Unit, Unreadable, stream_frames
from deltaml.prediction.smiles import Smiles, build, holds_smiles, read_smiles


@dataclass
class Queries:
    """Structures or SMILES at `path`. The other fields are those of a study's `molecules`, and are for structures."""

    path: Path
    unit: Unit | None = None
    ids: Ids = "auto"
    charge: int | None = None
    multiplicity: int | None = None

    def __post_init__(self) -> None:
        if self.smiles and (self.unit, self.ids, self.charge, self.multiplicity) != (None, "auto", None, None):
            raise Refusal("--unit, --ids, --charge and --multiplicity are for structures: SMILES give their own")

    @property
    def smiles(self) -> bool:
        return holds_smiles(self.path)

    @cached_property
    def names(self) -> dict[str, bool]:
        """Every id, with whether it names just one structure. This takes a pass of its own."""
        seen: dict[str, int | None] = {}
        for item in self.entries():
            content = _content_hash(item)
            seen[item.id] = content if seen.get(item.id, content) == content else None
        return {name: content is not None for name, content in seen.items()}

    def stream(
        self, objection: Callable[[Molecule], str], only: Container[str] | None = None
    ) -> Iterator[Molecule | Unreadable]:
        """All items, or `only` those with some ids. If there is not one sound entry, the input is refused."""
        sound = False
        first_fault = ""
        for item in self.entries():
            if isinstance(item, Unreadable):
                first_fault = first_fault or item.reason
            else:
                sound = True
            if only is None or item.id in only:
                yield build(item, objection) if isinstance(item, Smiles) else item
        if not sound:
            raise Refusal(first_fault or f"{self.path}: no molecules")

    @property
    def flags(self) -> dict[str, int | None]:
        """The state of molecules that declare none."""
        return {"charge": self.charge, "multiplicity": self.multiplicity}

    def entries(self) -> Iterator[Molecule | Unreadable | Smiles]:
        """The frames as read, or the SMILES."""
        return read_smiles(self.path) if self.smiles else stream_frames(self.path, unit=self.unit, ids=self.ids)


def _content_hash(item: Molecule | Unreadable | Smiles) -> int:
    if isinstance(item, Molecule):
        return hash(item.numbers.tobytes() + item.positions.tobytes())
    return hash(item.text) if isinstance(item, Smiles) else 0
