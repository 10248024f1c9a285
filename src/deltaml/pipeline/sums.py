"""Labels that are sums over molecules: reactions, and complexes less their fragments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from deltaml.storage.hdf import Record

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Sums:
    """Row i has the `coefficients` of the molecules at `places`, from `offsets[i]` up to `offsets[i + 1]`.

    A row's first molecule stands for it in splits and drawings. A row that is dropped may have only that one.
    """

    ids: list[str]
    offsets: np.ndarray
    places: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, ids: Sequence[str], rows: Sequence[Mapping[int, float]]) -> Self:
        """From each row's coefficients, by the places of its molecules."""
        places = np.array([place for row in rows for place in row], int)
        coefficients = np.array([coefficient for row in rows for coefficient in row.values()], float)
        return cls(list(ids), np.cumsum([0, *map(len, rows)]), places, coefficients)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def representatives(self) -> np.ndarray:
        """The place of each row's first molecule."""
        return self.places[self.offsets[:-1]]

    def members(self, row: int) -> list[int]:
        """The places of a row's molecules."""
        return self.places[self.offsets[row] : self.offsets[row + 1]].tolist()

    def totals(self, by_molecule: np.ndarray) -> np.ndarray:
        """Each row's sum of one value a molecule."""
        return np.add.reduceat(self.coefficients * by_molecule[self.places], self.offsets[:-1])

    def operator(self, molecules: int, places: np.ndarray | None = None) -> csr_array:
        """Of shape (rows, molecules), if need be with other `places` for the same terms."""
        from scipy.sparse import csr_array

        columns = self.places if places is None else places
        return csr_array((self.coefficients, columns, self.offsets), (len(self), molecules), copy=True)

    def to_record(self) -> Record:
        """For the cache."""
        return {f"sums.{name}": value for name, value in vars(self).items()}

    @classmethod
    def from_record(cls, record: Record) -> Self | None:
        fields = {key.removeprefix("sums."): value for key, value in record.items() if key.startswith("sums.")}
        return cls(**fields) if fields else None
