"""What FCHL19 resolves poorly: an atom's bonds, their strain and torsions, and the rings through it."""

import numpy as np

from deltaml.descriptors.neighbours import Features, Neighbours


def shape_features(around: Neighbours) -> Features:
    """Smooth functions of the geometry alone."""
    ones, strain = np.ones(len(around.bonds)), around.stretch - 1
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
    count, direction = len(around.bonds), around.direction
    others = around.incidence[around.tail].tocoo()
    bond, other, weight = others.row, others.col, others.data * (others.row != others.col)
    axis = direction * np.sign(around.head - around.tail)[:, None]
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    seen = np.sum((across + 1j * np.cross(axis, across))[bond] * direction[other], axis=1)
    cosine = np.sum(direction[bond] * direction[other], axis=1)
    reverse = np.lexsort((around.tail, around.head))
    features = {}
    for order in (1, 2, 3):
        powers = weight * seen**order
        sums = np.bincount(bond, powers.real, count) + 1j * np.bincount(bond, powers.imag, count)
        features[f"torsion{order}"] = around.bonded((sums * sums[reverse].conj()).real)
        features[f"angle{order}"] = around.bonded(np.bincount(bond, weight * cosine**order, count))
    return features


def _rings(around: Neighbours) -> Features:
    """Closed walks that never turn straight back, from the recurrence Pₖ = A Pₖ₋₁ − (D − 1) Pₖ₋₂.

    Row i of Pₖ is kept as a dense row over its own molecule's atoms.
    """
    flat, adjacency = around.flat, around.adjacency
    atoms = np.arange(len(flat.numbers))
    own = atoms - flat.offsets[flat.owners]
    start = np.zeros((len(atoms), own.max() + 1))
    start[atoms, own] = 1
    branches = (adjacency * adjacency).sum(axis=1)[:, None] - 1
    before = adjacency @ start
    walks = adjacency @ before - (branches + 1) * start
    features = {}
    for length in range(3, 7):
        before, walks = walks, adjacency @ walks - branches * before
        features[f"ring{length}"] = walks[atoms, own]
    return features
