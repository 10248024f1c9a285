"""From a model's own deviations to intervals that keep their promise, by its left-out errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.observations import Observations
from deltaml.fits.posterior import Pairs, Residuals

_RARITY = 18.0  # an element that h groups hold adds this over h² to a variance, as a share
_FAMILIAR = 0.99  # the share of left-out training molecules whose deviation can count as inside the domain
_LEAST_SURE = 4.0  # the largest deviation inside the domain, in median left-out ones
_WIDEST_ENERGY = 20.0  # kcal/mol: the largest usable half-width of an energy, at 90%
_FEWEST_PAIRS = 20
_NORMAL_90 = 1.645


def scores_needed(confidence: float) -> int:
    """The fewest held-out errors that give an interval."""
    return math.ceil(confidence / (1 - confidence) - 1e-9)


def conformal_quantile(scores: np.ndarray, confidence: float) -> float:
    """The half-width of an interval, in deviations, from held-out |error| / deviation."""
    rank = math.ceil(confidence * (len(scores) + 1) - 1e-9)
    if rank > len(scores):
        needed = scores_needed(confidence)
        raise Refusal(f"a {confidence:.1%} interval needs {needed} held-out errors, and the model has {len(scores)}")
    return float(np.sort(scores)[rank - 1])


@dataclass(frozen=True)
class Calibration:
    """Errors of labels that were left out with their group, or for a large set of a held-out sample."""

    residuals: np.ndarray
    deviations: np.ndarray  # the model's own, of those
    rarities: np.ndarray  # (elements,) the share that each adds to the variance of a molecule that holds it
    familiar_limit: float  # the largest deviation of a molecule inside the domain
    usable_limit: float  # the largest deviation of any value inside the domain, be it a sum
    isomer_factor: float  # of the deviation of a difference between two conformers or isomers

    @classmethod
    def of(cls, left_out: Residuals, training: Observations, pairs: Pairs | None, is_energy: bool) -> Self:
        """From a residual for each label, NaN where it has none.

        A kernel is too sure of an element that it has barely seen, and its few holders cannot show that by themselves.
        """
        holds = training.holds
        holders = np.array([len(np.unique(training.groups[holding])) for holding in holds.T])
        other_holders = holders - 1 if holders.max() > 1 else holders
        variances = left_out.variances * (1 + holds @ _rarities(other_holders))
        judged = np.isfinite(left_out.values)
        has_seen_elements = ~holds[:, other_holders == 0].any(axis=1)
        if np.any(judged & has_seen_elements):
            judged &= has_seen_elements
        if not judged.any():
            raise Refusal(
                "no molecule's elements' offsets follow from the other molecules, so no error can be measured"
            )
        residuals = left_out.values[judged]
        deviations = np.sqrt(variances[judged])

        widest = _WIDEST_ENERGY if is_energy else _NORMAL_90 * training.values.std()
        half_width = max(np.quantile(np.abs(residuals) / deviations, 0.9), 1e-12)  # in deviations
        familiar = min(np.quantile(deviations, _FAMILIAR), _LEAST_SURE * np.median(deviations))
        isomer_factor = _isomer_factor(left_out, pairs, variances / left_out.variances, half_width) if pairs else 1.0
        return cls(
            residuals, deviations, _rarities(holders), float(familiar), float(widest / half_width), isomer_factor
        )

    @classmethod
    def without_values(cls, elements: int) -> Self:
        """For a model that has no left-out energy, and so no intervals."""
        return cls(np.empty(0), np.empty(0), np.zeros(elements), np.inf, np.inf, 1.0)

    @property
    def scores(self) -> np.ndarray:
        """Left-out errors in deviations, for `conformal_quantile`."""
        return np.abs(self.residuals) / self.deviations

    def variance_factors(self, queries: Observations) -> np.ndarray:
        factors = 1 + queries.holds @ self.rarities
        if queries.operator is not None:
            of_two_isomers = (np.diff(queries.operator.indptr) == 2) & ~queries.counts.any(axis=1)
            factors[of_two_isomers] *= self.isomer_factor**2
        return factors


def _isomer_factor(left_out: Residuals, pairs: Pairs, factors: np.ndarray, half_width: float) -> float:
    """How much wider than single values' intervals, in deviations, those of left-out differences must be."""
    errors = left_out.values[pairs.first] - left_out.values[pairs.second]
    variances = left_out.variances[pairs.first] + left_out.variances[pairs.second] - 2 * pairs.covariances
    judged = np.isfinite(errors) & (variances > 0)
    if judged.sum() < _FEWEST_PAIRS:
        return 1.0
    scores = np.abs(errors[judged]) / np.sqrt((variances * factors[pairs.first])[judged])
    return conformal_quantile(scores, 0.9) / half_width or 1.0


def _rarities(holders: np.ndarray) -> np.ndarray:
    return _RARITY / np.maximum(holders, 1) ** 2
