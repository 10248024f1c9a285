"""The `surface` model's descriptors: each atom's `Spectrum` on its element's principal axes, in double precision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from deltaml.descriptors.spectrum import Settings, Spectrum
from deltaml.descriptors.types import Descriptors
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.runtime.threads import serial_blas

AXES = 128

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

    def atoms(self, molecule: int) -> slice:
        """One molecule's."""
        return slice(self.offsets[molecule], self.offsets[molecule + 1])

    def take(self, chosen: np.ndarray) -> Self:
        sizes = np.diff(self.offsets)[chosen]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        atoms = np.arange(offsets[-1]) + np.repeat(self.offsets[chosen] - offsets[:-1], sizes)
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
        settings = Settings()
        flat = flatten(molecules)
        elements = np.unique(flat.numbers)
        random = np.random.default_rng(0)
        centres, axes = [], []
        for element, number in enumerate(elements):
            owners = flat.owners[flat.numbers == number]
            holders = np.unique(owners)
            copies = max(AXES, math.ceil(_SAMPLE_ATOMS * len(holders) / len(owners)))
            samples = []
            for place in holders[np.arange(copies) * len(holders) // copies].tolist():
                molecule = molecules[place]
                order = molecule.numbers.argsort(kind="stable")
                shaken = molecule.positions[order] + random.normal(scale=_SHAKE, size=(len(order), 3))
                spectrum = Spectrum(settings, elements, molecule.numbers[order], shaken)
                samples.append(spectrum.features[spectrum.runs[element]])
            features = random.permutation(np.concatenate(samples))[:_SAMPLE_ATOMS]
            centres.append(features.mean(axis=0))
            axes.append(_principal_axes(features - centres[-1]))
        return cls(elements, np.array(centres), np.array(axes), list(settings))

    def descriptors_of(self, molecules: Sequence[Molecule]) -> SmoothDescriptors:
        flat = flatten(molecules)
        order = np.lexsort((flat.numbers, flat.owners))
        indices = order - flat.offsets[flat.owners]
        vectors = np.empty((len(order), self.axes.shape[1]))
        descriptors = SmoothDescriptors(flat.offsets, flat.numbers[order], indices, flat.positions[order], vectors)
        with serial_blas():
            for molecule in range(len(molecules)):
                spectrum = self._spectrum(descriptors, molecule)
                own = vectors[descriptors.atoms(molecule)]
                for run, centre, axes in zip(spectrum.runs, self.centres, self.axes, strict=True):
                    own[run] = (spectrum.features[run] - centre) @ axes.T
        return descriptors

    def jacobian(self, descriptors: SmoothDescriptors, molecule: int) -> np.ndarray:
        """The derivatives of one molecule's vectors by its coordinates as given, of shape (n, axes, 3n)."""
        derivatives = self._spectrum(descriptors, molecule).derivatives(list(self.axes[:, None]))
        return derivatives.take(_given_order(descriptors, molecule), axis=2)

    def pulled_back(self, descriptors: SmoothDescriptors, molecule: int, by_vector: np.ndarray) -> np.ndarray:
        """The gradient, of shape (3n,), of a function with these derivatives by one molecule's vectors."""
        spectrum = self._spectrum(descriptors, molecule)
        directions = [(by_vector[run] @ axes)[:, None] for run, axes in zip(spectrum.runs, self.axes, strict=True)]
        return spectrum.derivatives(directions).sum(axis=(0, 1))[_given_order(descriptors, molecule)]

    @cached_property
    def _settings(self) -> Settings:
        return Settings.from_lists(self.spectrum)

    def _spectrum(self, descriptors: SmoothDescriptors, molecule: int) -> Spectrum:
        atoms = descriptors.atoms(molecule)
        return Spectrum(self._settings, self.elements, descriptors.numbers[atoms], descriptors.positions[atoms])


def _given_order(descriptors: SmoothDescriptors, molecule: int) -> np.ndarray:
    """For each coordinate as given, its place among those of the sorted atoms."""
    sorted_places = descriptors.indices[descriptors.atoms(molecule)].argsort()
    return (3 * sorted_places[:, None] + np.arange(3)).ravel()


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """`AXES` orthonormal rows, from the samples' Gram matrix. An axis without variance is zero."""
    from scipy.linalg import eigh

    count = len(centred)
    variances, samples = eigh(centred @ centred.T, subset_by_index=(count - AXES, count - 1))
    significant = variances > max(1e-12 * variances[-1], 1e-20)
    scales = significant / np.sqrt(np.where(significant, variances, 1))
    return (samples * scales).T[::-1] @ centred
