"""The `local` model's descriptors: each atom's features, scaled and turned onto their element's principal axes.

There are two views of an atom, a wide and a narrow one, which weigh the features differently, and a third set of
scales for terms that enter linearly. The default scales are in `scales.csv`, from `benchmarks/tune_scales.py`.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import eigh

from deltaml.descriptors.fchl import Settings
from deltaml.descriptors.features import AtomFeatures, FeatureSet, atom_features
from deltaml.descriptors.types import AtomicDescriptors
from deltaml.levels.calculation import Electronic, electronic_at
from deltaml.levels.kinds import Kind
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.runtime.threads import spread

SCALES = Path(__file__).with_name("scales.csv")

_VIEWS = 2
_AXES = 63
_LINEAR_AXES = 24
_BATCH_PAIRS = 45_000  # of atoms
_BASIS_MOLECULES = 1500
_SOFTENING = 1e-2  # keeps the length of a residual smooth at zero

_ELECTROSTATICS = (".potential", ".attraction", ".E_aes")
_CONTACTS = (".contacts", ".far", ".E_disp2", ".E_disp3")  # in a transition state, these hold half-made bonds
_EMPHASISED: dict[Kind | None, tuple[str, ...]] = {
    "reaction": _ELECTROSTATICS,
    "interaction": _ELECTROSTATICS + _CONTACTS,
    "relative": _ELECTROSTATICS,
}
_EMPHASIS = 4.0


@dataclass(frozen=True)
class Basis:
    """What turns an atom's features into its vectors. The arrays have an entry for each of the `elements`."""

    elements: np.ndarray
    centres: np.ndarray  # (elements, features)
    scales: np.ndarray  # (elements, views, features)
    axes: np.ndarray  # (elements, views, features, axes), with the scales multiplied in
    linear_axes: np.ndarray  # (elements, features, linear axes), likewise
    fchl: dict[str, Any]
    families: list[str]
    feature_names: list[str]

    @property
    def feature_set(self) -> FeatureSet:
        return FeatureSet(Settings(**self.fchl), self.families, self.feature_names)


def describe(
    molecules: Sequence[Molecule], electronic: Electronic, basis: Basis, pieces: np.ndarray | None = None
) -> AtomicDescriptors:
    """A vector's last entry is the length of what the axes miss, so an atom unlike any in the basis is far from all.

    With `pieces`, which give each atom a number from 0, the result describes those in the place of the molecules.
    """
    flat = flatten(molecules)
    owners = flat.owners if pieces is None else pieces
    sizes = np.bincount(owners)
    _, views, _, axes = basis.axes.shape
    vectors = np.zeros((views, len(flat.numbers), axes + 1), np.float32)
    linear_sums = np.zeros((len(sizes), len(basis.elements), basis.linear_axes.shape[2]))

    def project(batch: slice) -> None:
        features = _features(molecules, electronic, basis.feature_set, batch).values
        first_atom = flat.offsets[batch.start]
        numbers = flat.numbers[first_atom : flat.offsets[batch.stop]]
        for element, number in enumerate(basis.elements):
            rows = np.flatnonzero(numbers == number)
            atoms = first_atom + rows
            centred = features[rows] - basis.centres[element]
            squared_lengths = centred**2 @ basis.scales[element].T ** 2
            for view in range(views):
                projected = centred @ basis.axes[element, view]
                squared_residual = (squared_lengths[:, view] - np.sum(projected**2, axis=1)).clip(0)
                residual = np.sqrt(squared_residual + _SOFTENING**2) - _SOFTENING
                vectors[view, atoms] = np.column_stack([projected, residual])
            np.add.at(linear_sums[:, element], owners[atoms], centred @ basis.linear_axes[element])

    spread(project, _batches(molecules))
    numbers = flat.numbers
    if pieces is not None:
        by_piece = np.argsort(pieces, kind="stable")
        numbers = numbers[by_piece]
        vectors = vectors.take(by_piece, axis=1)
    return AtomicDescriptors(np.cumsum([0, *sizes]), numbers, vectors, linear_sums.reshape(len(sizes), -1))


def basis_of(molecules: Sequence[Molecule], electronic: Electronic, differences: Kind | None = None) -> Basis:
    """For each element: its features' centre and scales, and the principal axes of the scaled features.

    The default scales suit whole energies, which bonds dominate. For `differences`, the weaker forces count for more.
    """
    chosen = _representatives(molecules)
    sample = [molecules[index] for index in chosen]
    sample_electronic = electronic_at(electronic, chosen)
    feature_set = FeatureSet()
    batches = spread(lambda batch: _features(sample, sample_electronic, feature_set, batch), _batches(sample))
    features = np.concatenate([batch.values for batch in batches])
    numbers = flatten(sample).numbers
    elements = np.unique(numbers)
    default_scales = _default_scales(batches[0].groups, "gfn2" if "xtb" in electronic else "plain")
    emphasised = _EMPHASISED.get(differences, ())
    default_scales *= [_EMPHASIS if group.endswith(emphasised) else 1 for group in batches[0].groups]

    centres, scales, axes, linear_axes = [], [], [], []
    for number in elements:
        own_features = features[numbers == number]
        own_scales = default_scales[:, int(number > 1)]
        centre = own_features.mean(axis=0, dtype=float).astype(np.float32)
        own_features -= centre
        scatter = (own_features.T @ own_features).astype(float)
        centres.append(centre)
        scales.append(own_scales[:_VIEWS])
        axes.append([_principal_axes(scatter, own_scales[view], _AXES) for view in range(_VIEWS)])
        linear_axes.append(_principal_axes(scatter, own_scales[_VIEWS], _LINEAR_AXES))
    return Basis(
        elements=elements,
        centres=np.array(centres, np.float32),
        scales=np.array(scales, np.float32),
        axes=np.array(axes, np.float32),
        linear_axes=np.array(linear_axes, np.float32),
        fchl=feature_set.fchl._asdict(),
        families=list(feature_set.families),
        feature_names=batches[0].names,
    )


def _representatives(molecules: Sequence[Molecule]) -> np.ndarray:
    """Evenly spaced molecules, and for each element evenly spaced ones among those that hold it."""
    flat = flatten(molecules)
    owners = flat.owners
    picks = [np.arange(0, len(molecules), 1 + len(molecules) // _BASIS_MOLECULES)]
    for number in np.unique(flat.numbers):
        holders = np.unique(owners[flat.numbers == number])
        picks.append(holders[:: 1 + 5 * len(holders) // _BASIS_MOLECULES])
    return np.unique(np.concatenate(picks))


def _batches(molecules: Sequence[Molecule]) -> list[slice]:
    pairs_so_far = np.cumsum([len(molecule.numbers) ** 2 for molecule in molecules])
    _, starts = np.unique(pairs_so_far // _BATCH_PAIRS, return_index=True)
    return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(molecules)])]


def _features(molecules: Sequence[Molecule], electronic: Electronic, chosen: FeatureSet, batch: slice) -> AtomFeatures:
    batch_electronic = {prefix: results[batch] for prefix, results in electronic.items()}
    return atom_features(flatten(molecules[batch]), batch_electronic, chosen)


def _default_scales(groups: list[str], table_name: str) -> np.ndarray:
    """Of shape (views and linear terms, hydrogen or not, features)."""
    with SCALES.open(newline="") as file:
        table = {group: scales for name, group, *scales in csv.reader(file) if name == table_name}
    return np.array([table[group] for group in groups], dtype=float).T.reshape(_VIEWS + 1, 2, -1)


def _principal_axes(scatter: np.ndarray, scales: np.ndarray, count: int) -> np.ndarray:
    """The matrix that scales centred features and projects them on `count` axes. An axis without variance is zero."""
    variances = scatter.diagonal() * scales**2
    varying = np.flatnonzero(variances > 1e-7 * variances.sum())
    projection = np.zeros((len(scales), count))
    if len(varying):
        scaled = scatter[np.ix_(varying, varying)] * np.outer(scales[varying], scales[varying])
        largest = (max(0, len(varying) - count), len(varying) - 1)
        eigenvalues, axes = eigh(scaled, subset_by_index=largest)
        significant = eigenvalues > 1e-6 * eigenvalues[-1]
        projection[varying, : len(eigenvalues)] = axes * significant * scales[varying, None]
    return projection
