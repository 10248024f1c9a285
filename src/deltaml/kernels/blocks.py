"""Label-free matrices between any molecules of a set: computed when asked for, or gathered from stored tiles."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numba import njit

from deltaml.models import Model
from deltaml.runtime.threads import spread
from deltaml.storage.hdf import Record

Blocks = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the places of n and of m molecules to an array of shape (parts, n, m). One array given twice saves work."""


def computed(model: Model, descriptors: Record) -> Blocks:
    """Blocks straight from the descriptors."""
    return fetched(model, partial(model.stage("descriptors").take, descriptors))


def fetched(model: Model, descriptors: Callable[[np.ndarray], Record]) -> Blocks:
    """Blocks from a function that gives the descriptors at any places."""
    compare = model.stage("kernels").compare

    def blocks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left = descriptors(a)
        return compare(left, left if b is a else descriptors(b))

    return blocks


def gathered(tile: Callable[[int, int], np.ndarray], side: int) -> Blocks:
    """Blocks from square tiles of `side` molecules, of which `tile(i, j)` gives those with i ≥ j."""
    tile = cache(tile)

    def blocks(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        sources = {(i, j): tile(max(i, j), min(i, j)) for i in np.unique(a // side) for j in np.unique(b // side)}
        out = np.empty((len(next(iter(sources.values()))), len(a), len(b)), np.result_type(*sources.values()))

        def copy(place: tuple[int, int]) -> None:
            rows, columns = np.flatnonzero(a // side == place[0]), np.flatnonzero(b // side == place[1])
            _copy(sources[place], a[rows] % side, b[columns] % side, place[0] < place[1], out, rows, columns)

        spread(copy, sources)
        return out

    return blocks


@njit(cache=True, nogil=True)
def _copy(
    source: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    flipped: bool,
    out: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    stride = 32 if flipped else len(b)  # so few rows of the source are read at a time that they stay in the cache
    for part in range(len(out)):
        for start in range(0, len(b), stride):
            for i in range(len(a)):
                for j in range(start, min(start + stride, len(b))):
                    out[part, rows[i], columns[j]] = source[part, b[j], a[i]] if flipped else source[part, a[i], b[j]]
