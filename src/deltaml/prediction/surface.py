"""A trained surface: energies and gradients, their expected errors, and the fall back to the baseline.

    E = first baseline + offsets + share × correction

An atom's expected error grows with its novelty. Its `doubt` is that error over the bare baseline's, squared. While no
doubt passes 1, the share is 1 and the structure is inside the domain. Beyond that, the share falls smoothly to 0.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltaml.descriptors.smooth import SmoothBasis, SmoothDescriptors
from deltaml.fits.additive import TermColumns, linear_terms
from deltaml.fits.novelty import Novelty
from deltaml.fits.observations import Sites
from deltaml.kernels.expansion import Expansion
from deltaml.runtime.threads import serial_blas

_HOPELESS = 3.0  # the doubt from which nothing of the correction is left


class Evaluated(NamedTuple):
    """For n molecules, in kcal/mol and Å. Lists have an array for each, with its atoms in their given order."""

    values: np.ndarray
    variances: np.ndarray  # up to the factor that a calibration finds
    in_domain: np.ndarray
    doubts: list[np.ndarray]
    gradients: list[np.ndarray]  # if they were asked for


@dataclass(frozen=True)
class Surface:
    """The correction is the `expansion`, plus `linear_terms` with the `coefficients`."""

    sites: Sites  # the training molecules' values
    offsets: np.ndarray  # (elements,)
    expansion: Expansion
    coefficients: np.ndarray
    novelty: Novelty
    novelty_limit: float  # at which an atom's doubt is 1
    baseline_force_error: float  # the root mean square over components, or NaN if no label was a force

    def evaluate(
        self,
        basis: SmoothBasis,
        descriptors: SmoothDescriptors,
        sites: Sites,
        baseline_gradients: list[np.ndarray] | None = None,
    ) -> Evaluated:
        """With each molecule's baselines' gradients, of shape (baselines, atoms, 3), its own gradient is found too."""
        starts = descriptors.offsets[:-1]
        atomic = self.expansion.at(descriptors)
        corrections = np.add.reduceat(atomic.values, starts) + linear_terms(sites, False) @ self.coefficients
        novelties = self.novelty.of(descriptors)
        doubts = novelties / self.novelty_limit
        fading = _fading(doubts)
        shares = np.multiply.reduceat(fading.values, starts)
        values = sites.first_baseline + sites.counts @ self.offsets + shares * corrections
        values[sites.exactly_zero] = 0

        gradients = []
        if baseline_gradients is not None:
            owners = descriptors.owners
            by_vector = shares[owners, None] * atomic.by_vector
            if fading.log_slopes.any():
                by_novelty = (shares * corrections)[owners] * fading.log_slopes / self.novelty_limit
                by_vector += by_novelty[:, None] * self.novelty.by_vector(descriptors)
            baseline_coefficients = self.coefficients[TermColumns.of(len(self.offsets)).baselines]
            with serial_blas():
                for molecule, of_baselines in enumerate(baseline_gradients):
                    own = basis.pulled_back(descriptors, molecule, by_vector[descriptors.atoms(molecule)])
                    weights = shares[molecule] * baseline_coefficients
                    weights[:1] += 1
                    gradients.append(own.reshape(-1, 3) + np.tensordot(weights, of_baselines, 1))

        in_given_order = doubts[np.lexsort((descriptors.indices, descriptors.owners))]
        in_domain = np.maximum.reduceat(doubts, starts) <= 1
        variances = np.add.reduceat(novelties, starts)
        return Evaluated(values, variances, in_domain, np.split(in_given_order, starts[1:]), gradients)

    def force_errors(self, doubts: np.ndarray) -> np.ndarray:
        """The expected root mean square error of each atom's force components."""
        return self.baseline_force_error * np.sqrt(doubts)


class _Fading(NamedTuple):
    """Each atom's factor in the share, and the derivative of its logarithm by the doubt."""

    values: np.ndarray
    log_slopes: np.ndarray


def _fading(doubts: np.ndarray) -> _Fading:
    """A step with two continuous derivatives."""
    left = ((_HOPELESS - doubts) / (_HOPELESS - 1)).clip(0, 1)
    shape = 10 - 15 * left + 6 * left**2
    log_slopes = -30 * (1 - left) ** 2 / np.where(left > 0, left * shape, np.inf) / (_HOPELESS - 1)
    return _Fading(left**3 * shape, log_slopes)
