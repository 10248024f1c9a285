"""How unlike the training set an atom's surroundings are. No label is read.

An atom's novelty is the share of its kernel's variance that the known atoms of its element leave unexplained:
1 − kᵀK⁻¹k. It is a smooth function of the positions, near 0 among the known atoms and 1 far from them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas

from deltaml.descriptors.smooth import SmoothDescriptors
from deltaml.fits.cholesky import InverseCholesky, cholesky
from deltaml.fits.posterior import leave_group_out_residuals
from deltaml.kernels.derivatives import profile

_MOST_KNOWN = 1000  # atoms of each element
_JITTER = 1e-9


class _Element(NamedTuple):
    """The known `vectors` of one element with their L⁻¹, and the new `atoms` of it with their kernel's profile."""

    vectors: np.ndarray
    inverse_cholesky: np.ndarray
    atoms: np.ndarray
    kernel: np.ndarray
    slopes: np.ndarray


@dataclass(frozen=True)
class Novelty:
    """The known atoms, in order of atomic number."""

    numbers: np.ndarray  # (atoms,)
    vectors: np.ndarray  # (atoms, axes)
    inverse_choleskys: np.ndarray  # L⁻¹ of each element's kernel, flattened and end to end

    @classmethod
    def fit(cls, descriptors: SmoothDescriptors, groups: np.ndarray) -> tuple[Self, np.ndarray]:
        """From molecules in these groups. Also gives each of their atoms' novelty, with its group left out."""
        known, inverses, left_out = [], [], []
        group_of = groups[descriptors.owners]
        for number in np.unique(descriptors.numbers):
            atoms = np.flatnonzero(descriptors.numbers == number)
            atoms = atoms[_most_distinct(descriptors.vectors[atoms])]
            kernel, _, _ = profile(_half_squares(descriptors.vectors[atoms], descriptors.vectors[atoms]))
            inverse = InverseCholesky(cholesky(kernel.T, _JITTER)).matrix
            known.append(atoms)
            inverses.append(inverse.ravel())
            left_out.append(leave_group_out_residuals(inverse, np.zeros(len(atoms)), group_of[atoms]).variances)
        atoms = np.concatenate(known)
        novelty = cls(descriptors.numbers[atoms], descriptors.vectors[atoms], np.concatenate(inverses))
        own = novelty.of(descriptors)
        own[atoms] = np.concatenate(left_out)
        return novelty, own

    def of(self, descriptors: SmoothDescriptors) -> np.ndarray:
        """For each atom."""
        novelties = np.ones(len(descriptors.numbers))
        for element in self._elements(descriptors):
            whitened = blas.dtrmm(1.0, element.inverse_cholesky.T, element.kernel.T, trans_a=True, overwrite_b=True).T
            novelties[element.atoms] -= np.vecdot(whitened, whitened)
        return novelties.clip(0) + _JITTER

    def by_vector(self, descriptors: SmoothDescriptors) -> np.ndarray:
        """The derivatives of each atom's novelty by its vector, of shape (atoms, axes)."""
        derivatives = np.zeros(descriptors.vectors.shape)
        for element in self._elements(descriptors):
            weights = element.kernel @ element.inverse_cholesky.T @ element.inverse_cholesky
            factors = -2 * weights * element.slopes
            own = factors.sum(axis=1, keepdims=True) * descriptors.vectors[element.atoms]
            derivatives[element.atoms] = own - factors @ element.vectors
        return derivatives

    def _elements(self, descriptors: SmoothDescriptors) -> Iterator[_Element]:
        numbers, firsts, counts = np.unique(self.numbers, return_index=True, return_counts=True)
        ends = np.cumsum(counts**2)
        for number, first, count, end in zip(numbers, firsts, counts, ends, strict=True):
            vectors = self.vectors[first : first + count]
            inverse = self.inverse_choleskys[end - count**2 : end].reshape(count, count)
            atoms = np.flatnonzero(descriptors.numbers == number)
            kernel, slopes, _ = profile(_half_squares(descriptors.vectors[atoms], vectors))
            yield _Element(vectors, inverse, atoms, kernel, slopes)


def _half_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.vecdot(a, a)[:, None] + np.vecdot(b, b)) / 2 - a @ b.T


def _most_distinct(vectors: np.ndarray) -> np.ndarray:
    """The places of up to `_MOST_KNOWN` vectors, each the most novel given those before it: a pivoted Cholesky."""
    if len(vectors) <= _MOST_KNOWN:
        return np.arange(len(vectors))
    half_norms = np.vecdot(vectors, vectors) / 2
    factor = np.zeros((_MOST_KNOWN, len(vectors)))
    novelties = np.ones(len(vectors))
    picks = []
    for step in range(_MOST_KNOWN):
        pick = novelties.argmax()
        kernel, _, _ = profile(half_norms + half_norms[pick] - vectors @ vectors[pick])
        factor[step] = (kernel - factor[:step, pick] @ factor[:step]) / np.sqrt(max(novelties[pick], 0) + _JITTER)
        novelties -= factor[step] ** 2
        novelties[pick] = -np.inf
        picks.append(pick)
    return np.array(picks)
