"""A trained surface: energies and gradients, their expected errors, and the fall back to the baseline.

    E = first baseline + offsets + share × correction

An atom's `doubt` is its novelty over the limit up to which the correction is surely better than the bare baseline.
Where a doubt passes 1, the share falls smoothly to 0. The domain ends early in that fall, or where a bond breaks: a
new conformer can be as novel as that, and is still corrected well.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii
from scipy.spatial.distance import cdist

from deltaml.descriptors.smooth import SmoothBasis, SmoothDescriptors
from deltaml.fits.additive import TermColumns, linear_terms
from deltaml.fits.novelty import Novelty
from deltaml.fits.observations import Sites
from deltaml.kernels.expansion import Expansion

_OUTSIDE = 1.6  # the doubt at which the domain ends
_HOPELESS = 2.7  # the doubt from which nothing of the correction is left
_BROKEN = 1.4  # the length of a broken bond, over the sum of its atoms' covalent radii


class Evaluated(NamedTuple):
    """For n molecules, in kcal/mol and Å. Lists have an array for each, with its atoms in their given order."""

    values: np.ndarray
    variances: np.ndarray  # up to the factor that a calibration finds
    in_domain: np.ndarray
    novelties: list[np.ndarray]
    outside: list[np.ndarray]  # masks of the atoms that are outside the domain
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
    fewest_bonds: np.ndarray  # (elements,) that any training atom has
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

        lacks_a_bond = (
            bond_counts(descriptors) < self.fewest_bonds[np.searchsorted(basis.elements, descriptors.numbers)]
        )
        outside = (doubts > _OUTSIDE) | lacks_a_bond
        in_domain = ~np.logical_or.reduceat(outside, starts)
        by_molecule = [np.split(by_atom[descriptors.given_order], starts[1:]) for by_atom in (novelties, outside)]
        variances = np.add.reduceat(error_variances(novelties), starts)
        return Evaluated(values, variances, in_domain, by_molecule[0], by_molecule[1], gradients)

    def force_errors(self, novelties: np.ndarray) -> np.ndarray:
        """The expected root mean square error of each atom's force components."""
        return np.sqrt(self.force_variance_factor * error_variances(novelties))


def bond_counts(descriptors: SmoothDescriptors) -> np.ndarray:
    """Each atom's bonds that are not broken."""
    counts = np.empty(len(descriptors.numbers), int)
    for atoms in map(descriptors.atoms, range(len(descriptors))):
        radii = covalent_radii[descriptors.numbers[atoms]]
        distances = cdist(descriptors.positions[atoms], descriptors.positions[atoms])
        counts[atoms] = np.sum(distances < _BROKEN * (radii[:, None] + radii), axis=1) - 1
    return counts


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
