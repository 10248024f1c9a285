"""H = −½∇² + V + Σ |p⟩ s ⟨p|, applied to blocks of vectors and never stored."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from pyscf.lib import num_threads

from deltaml.realspace.grid import REACH, RUN, Grid, differences
from deltaml.realspace.lanes import add_multiple, copy, dot, stencil, to_fixed_tuple
from deltaml.realspace.team import share_out

_FACTORS = 3 + REACH


class Projector(NamedTuple):
    """|p⟩ `strength` ⟨p|, where p has these `values` on these of the box's `runs`."""

    strength: float
    runs: np.ndarray
    values: np.ndarray


class Hamiltonian:
    """On `grid`, in the precision `dtype`. A block has one field in each row, and each thread takes whole rows."""

    def __init__(self, grid: Grid, projectors: list[Projector], dtype: type = np.float32) -> None:
        self.grid, self.dtype = grid, np.dtype(dtype)
        nx, ny, nz = grid.shape
        self._strides = (ny + REACH) * (nz + RUN), nz + RUN  # rows of zeros part the planes, and runs of zeros the rows
        self._weights = (-0.5 * differences(2) / grid.spacing**2).astype(dtype)
        self._places = self._padded(grid.runs)
        self._nonlocal: tuple[np.ndarray, ...] = (
            np.array([projector.strength for projector in projectors], dtype),
            np.cumsum([0, *(len(projector.runs) for projector in projectors)]),
            self._padded(np.concatenate([grid.runs[:0], *(projector.runs for projector in projectors)])),
            np.concatenate([[], *(projector.values.ravel() for projector in projectors)]).astype(dtype),
        )
        length = (nx + 2 * REACH + 1) * self._strides[0]
        self._work = [(self._zeros(length), self._zeros(length)) for _ in range(num_threads())]
        self._diagonal = self._zeros(grid.size)
        self.set_potential(np.zeros(grid.size))

    def set_potential(self, potential: np.ndarray) -> None:
        """The centre's weight comes from the others' as rounded, so that a constant has no kinetic energy."""
        self._diagonal[:] = potential - 6 * self._weights.sum(dtype=float)

    def apply(self, block: np.ndarray) -> np.ndarray:
        """H times each row."""
        return self.recur(block, 0.0, np.array([[1.0, 0.0]]))

    def recur(self, block: np.ndarray, shift: float, steps: np.ndarray) -> np.ndarray:
        """For each row y₀, the last of yₖ₊₁ = aₖ (H − shift) yₖ + bₖ yₖ₋₁, where `steps` lists (aₖ, bₖ) and b₀ = 0."""
        block, out = np.ascontiguousarray(block, self.dtype), np.empty(block.shape, self.dtype)
        if block.ndim != 2 or block.shape[1] != self.grid.size:
            raise ValueError(f"a block has rows of {self.grid.size} points, not the shape {block.shape}")
        factors = np.column_stack([np.full(len(steps), shift), steps, steps[:, :1] * self._weights]).astype(self.dtype)
        operator: Any = (self._places, self._strides, self._diagonal, *self._nonlocal)
        rows = iter(range(len(block)))

        def work(arrays: tuple[np.ndarray, np.ndarray]) -> None:
            for row in rows:
                _recur(block[row], out[row], factors, *arrays, *operator)

        share_out(work, self._work[: len(block)])
        return out

    def _padded(self, runs: np.ndarray) -> np.ndarray:
        x, y, z = np.unravel_index(runs * RUN, self.grid.shape)
        return (x + REACH) * self._strides[0] + (y + REACH) * self._strides[1] + z

    def _zeros(self, length: int) -> np.ndarray:
        """An array that starts on a cache line."""
        array = np.zeros(length + RUN, self.dtype)
        return array[-array.ctypes.data % 64 // array.itemsize :][:length]


@njit(cache=True, nogil=True)
def _recur(
    vector: np.ndarray,
    out: np.ndarray,
    factors: np.ndarray,
    current: np.ndarray,
    other: np.ndarray,
    places: np.ndarray,
    strides: tuple[int, int],
    diagonal: np.ndarray,
    strengths: np.ndarray,
    bounds: np.ndarray,
    homes: np.ndarray,
    values: np.ndarray,
) -> None:
    """A whole recurrence on one vector, which so stays in the processor's cache."""
    for run in range(len(places)):
        copy(current, places[run], vector, run * RUN)
        copy(other, places[run], vector, run * RUN)
    for step in range(len(factors)):
        these = to_fixed_tuple(factors[step], _FACTORS)
        for run in range(len(places)):
            stencil(other, current, places[run], strides, diagonal, run * RUN, these)
        for projector in range(len(strengths)):
            overlap = 0.0
            for run in range(bounds[projector], bounds[projector + 1]):
                overlap += dot(values, run * RUN, current, homes[run])
            for run in range(bounds[projector], bounds[projector + 1]):
                add_multiple(other, homes[run], these[1] * strengths[projector] * overlap, values, run * RUN)
        current, other = other, current
    for run in range(len(places)):
        copy(out, run * RUN, current, places[run])
