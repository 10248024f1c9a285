"""Bond graphs: which atoms are bonded, and which molecules are the same."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Flat

BONDED = 1.17
"""Atoms are bonded within this times the sum of their radii. From 1.2 up lie contacts across four-membered rings."""

RADII = covalent_radii.copy()
RADII[[1, 9]] = 0.38, 0.66  # the tabulated radii would leave H2 and F2 without a bond

_SAME_DISTANCE = 1e-3


def distances(positions: np.ndarray) -> np.ndarray:
    """Interatomic distances, of shape (..., n, n) for positions of shape (..., n, 3)."""
    steps = positions[..., :, None, :] - positions[..., None, :, :]
    return np.sqrt(np.einsum("...k,...k", steps, steps))


def stretch(numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Distances over the sums of covalent radii."""
    radii = RADII[numbers]
    return distances(positions) / (radii[..., :, None] + radii[..., None, :])


def bonds(flat: Flat) -> tuple[np.ndarray, np.ndarray]:
    """The two atoms of every bond, each bond in both directions."""
    return _pairs(flat, lambda atoms: stretch(flat.numbers[atoms], flat.positions[atoms]) < BONDED)


def pieces(flat: Flat, reach: float) -> np.ndarray:
    """For each atom, a number from 0. Atoms share it if steps shorter than `reach` lead from one to the other."""
    return components(len(flat.numbers), *_pairs(flat, lambda atoms: distances(flat.positions[atoms]) < reach))


def bonded_parts(flat: Flat) -> np.ndarray:
    """For each atom, a number from 0 that the atoms of one connected part of a bond graph share."""
    return components(len(flat.numbers), *bonds(flat))


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected component of each of `count` nodes, given the two ends of each edge."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    edges = csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(edges, directed=False)[1]


def _pairs(flat: Flat, are_near: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """`are_near` takes the atoms of some molecules of one size, and gives a mask of shape (molecules, size, size)."""
    sizes = np.diff(flat.offsets)
    found = []
    for size in np.unique(sizes):
        starts = flat.offsets[:-1][sizes == size]
        for batch in np.array_split(starts, min(len(starts), 1 + len(starts) * size**2 // 100_000)):
            atoms = batch[:, None] + np.arange(size)
            owner, first, second = np.nonzero(are_near(atoms) & ~np.eye(size, dtype=bool))
            found.append((batch[owner] + first, batch[owner] + second))
    first, second = np.concatenate(found, axis=1)
    return first, second


def rebonded(molecule: Molecule, positions: np.ndarray) -> bool:
    """Whether moving to `positions` breaks or forms a bond. A pair that only drifts over the threshold does not."""
    before, after = stretch(molecule.numbers, molecule.positions), stretch(molecule.numbers, positions)
    short, long = np.minimum(before, after), np.maximum(before, after)
    return bool(np.any((short < BONDED) & (long >= BONDED) & (long > 1.15 * short)))


def environments(flat: Flat, reach: int) -> Iterator[np.ndarray]:
    """For each distance from one bond to `reach`: one integer an atom, equal where the surroundings are equal."""
    first, second = bonds(flat)
    colours = _scramble(flat.numbers.astype(np.uint64))
    for _ in range(reach):
        around = np.zeros_like(colours)
        np.add.at(around, first, colours[second])
        colours = _scramble(colours + _scramble(around))
        yield colours


class Fragments(NamedTuple):
    """Occurrences of small parts of bond graphs: the molecule of each, and a label that equal parts share."""

    owners: np.ndarray
    labels: np.ndarray


def fragments(flat: Flat) -> dict[str, Fragments]:
    """The parts that group additivity counts. An atom's type is its element and its number of bonds."""
    from scipy.sparse import csr_array

    first, second = bonds(flat)
    owners, atoms = flat.owners, len(flat.numbers)
    degrees = np.bincount(first, minlength=atoms)
    types = _scramble((flat.numbers * 1000 + degrees).astype(np.uint64))
    around = np.zeros_like(types)
    np.add.at(around, first, types[second])
    groups = _scramble(types + _scramble(around))

    once = first < second
    bond_labels = _scramble(types[first[once]] + types[second[once]])

    adjacency = csr_array((np.ones(len(first), int), (first, second)), (atoms, atoms))
    two_steps = (adjacency @ adjacency).tocoo()
    in_triangle = (adjacency * two_steps).sum(axis=1) > 0
    across_square = (two_steps.row != two_steps.col) & (two_steps.data > 1)
    ring_owners = [owners[in_triangle], owners[two_steps.row[across_square]]]
    ring_sizes = np.repeat([3, 4], [len(each) for each in ring_owners])
    return {
        "atoms": Fragments(owners, types),
        "bonds": Fragments(owners[first[once]], bond_labels),
        "groups": Fragments(owners, groups),
        "small rings": Fragments(np.concatenate(ring_owners), _scramble(ring_sizes.astype(np.uint64))),
        "whole": Fragments(np.arange(len(flat.offsets) - 1), flat.totals(groups)),
    }


def graph_labels(flat: Flat) -> np.ndarray:
    """One integer a molecule, equal for equal bond graphs (a Weisfeiler-Lehman hash)."""
    *_, colours = environments(flat, 8)
    return flat.totals(colours)


def sorted_distances(molecules: Sequence[Molecule]) -> np.ndarray:
    """For molecules of one size, a row each that rotation and renumbering leave unchanged."""
    lower = np.tril_indices(len(molecules[0].numbers))
    return np.sort([distances(molecule.positions)[lower] for molecule in molecules])


def geometry_labels(molecules: Sequence[Molecule]) -> np.ndarray:
    """One integer a molecule, equal where formulas agree and sorted distances agree within 0.001 Å."""
    from scipy.spatial import KDTree

    formulas = defaultdict(list)
    for index, molecule in enumerate(molecules):
        formulas[molecule.formula].append(index)
    labels = np.zeros(len(molecules), dtype=int)
    for members in formulas.values():
        tree = KDTree(sorted_distances([molecules[index] for index in members]))
        close = tree.sparse_distance_matrix(tree, _SAME_DISTANCE, p=np.inf, output_type="coo_matrix")
        labels[members] = labels.max() + 1 + components(len(members), close.row, close.col)
    return labels


def _scramble(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return values ^ (values >> np.uint64(29))
