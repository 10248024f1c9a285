"""The `surface` model's descriptors: each atom's `spectrum` on its element's principal axes, in double precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from deltaml.descriptors import spectrum
from deltaml.descriptors.spectrum_settings import Settings, Tables
from deltaml.descriptors.types import Descriptors, chosen_atoms
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.runtime.threads import spread

AXES = 112

_RUN_ATOMS = 400  # whose features are held at a time
_SAMPLE_ATOMS = 1000  # of each element, from which its axes are found
_SHAKE = 0.03  # Å. Shaken copies show the directions that forces probe, however few the frames are


@dataclass(frozen=True)
class SmoothDescriptors(Descriptors):
    """Molecule i owns the atoms from `offsets[i]` up to `offsets[i + 1]`, in order of atomic number.

    Derivatives take far more room than the positions, and are computed from those as they are needed.
    """

    offsets: np.ndarray
    numbers: np.ndarray  # (atoms,)
    indices: np.ndarray  # (atoms,) where each stands in its molecule as given
    positions: np.ndarray  # (atoms, 3)
    vectors: np.ndarray  # (atoms, axes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def owners(self) -> np.ndarray:
        """The molecule of each atom."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @property
    def given_order(self) -> np.ndarray:
        """What puts an array over the atoms into the order in which they were given."""
        return np.lexsort((self.indices, self.owners))

    def atoms(self, molecule: int) -> slice:
        """One molecule's."""
        return slice(self.offsets[molecule], self.offsets[molecule + 1])

    def atoms_of(self, run: range) -> slice:
        """Those of consecutive molecules."""
        return slice(self.offsets[run.start], self.offsets[run.stop])

    def take(self, chosen: np.ndarray) -> Self:
        offsets, atoms = chosen_atoms(self.offsets, chosen)
        return type(self)(offsets, self.numbers[atoms], self.indices[atoms], self.positions[atoms], self.vectors[atoms])

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        sizes = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        names = ("numbers", "indices", "positions", "vectors")
        by_atom = [np.concatenate([getattr(chunk, name) for chunk in chunks]) for name in names]
        return cls(np.concatenate([[0], np.cumsum(sizes)]), *by_atom)

    def pooled(self, elements: np.ndarray) -> np.ndarray:
        """The sum of each element's vectors."""
        of_elements = [self.vectors * (self.numbers == number)[:, None] for number in elements]
        return np.hstack([np.add.reduceat(vectors, self.offsets[:-1]) for vectors in of_elements])


@dataclass(frozen=True)
class SmoothBasis:
    """What turns an atom's spectrum into its vector. The arrays have an entry for each of the `elements`."""

    elements: np.ndarray
    centres: np.ndarray  # (elements, features)
    axes: np.ndarray  # (elements, axes, features)
    spectrum: list  # its `Settings`

    @classmethod
    def of(cls, molecules: Sequence[Molecule]) -> Self:
        """From shaken copies of the molecules, taken evenly from those that hold each element."""
        flat = flatten(molecules)
        elements = np.unique(flat.numbers)
        unprojected = cls(elements, np.empty(0), np.empty((0, 0, 0)), list(Settings()))
        random = np.random.default_rng(0)
        centres, axes = [], []
        for number in elements:
            owners = flat.owners[flat.numbers == number]
            holders = np.unique(owners)
            count = math.ceil(_SAMPLE_ATOMS * len(holders) / len(owners))
            chosen = holders[np.arange(count) * len(holders) // count]
            copies = unprojected._without_vectors([molecules[place] for place in chosen])
            copies.positions[:] += random.normal(scale=_SHAKE, size=copies.positions.shape)
            samples = []
            for run in _runs(copies):
                of_element = copies.numbers[copies.atoms_of(run)] == number
                samples.append(unprojected._features(copies, run)[of_element])
            features = np.concatenate(samples)
            centres.append(features.mean(axis=0))
            axes.append(_principal_axes(features - centres[-1]))
        return cls(elements, np.array(centres), np.array(axes), unprojected.spectrum)

    def descriptors_of(self, molecules: Sequence[Molecule]) -> SmoothDescriptors:
        descriptors = self._without_vectors(molecules)

        def project(run: range) -> None:
            features = self._features(descriptors, run)
            atoms = descriptors.atoms_of(run)
            for number, centre, axes in zip(self.elements, self.centres, self.axes, strict=True):
                own = descriptors.numbers[atoms] == number
                descriptors.vectors[atoms][own] = (features[own] - centre) @ axes.T

        spread(project, _runs(descriptors))
        return descriptors

    def jacobian(self, descriptors: SmoothDescriptors, molecule: int) -> np.ndarray:
        """The derivatives of one molecule's vectors by its coordinates as given, of shape (n, axes, 3n)."""
        atoms = self._atoms(descriptors, molecule)
        derivatives = spectrum.derivatives(self._tables, *atoms, self._writable_axes, atoms.kinds)
        return derivatives.take(_given_coordinates(descriptors, molecule), axis=2)

    def pulled_back(self, descriptors: SmoothDescriptors, by_vector: np.ndarray) -> list[np.ndarray]:
        """Each molecule's gradient, of shape (3n,), for a function with these derivatives by the atoms' vectors."""

        def pull(run: range) -> list[np.ndarray]:
            atoms = descriptors.atoms_of(run)
            by_feature = np.empty((atoms.stop - atoms.start, 1, self.axes.shape[2]))
            for number, axes in zip(self.elements, self.axes, strict=True):
                own = descriptors.numbers[atoms] == number
                by_feature[own, 0] = by_vector[atoms][own] @ axes
            gradients = []
            for molecule in run:
                rows = np.arange(*descriptors.offsets[molecule : molecule + 2]) - atoms.start
                by_atom = spectrum.derivatives(self._tables, *self._atoms(descriptors, molecule), by_feature, rows)
                gradients.append(by_atom.sum(axis=(0, 1))[_given_coordinates(descriptors, molecule)])
            return gradients

        return [gradient for gradients in spread(pull, _runs(descriptors)) for gradient in gradients]

    @cached_property
    def _tables(self) -> Tables:
        import scipy.linalg  # noqa: F401 (the compiled loops call its BLAS, whose threads `spread` must know of)

        return Tables.of(Settings.from_lists(self.spectrum), len(self.elements))

    @cached_property
    def _writable_axes(self) -> np.ndarray:
        """A mapped file's would have the loops compiled a second time."""
        return np.array(self.axes)

    def _without_vectors(self, molecules: Sequence[Molecule]) -> SmoothDescriptors:
        flat = flatten(molecules)
        order = np.lexsort((flat.numbers, flat.owners))
        indices = order - flat.offsets[flat.owners]
        vectors = np.zeros((len(order), self.axes.shape[1]))
        return SmoothDescriptors(flat.offsets, flat.numbers[order], indices, flat.positions[order], vectors)

    def _features(self, descriptors: SmoothDescriptors, run: range) -> np.ndarray:
        atoms = descriptors.atoms_of(run)
        features = np.zeros((atoms.stop - atoms.start, self._tables.feature_count))
        for molecule in run:
            start, stop = descriptors.offsets[molecule : molecule + 2] - atoms.start
            spectrum.fill_features(self._tables, *self._atoms(descriptors, molecule), features[start:stop])
        return features

    def _atoms(self, descriptors: SmoothDescriptors, molecule: int) -> _Atoms:
        atoms = descriptors.atoms(molecule)
        numbers = descriptors.numbers[atoms]
        kinds = np.searchsorted(self.elements, numbers)
        return _Atoms(kinds, (numbers > 1).astype(int), np.array(descriptors.positions[atoms]))


class _Atoms(NamedTuple):
    """One molecule, as the loops of `spectrum` take it."""

    kinds: np.ndarray
    heavy: np.ndarray
    positions: np.ndarray


def _runs(descriptors: SmoothDescriptors) -> list[range]:
    """Consecutive molecules with about `_RUN_ATOMS` atoms."""
    _, starts = np.unique(descriptors.offsets[:-1] // _RUN_ATOMS, return_index=True)
    return [range(*ends) for ends in pairwise([*starts.tolist(), len(descriptors)])]


def _given_coordinates(descriptors: SmoothDescriptors, molecule: int) -> np.ndarray:
    """For each coordinate as given, its place among those of the sorted atoms."""
    sorted_places = descriptors.indices[descriptors.atoms(molecule)].argsort()
    return (3 * sorted_places[:, None] + np.arange(3)).ravel()


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """`AXES` orthonormal rows, from the samples' Gram matrix. An axis without variance is zero."""
    from scipy.linalg import eigh

    count = max(len(centred), AXES)
    centred = np.pad(centred, ((0, count - len(centred)), (0, 0)))
    variances, samples = eigh(centred @ centred.T, subset_by_index=(count - AXES, count - 1))
    significant = variances > max(1e-12 * variances[-1], 1e-20)
    scales = significant / np.sqrt(np.where(significant, variances, 1))
    return (samples * scales).T[::-1] @ centred
