"""The parts of a kernel between any molecules of a set, which are named by their places in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from deltaml.descriptors.types import Descriptors
from deltaml.kernels.representation import Representation

_DIAGONAL_RUN = 128  # molecules


class Blocks(ABC):
    """All that fits know of descriptors and kernels."""

    @abstractmethod
    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of shape (parts, n, m), from the places of n and of m molecules. One array given twice saves work."""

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
    def of(cls, representation: Representation, known: Descriptors, new: Descriptors | None = None) -> Self:
        """Blocks of the `known` molecules. `new` ones take the places after them, and are asked for apart."""
        return cls(representation, partial(_fetched, known, new))

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left = self.fetch(a)
        right = left if b is a else self.fetch(b)
        return self.representation.compare(left, right)

    def diagonal(self, places: np.ndarray) -> np.ndarray:
        return self.representation.diagonal(self.fetch(places))


def _fetched(known: Descriptors, new: Descriptors | None, places: np.ndarray) -> Descriptors:
    if new is not None and places[0] >= len(known):
        return _taken(new, places - len(known))
    return _taken(known, places)


def _taken(descriptors: Descriptors, places: np.ndarray) -> Descriptors:
    """`take`, without a copy if all are asked for in their order."""
    whole = len(places) == len(descriptors) and np.array_equal(places, np.arange(len(places)))
    return descriptors if whole else descriptors.take(places)
