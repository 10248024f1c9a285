"""The motions that change no distance within a molecule."""

import numpy as np


def rigid_motions(positions: np.ndarray) -> np.ndarray:
    """Three translations and three rotations about the centre, as the columns of an array of shape (3n, 6)."""
    arms = positions - positions.mean(axis=0)
    translations = [np.tile(axis, len(arms)) for axis in np.eye(3)]
    rotations = [np.cross(axis, arms).ravel() for axis in np.eye(3)]
    return np.column_stack(translations + rotations)
