"""Whether frames follow each other in time, told from their structures alone."""

from collections.abc import Sequence

import numpy as np

from deltaml.molecules.molecule import Molecule

_PAIRS = 200  # of frames, that are compared at each lag
_FLAT = 0.99  # the share of a scan's variance that lies in two directions
_FEWEST_OF_A_SCAN = 5  # frames
_CORRELATED = 0.6  # the distance between two frames, over that between any two


def correlation_lag(molecules: Sequence[Molecule], most: int) -> int:
    """Up to how many frames apart two are still alike, or 0 if neighbours are no more alike than any others.

    A scan is there to be interpolated, so it counts as no trajectory.

    Frames are compared by their inverse interatomic distances, which bonds and angles dominate. A slow torsion would
    keep frames alike for longer than any trajectory.
    """
    if _is_a_scan(molecules):
        return 0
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


def _is_a_scan(molecules: Sequence[Molecule]) -> bool:
    """Whether the frames of the first molecule vary in two directions at most, though it has more."""
    frames = [molecule for molecule in molecules if np.array_equal(molecule.numbers, molecules[0].numbers)]
    if len(frames) < _FEWEST_OF_A_SCAN or len(frames[0].numbers) < 3:
        return False
    vectors = np.array([_inverse_distances(frame) for frame in frames[:: 1 + len(frames) // _PAIRS]])
    variances = np.linalg.svdvals(vectors - vectors.mean(axis=0)) ** 2
    return bool(variances[:2].sum() >= _FLAT * variances.sum())


def _inverse_distances(molecule: Molecule) -> np.ndarray:
    from scipy.spatial.distance import pdist

    return 1 / pdist(molecule.positions)


def _median_distance(molecules: Sequence[Molecule], firsts: np.ndarray, seconds: np.ndarray) -> float:
    """Over the pairs of two frames with the same atoms. NaN if there is none."""
    distances = [
        np.linalg.norm(_inverse_distances(molecules[first]) - _inverse_distances(molecules[second]))
        for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True)
        if first != second and np.array_equal(molecules[first].numbers, molecules[second].numbers)
    ]
    return float(np.median(distances)) if distances else np.nan
