"""The points of a uniform grid that lie near the atoms. Wave functions vanish at all others."""

from dataclasses import dataclass
from math import factorial
from typing import Self

import numpy as np

RUN = 16
"""Points along z that are kept or left out together, and that the compiled loops take at once."""

REACH = 6
"""The neighbours on each side in a finite difference, whose order is twice this."""


def differences(derivative: int) -> np.ndarray:
    """The weights of neighbours 1 to `REACH` in the central first or second derivative, at unit spacing."""
    steps = range(1, REACH + 1)
    shares = [factorial(REACH) ** 2 / factorial(REACH - step) / factorial(REACH + step) for step in steps]
    return np.array([-derivative * (-1) ** step / step**derivative for step in steps]) * shares


@dataclass(frozen=True)
class Grid:
    """A box with these `axes`, and the `runs` of it that are kept. A field is a flat array over the kept points."""

    spacing: float
    axes: tuple[np.ndarray, ...]
    runs: np.ndarray

    @staticmethod
    def extent(positions: np.ndarray, spacing: float, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The box's first point, in steps from the origin, and its points along each axis."""
        first = np.ceil((positions.T - margins).min(axis=1) / spacing)
        counts = np.floor((positions.T + margins).max(axis=1) / spacing) - first + 1
        spare = np.array([0, 0, -counts[2] % RUN])
        return first - spare // 2, counts + spare

    @classmethod
    def around(cls, positions: np.ndarray, spacing: float, margins: np.ndarray) -> Self:
        """At least the points within each atom's margin. The lattice is fixed in space, with a point at the origin."""
        first, counts = cls.extent(positions, spacing, margins)
        x, y, z = (spacing * (start + np.arange(count)) for start, count in zip(first, counts, strict=True))
        near = np.zeros((len(x), len(y), len(z) // RUN), bool)
        for (a, b, c), margin in zip(positions, np.broadcast_to(margins, len(positions)), strict=True):
            along = ((z - c) ** 2).reshape(-1, RUN).min(axis=1)
            near |= (x[:, None, None] - a) ** 2 + (y[:, None] - b) ** 2 + along <= margin**2
        return cls(spacing, (x, y, z), np.flatnonzero(near))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the box."""
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        """The number of kept points."""
        return RUN * len(self.runs)

    @property
    def volume(self) -> float:
        """Of one point."""
        return self.spacing**3

    def boxed(self, field: np.ndarray) -> np.ndarray:
        """A field on the whole box."""
        box = np.zeros(self.shape, field.dtype)
        box.reshape(-1, RUN)[self.runs] = field.reshape(-1, RUN)
        return box

    def kept(self, box: np.ndarray) -> np.ndarray:
        """The field that these values on the box give."""
        return box.reshape(-1, RUN)[self.runs].ravel()
