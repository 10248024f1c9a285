"""What a fit does within a budget of memory. It depends on the study alone, never on the machine."""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

from deltaml.fits.model import Model

SIDE = 1024
"""Labels along a block of the kernel, so that its parts never take much memory."""

_MOST_EXACT = 30_000  # below where LAPACK's 32-bit indices overflow
_FEWEST_INDUCING = 50
_MOST_INDUCING = 1500
_MOST_INDUCING_FORCES = 6000
_JACOBIAN_BYTES = 50e3  # for each label, in a molecule of 50 atoms
_FEWEST_TUNED = 200
_MOST_TILES = 256  # in one file of the iterative solver


class Budget(NamedTuple):
    """The plan of one fit."""

    size: int  # labels
    tuned: int  # labels on which settings are judged
    memory: float  # bytes
    disk: float = 0  # bytes
    inducing: int = 0  # labels of the iterative solver's preconditioner; none for the exact solver
    tiles_per_piece: int = 0  # unless it is matrix-free, it keeps the kernel on disk, in pieces of so many tiles

    @property
    def iterative(self) -> bool:
        return self.inducing > 0

    def pieces(self) -> list[list[tuple[int, int]]]:
        """The row and column of each tile of each piece."""
        if not self.tiles_per_piece:
            return []
        tiles = list(combinations_with_replacement(range(math.ceil(self.size / SIDE)), 2))
        return [tiles[start : start + self.tiles_per_piece] for start in range(0, len(tiles), self.tiles_per_piece)]


def budget(model: Model, size: int, memory: float) -> Budget:
    """The plan for `size` labels. Its memory exceeds the given one only if nothing smaller would do."""
    affordable = int((memory / model.cost.tuning_bytes) ** 0.5)
    tuned = min(size, model.cost.most_tuned, max(_FEWEST_TUNED, affordable))
    tuning_bytes = model.cost.tuning_bytes * tuned**2
    kernel_bytes = 8 * size**2
    jacobian_bytes = jacobian_room(memory) if model.differentiable else 0
    if size <= _MOST_EXACT and kernel_bytes + jacobian_bytes <= memory:
        return Budget(size, tuned, max(tuning_bytes, kernel_bytes) + min(jacobian_bytes, _JACOBIAN_BYTES * size))
    if model.differentiable:
        inducing = min(size // 10, _MOST_INDUCING_FORCES, int(0.4 * memory / 8 / size))
        inducing = max(inducing, _FEWEST_INDUCING)
        solving_bytes = 8 * size * inducing + 24 * inducing**2
        return Budget(size, tuned, max(tuning_bytes, solving_bytes) + jacobian_bytes, inducing=inducing)

    inducing = min(size, max(_FEWEST_INDUCING, min(_MOST_INDUCING, int(memory / 20 / size))))
    tiles_per_piece = max(1, min(_MOST_TILES, int(memory / 16 / SIDE**2)))
    factor_bytes = 8 * size * inducing
    peak = max(
        tuning_bytes,
        factor_bytes + 24 * inducing**2,  # while the factor is computed
        2 * factor_bytes,  # while it is written, which copies it
        factor_bytes + 4 * min(tiles_per_piece * SIDE**2, size**2),  # while a piece is written
    )
    disk = size * (size + SIDE) + factor_bytes
    return Budget(size, tuned, peak, disk, inducing, tiles_per_piece)


def jacobian_room(memory: float) -> float:
    """The bytes in which a fit to forces keeps its Jacobians. Any others are computed again at each use."""
    return memory / 4


def spans(count: int) -> list[slice]:
    """Consecutive blocks that cover `count` labels."""
    return [slice(start, start + SIDE) for start in range(0, count, SIDE)]
