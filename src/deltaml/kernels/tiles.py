"""Blocks that are gathered from stored square tiles."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit

from deltaml.kernels.blocks import Blocks
from deltaml.runtime.threads import spread


class TiledBlocks(Blocks):
    """`tile(i, j)` gives the parts between the i-th and the j-th run of `side` molecules, for i ≥ j."""

    def __init__(self, tile: Callable[[int, int], np.ndarray], side: int) -> None:
        self._tile = cache(tile)
        self._side = side

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a_runs, a_within = np.divmod(a, self._side)
        b_runs, b_within = np.divmod(b, self._side)
        tiles = {(i, j): self._tile(max(i, j), min(i, j)) for i in np.unique(a_runs) for j in np.unique(b_runs)}
        parts = len(next(iter(tiles.values())))
        out = np.empty((parts, len(a), len(b)), np.result_type(*tiles.values()))

        def copy(runs: tuple[int, int]) -> None:
            i, j = runs
            rows = np.flatnonzero(a_runs == i)
            columns = np.flatnonzero(b_runs == j)
            _copy(tiles[runs], a_within[rows], b_within[columns], i < j, out, rows, columns)

        spread(copy, tiles)
        return out


@njit(cache=True, nogil=True)
def _copy(
    tile: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    transposed: bool,
    out: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    stride = 32 if transposed else len(b)  # so few rows of the tile are read at a time that they stay in the cache
    for part in range(len(out)):
        for start in range(0, len(b), stride):
            for i in range(len(a)):
                for j in range(start, min(start + stride, len(b))):
                    out[part, rows[i], columns[j]] = tile[part, b[j], a[i]] if transposed else tile[part, a[i], b[j]]
