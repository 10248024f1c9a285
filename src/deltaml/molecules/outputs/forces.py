"""Tables of forces, and the checks that they belong to a geometry. Arrays have the shape (atoms, 3)."""

import re

import numpy as np

from deltaml.molecules.outputs.patterns import decimals
from deltaml.molecules.rigid import rigid_motions

_SAME_GEOMETRY = 5e-5  # Å
_GRID_NOISE = 1e-3  # hartree/Å, for the norm of the part of the forces that would move the molecule as a whole


def columns(rows: str, count: int = 3) -> np.ndarray:
    """The fixed-point numbers of a table. It has no rows unless each line holds `count` of them."""
    numbers = [decimals(row) for row in rows.splitlines()]
    is_whole = all(len(row) == count for row in numbers)
    return np.array(numbers if is_whole else [], float).reshape(-1, count)


def from_gradient(table: re.Match[str] | None) -> np.ndarray | None:
    """The forces, from a match whose group `atoms` has each atom's gradient on a line."""
    return -columns(table["atoms"]) if table else None


def turned(forces: np.ndarray, printed_at: np.ndarray, positions: np.ndarray) -> np.ndarray | None:
    """Forces on atoms at `printed_at`, in the orientation of `positions`. None if these are two geometries."""
    if not forces.shape == printed_at.shape == positions.shape:
        return None
    source = printed_at - printed_at.mean(axis=0)
    target = positions - positions.mean(axis=0)
    left, _, right = np.linalg.svd(source.T @ target)
    rotation = left @ right  # It may reflect, which changes no energy.
    return forces @ rotation if np.abs(source @ rotation - target).max() <= _SAME_GEOMETRY else None


def are_balanced(forces: np.ndarray, positions: np.ndarray) -> bool:
    """Whether there is a force in hartree/Å for each atom, with no net force or torque beyond grid noise."""
    if forces.shape != positions.shape:
        return False
    motions = rigid_motions(positions)
    amounts = np.linalg.lstsq(motions, forces.ravel())[0]
    return bool(np.linalg.norm(motions @ amounts) <= _GRID_NOISE)
