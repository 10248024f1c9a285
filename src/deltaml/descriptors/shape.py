"""What FCHL19 resolves poorly: an atom's bonds, their strain and torsions, and the rings through it."""

import numpy as np

from deltaml.descriptors.neighbours import Features, Neighbours


def shape_features(around: Neighbours) -> Features:
    """Smooth functions of the geometry alone."""
    ones = np.ones(len(around.bonds))
    strain = around.stretch - 1
    return {
        "bonds": around.bonded(ones),
        "neighbours": around.by_family(ones),
        "stretches": around.by_family(strain),
        "stretch": around.bonded(strain),
        "stretch2": around.bonded(strain**2),
        "pyramid": np.sqrt(np.sum(around.bonded(around.direction) ** 2, axis=1) + 0.01),
        **_angles(around),
        **_rings(around),
    }


def _angles(around: Neighbours) -> Features:
    """Σ cosᵐθ over an atom's angles, and Σ sinᵐθ₁ sinᵐθ₂ cos mφ over the torsions about its bonds.

    Seen along a bond, each other bond at one end is a complex number z. The sum over torsions is then the real part
    of (Σ zᵐ at one end) times the conjugate of (Σ zᵐ at the other).
    """
    count = len(around.bonds)
    direction = around.direction
    pairs = around.incidence[around.tail].tocoo()  # of bonds that start at the same atom
    bond, other = pairs.row, pairs.col
    weight = np.where(bond == other, 0, pairs.data)
    axis = direction * np.sign(around.head - around.tail)[:, None]  # the same from both ends of a bond
    z = np.sum(_normal_plane(axis)[bond] * direction[other], axis=1)
    cosine = np.sum(direction[bond] * direction[other], axis=1)
    reverse = np.lexsort((around.tail, around.head))  # each bond, from its other end
    features = {}
    for order in (1, 2, 3):
        powers = weight * z**order
        sums = np.bincount(bond, powers.real, count) + 1j * np.bincount(bond, powers.imag, count)
        features[f"torsion{order}"] = around.bonded((sums * sums[reverse].conj()).real)
        features[f"angle{order}"] = around.bonded(np.bincount(bond, weight * cosine**order, count))
    return features


def _normal_plane(axes: np.ndarray) -> np.ndarray:
    """u + iv for each unit axis, where u and v are orthonormal and perpendicular to it."""
    least_parallel = np.eye(3)[np.abs(axes).argmin(axis=1)]
    u = np.cross(axes, least_parallel)
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    return u + 1j * np.cross(axes, u)


def _rings(around: Neighbours) -> Features:
    """Closed walks that never turn straight back, from the recurrence Pₖ = A Pₖ₋₁ − (D − 1) Pₖ₋₂.

    Row i of Pₖ is kept as a dense row over its own molecule's atoms.
    """
    flat = around.flat
    adjacency = around.adjacency
    atoms = np.arange(len(flat.numbers))
    own = atoms - flat.offsets[flat.owners]  # each atom's place in its molecule
    identity = np.zeros((len(atoms), own.max() + 1))
    identity[atoms, own] = 1
    branches = (adjacency * adjacency).sum(axis=1)[:, None] - 1
    before = adjacency @ identity
    walks = adjacency @ before - (branches + 1) * identity
    features = {}
    for length in range(3, 7):
        before, walks = walks, adjacency @ walks - branches * before
        features[f"ring{length}"] = walks[atoms, own]
    return features
