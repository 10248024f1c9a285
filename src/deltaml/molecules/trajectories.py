"""Whether frames follow each other in time, told from their structures alone."""

from collections.abc import Sequence

import numpy as np

from deltaml.molecules.molecule import Molecule

_PAIRS = 200  # of frames, that are compared at each lag
_CORRELATED = 0.6  # the distance between two frames, over that between any two


def correlation_lag(molecules: Sequence[Molecule], most: int) -> int:
    """Up to how many frames apart two are still alike, or 0 if neighbours are no more alike than any others.

    Frames are compared by their inverse interatomic distances, which bonds and angles dominate. A slow torsion would
    keep frames alike for longer than any trajectory.
    """
    random = np.random.default_rng(0)
    count = len(molecules)
    usual = _median_distance(molecules, *random.integers(count, size=(2, _PAIRS)))
    lag = 0
    while lag < most:
        trial = min(most, max(1, 2 * lag))
        firsts = random.integers(count - trial, size=_PAIRS)
        if not _median_distance(molecules, firsts, firsts + trial) < _CORRELATED * usual:
            return trial if lag else 0
        lag = trial
    return lag


def _median_distance(molecules: Sequence[Molecule], firsts: np.ndarray, seconds: np.ndarray) -> float:
    """Over the pairs of two frames with the same atoms. NaN if there is none."""
    from scipy.spatial.distance import pdist

    distances = [
        np.linalg.norm(1 / pdist(molecules[first].positions) - 1 / pdist(molecules[second].positions))
        for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True)
        if first != second and np.array_equal(molecules[first].numbers, molecules[second].numbers)
    ]
    return float(np.median(distances)) if distances else np.nan
