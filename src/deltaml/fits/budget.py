"""What a fit does within a budget of memory. It depends on the study alone, never on the machine."""

from itertools import combinations_with_replacement
from typing import NamedTuple

from deltaml.models import Model

SIDE = 1024
"""Molecules along a block of the kernel, so that its label-free parts never take much memory."""

_MOST_EXACT = 30_000  # below where LAPACK's 32-bit indices overflow
_INDUCING = 50, 1500
_LEAST_TUNED = 200
_MOST_TILES = 256  # in one file of the iterative solver


class Budget(NamedTuple):
    """How many molecules are `tuned` on, how many are `inducing` (none for the exact solver), and the bytes taken.

    The iterative solver keeps the kernel in files of so many `tiles`.
    """

    tuned: int
    inducing: int
    memory: float
    disk: float
    tiles: int = 0

    def pieces(self, size: int) -> list[list[tuple[int, int]]]:
        """The tiles of each file."""
        pairs = list(combinations_with_replacement(range(-(-size // SIDE)), 2)) if self.tiles else []
        return [pairs[start : start + self.tiles] for start in range(0, len(pairs), self.tiles or 1)]


def budget(model: Model, size: int, memory: float) -> Budget:
    """The plan for `size` training molecules. Its memory exceeds the given one only if nothing smaller would do."""
    tuned = min(size, model.most_tuned, max(_LEAST_TUNED, int((memory / model.tuning_bytes) ** 0.5)))
    tuning = model.tuning_bytes * tuned**2
    if size <= _MOST_EXACT and 8 * size**2 <= memory:
        return Budget(tuned, 0, max(tuning, 8 * size**2), 0)
    inducing = min(size, max(_INDUCING[0], min(_INDUCING[1], int(memory / 20 / size))))
    tiles, factor = max(1, min(_MOST_TILES, int(memory / 16 / SIDE**2))), 8 * size * inducing
    held = max(factor + 24 * inducing**2, 2 * factor, factor + 4 * min(tiles * SIDE**2, size**2))  # writing copies
    return Budget(tuned, inducing, max(tuning, held), size * (size + SIDE) + factor, tiles)
