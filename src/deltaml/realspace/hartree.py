"""The potential of a charge in free space.

1/r = erfc(αr)/r + erf(αr)/r. The first part dies out within the empty margin, so the box may repeat. The second is
smooth, so it needs few waves. It is cut off past the box's diagonal, in a period so long that no image reaches the box.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from deltaml.realspace.grid import Grid
from deltaml.realspace.team import share_out

_TAIL = 4.3  # erfc and exp(−x²) are below 10⁻⁸ from here on
_WAVE_TAIL = 3.6  # the same for the second part's waves, which 1/k² weakens further


def far_waves(shape: np.ndarray, spacing: float, margin: float) -> float:
    """The waves in the second part. They go as the cube of the box's diagonal, so a thin box has more than points."""
    alpha, _, periods = _split(shape, spacing, margin)
    return (2 * alpha * _WAVE_TAIL * periods / np.pi + 1).prod()


def _split(shape: np.ndarray, spacing: float, margin: float) -> tuple[float, float, np.ndarray]:
    """α, and the second part's cutoff and periods."""
    alpha, sides = min(_TAIL / margin, np.pi / spacing / 2 / _TAIL), spacing * shape
    cutoff = float(np.linalg.norm(sides)) + _TAIL / alpha
    return alpha, cutoff, sides + cutoff + _TAIL / alpha


class Hartree:
    """For charges on the box of `grid` that keep `margin` from its faces, but for their tails."""

    def __init__(self, grid: Grid, margin: float) -> None:
        alpha, cutoff, long_periods = _split(np.array(grid.shape), grid.spacing, margin)

        def near(squares: np.ndarray) -> np.ndarray:
            return -4 * np.pi * np.expm1(-squares / 4 / alpha**2) / squares

        def far(squares: np.ndarray) -> np.ndarray:
            return 8 * np.pi * np.sin(np.sqrt(squares) * cutoff / 2) ** 2 / squares * np.exp(-squares / 4 / alpha**2)

        periods = grid.spacing * (np.array(grid.shape) | 1)  # an odd count has no wave at the grid's limit
        self._parts = (
            _Convolution(grid, periods, np.pi / grid.spacing, near),
            _Convolution(grid, long_periods, 2 * alpha * _WAVE_TAIL, far),
        )

    def __call__(self, density: np.ndarray) -> np.ndarray:
        """∫ ρ(r′) / |r − r′| dr′ on the box."""
        return np.add(*share_out(lambda part: part(density), self._parts))


class _Convolution:
    """With the radial function whose transform at k² is `kernel`, in sines and cosines up to the wave number `most`.

    The transforms are matrix products, which take any period, and at these sizes are as fast as FFTs.
    """

    def __init__(
        self, grid: Grid, periods: np.ndarray, most: float, kernel: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.bases, squares = [], []
        for axis, period in zip(grid.axes, periods, strict=True):
            waves = np.arange(1, int(most * period / 2 / np.pi) + 1) * 2 * np.pi / period
            angles = np.outer(waves, axis - axis[0])
            basis = np.vstack([np.full(len(axis), 0.5**0.5), np.cos(angles), np.sin(angles)])
            self.bases.append(basis * np.sqrt(2 * grid.spacing / period))
            squares.append(np.concatenate([[1e-30], waves, waves]) ** 2)
        self.factors = kernel(reduce(np.add.outer, squares))

    def __call__(self, box: np.ndarray) -> np.ndarray:
        for basis in self.bases:
            box = np.tensordot(box, basis, (0, 1))
        box *= self.factors
        for basis in self.bases:
            box = np.tensordot(box, basis, (0, 0))
        return box
