"""What a fit does within a budget of memory. It depends on the study alone, never on the machine."""

from typing import NamedTuple

from deltaml.models import Model

SIDE = 1024
"""Molecules along a block of the kernel, so that its label-free parts never take much memory."""

_MOST_EXACT = 30_000  # below where LAPACK's 32-bit indices overflow
_INDUCING = 50, 1500
_LEAST_TUNED = 200


class Budget(NamedTuple):
    """How many molecules are `tuned` on, how many are `inducing` (none for the exact solver), and the bytes taken."""

    tuned: int
    inducing: int
    memory: float
    disk: float


def budget(model: Model, size: int, memory: float) -> Budget:
    """The plan for `size` training molecules. Its memory exceeds the given one only if nothing smaller would do."""
    tuned = min(size, model.most_tuned, max(_LEAST_TUNED, int((memory / model.tuning_bytes) ** 0.5)))
    tuning = model.tuning_bytes * tuned**2
    if size <= _MOST_EXACT and 8 * size**2 <= memory:
        return Budget(tuned, 0, max(tuning, 8 * size**2), 0)
    inducing = min(size, max(_INDUCING[0], min(_INDUCING[1], int(memory / 16 / size))))
    return Budget(tuned, inducing, max(tuning, 8 * size * inducing + 24 * inducing**2), size * (size + SIDE))
