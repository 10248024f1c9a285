"""Small distortions of a minimum, like those that another method would make, and what they cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltaml.molecules.graphs import RADII, graph_labels
from deltaml.molecules.internals import Internals
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten

_STRETCH = 0.005  # Å: of all bonds between two elements, and again of those between two types of atom
_SCALING = 0.003  # of all bonds at once
_BEND = np.radians(0.7)  # of all angles of one type
_ARM = 0.4  # Å: what a radian counts for, where stretches and bends cannot all be met
_DAMPING = 0.01

_BOND_CONSTANT = 650.0  # kcal/mol/Å², of a bond as long as its atoms' covalent radii
_ANGLE_CONSTANTS = np.array([145.0, 110.0, 75.0])  # kcal/mol/rad², by the number of hydrogens at its ends

_MOST_BOND_SCATTER = 0.012  # Å, between conformers


class Strained(NamedTuple):
    """A distorted `structure`, and a harmonic estimate of its `energy` above the minimum, in kcal/mol."""

    structure: Molecule
    energy: float


def strained(minimum: Molecule, random: np.random.Generator) -> Strained:
    """Like bonds stretch alike, and like angles bend alike, by random amounts."""
    internals = Internals(minimum)
    numbers = minimum.numbers
    atom_types = 100 * numbers + internals.bonded.sum(axis=1)
    bonds = internals.bonds
    angles = internals.angles

    def by_type(types: np.ndarray) -> np.ndarray:
        distinct, type_of = np.unique(types, axis=0, return_inverse=True)
        return random.normal(size=len(distinct))[type_of]

    stretches = _STRETCH * (by_type(np.sort(numbers[bonds])) + by_type(np.sort(atom_types[bonds])))
    stretches += _SCALING * random.normal() * internals.lengths(minimum.positions)
    bends = _BEND * by_type(np.column_stack([atom_types[angles[:, 1]], np.sort(numbers[angles[:, ::2]])]))
    positions = minimum.positions + _least_move(internals, stretches, bends)
    structure = replace(minimum, positions=positions.round(6), vectors={})
    return Strained(structure, _harmonic_energy(internals, positions))


def look_like_minima(molecules: Sequence[Molecule]) -> np.ndarray:
    """A mask without the structures that vibrate, or that differ from others of their bond graph in bond lengths."""
    internals = [Internals(molecule) for molecule in molecules]
    at_rest = np.array([not each.vibrates for each in internals])
    by_graph = defaultdict(list)
    for place, label in enumerate(graph_labels(flatten(molecules)).tolist()):
        by_graph[label, molecules[place].charge, molecules[place].multiplicity].append(place)
    for places in by_graph.values():
        lengths = np.sort([internals[place].lengths(molecules[place].positions) for place in places])
        if lengths.std(axis=0).max(initial=0) > _MOST_BOND_SCATTER:
            at_rest[places] = False
    return at_rest


def _least_move(internals: Internals, stretches: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """The damped least-squares move of the atoms that changes the bonds and angles so, to first order."""
    positions = internals.molecule.positions

    def arms(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = positions[end] - positions[start]
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        return steps / lengths, lengths

    tail, head = internals.bonds.T
    along, _ = arms(tail, head)
    stretching = np.zeros((len(stretches), *positions.shape))
    stretching[np.arange(len(stretches)), head] = along
    stretching[np.arange(len(stretches)), tail] = -along

    # The derivative of −cos θ, which unlike that of θ stays finite for a straight angle.
    first, apex, last = internals.angles.T
    to_first, first_length = arms(apex, first)
    to_last, last_length = arms(apex, last)
    cosines = np.vecdot(to_first, to_last).clip(-1, 1)
    rows = np.arange(len(bends))
    bending = np.zeros((len(bends), *positions.shape))
    bending[rows, first] = (cosines[:, None] * to_first - to_last) / first_length
    bending[rows, last] = (cosines[:, None] * to_last - to_first) / last_length
    bending[rows, apex] = -bending[rows, first] - bending[rows, last]

    jacobian = np.concatenate([stretching, _ARM * bending]).reshape(-1, positions.size)
    wanted = np.concatenate([stretches, _ARM * bends * np.sqrt(1 - cosines**2)])
    normal = jacobian.T @ jacobian + _DAMPING * np.eye(positions.size)
    return np.linalg.solve(normal, jacobian.T @ wanted).reshape(-1, 3)


def _harmonic_energy(internals: Internals, positions: np.ndarray) -> float:
    """A bond's constant grows with the sixth power of its shortness. For QM9, this is within a fifth of GFN2."""
    minimum = internals.molecule
    lengths = internals.lengths(minimum.positions)
    bond_constants = _BOND_CONSTANT * (RADII[minimum.numbers][internals.bonds].sum(axis=1) / lengths) ** 6
    stretches = internals.lengths(positions) - lengths
    angle_constants = _ANGLE_CONSTANTS[np.sum(minimum.numbers[internals.angles[:, ::2]] == 1, axis=1)]
    bends = np.radians(internals.bends(positions) - internals.bends(minimum.positions))
    return float(bond_constants @ stretches**2 + angle_constants @ bends**2) / 2
