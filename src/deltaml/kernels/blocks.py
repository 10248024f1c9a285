"""The parts of a kernel between any molecules of a set, which are named by their places in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from deltaml.descriptors.types import Descriptors
from deltaml.kernels.representation import Representation

_DIAGONAL_RUN = 128  # molecules


class Points(Protocol):
    """Values or derivatives of molecules: their places, and 0 for a value or 1 + the index of a coordinate."""

    @property
    def places(self) -> np.ndarray: ...
    @property
    def components(self) -> np.ndarray: ...


class Blocks(ABC):
    """All that fits know of descriptors and kernels."""

    @abstractmethod
    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of shape (parts, n, m), from the places of n and of m molecules. One array given twice saves work."""

    def between(self, a: Points, b: Points) -> np.ndarray:
        """The same for points, which are all values unless the blocks are `GradientBlocks`."""
        return self(a.places, b.places)

    def diagonal(self, places: np.ndarray) -> np.ndarray:
        """Each molecule compared with itself, of shape (parts, n)."""
        runs = np.split(places, range(_DIAGONAL_RUN, len(places), _DIAGONAL_RUN))
        return np.hstack([self(run, run).diagonal(axis1=1, axis2=2) for run in runs])


@dataclass(frozen=True)
class ComputedBlocks(Blocks):
    """Blocks that are computed as they are asked for, from the descriptors that `fetch` gives for any places."""

    representation: Representation
    fetch: Callable[[np.ndarray], Descriptors]

    @classmethod
    def of(cls, representation: Representation, *runs: Descriptors) -> Self:
        """Blocks of several runs of molecules, whose places follow each other."""
        return cls(representation, partial(_fetched, runs))

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left = self.fetch(a)
        right = left if b is a else self.fetch(b)
        return self.representation.compare(left, right)

    def diagonal(self, places: np.ndarray) -> np.ndarray:
        return self.representation.diagonal(self.fetch(places))


class SharedBlocks(Blocks):
    """Blocks that reuse the last one, for a second reader of the same rows. No reader may change a block."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._rows = self._columns = np.empty(0, int)
        self._parts = np.empty(0)

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not np.array_equal(a, self._rows):
            self._rows, self._columns, self._parts = a, b, self._blocks(a, b)
            return self._parts
        _, known, columns = np.intersect1d(b, self._columns, return_indices=True)
        missing = np.setdiff1d(np.arange(len(b)), known)
        parts = np.empty((len(self._parts), len(a), len(b)))
        parts[:, :, known] = self._parts[:, :, columns]
        if len(missing):
            parts[:, :, missing] = self._blocks(a, b[missing])
        return parts

    def diagonal(self, places: np.ndarray) -> np.ndarray:
        return self._blocks.diagonal(places)


def _fetched(runs: Sequence[Descriptors], places: np.ndarray) -> Descriptors:
    starts = np.cumsum([0, *map(len, runs)])
    run_of = np.searchsorted(starts, places, side="right") - 1
    parts = [_taken(runs[run], places[run_of == run] - starts[run]) for run in np.unique(run_of).tolist()]
    if len(parts) == 1:
        return parts[0]
    return _taken(type(parts[0]).join(parts), run_of.argsort(kind="stable").argsort())


def _taken(descriptors: Descriptors, places: np.ndarray) -> Descriptors:
    """`take`, without a copy if all are asked for in their order."""
    whole = len(places) == len(descriptors) and np.array_equal(places, np.arange(len(places)))
    return descriptors if whole else descriptors.take(places)
