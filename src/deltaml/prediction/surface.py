"""A trained surface: energies and gradients, their expected errors, and the fall back to the baseline.

    E = first baseline + offsets + share × correction

An atom's `doubt` is its novelty over the limit at which the correction may be as wrong as the bare baseline. While no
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

_HOPELESS = 3.0  # the doubt from which nothing of the correction is left


class Evaluated(NamedTuple):
    """For n molecules, in kcal/mol and Å. Lists have an array for each, with its atoms in their given order."""

    values: np.ndarray
    variances: np.ndarray  # up to the factor that a calibration finds
    in_domain: np.ndarray
    novelties: list[np.ndarray]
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
    force_variance_factor: float  # times `error_variances`, or NaN if no label was a force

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
            weights = np.outer(shares, baseline_coefficients)
            weights[:, :1] += 1
            for molecule, own in enumerate(basis.pulled_back(descriptors, by_vector)):
                of_baselines = weights[molecule] @ baseline_gradients[molecule].reshape(-1, len(own))
                gradients.append((own + of_baselines).reshape(-1, 3))

        in_given_order = novelties[descriptors.given_order]
        in_domain = np.maximum.reduceat(doubts, starts) <= 1
        variances = np.add.reduceat(error_variances(novelties), starts)
        return Evaluated(values, variances, in_domain, np.split(in_given_order, starts[1:]), gradients)

    def force_errors(self, novelties: np.ndarray) -> np.ndarray:
        """The expected root mean square error of each atom's force components."""
        return np.sqrt(self.force_variance_factor * error_variances(novelties))


def error_variances(novelties: np.ndarray) -> np.ndarray:
    """How atoms' squared errors grow with their novelties inside the domain, up to a factor."""
    return np.sqrt(novelties)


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
