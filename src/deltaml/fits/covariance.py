"""The prior covariance of observations. Every solver and query takes it from here, and so applies the operator."""

import numpy as np

from deltaml.fits.budget import spans
from deltaml.fits.observations import Observations
from deltaml.fits.task import MatrixFree, Prior
from deltaml.kernels.blocks import Blocks

_DIAGONAL_RUN = 128  # observations


def covariance(prior: Prior, blocks: Blocks, a: Observations, b: Observations) -> np.ndarray:
    """A K Bᵀ, without noise. The operators come last, since a prior need not be linear in the kernel's parts."""
    parts = blocks.between(a.sites, b.sites)
    return a.observe_pairs(prior.covariance(parts, a.sites, b.sites), b)


def covariance_times(prior: Prior, blocks: Blocks, a: Observations, b: Observations, vector: np.ndarray) -> np.ndarray:
    """`covariance` times a vector, without ever holding all of the matrix."""
    if isinstance(prior, MatrixFree):
        by_site = vector if b.operator is None else vector @ b.operator
        return a.observe(prior.covariance_times(blocks, a.sites, b.sites, by_site))
    product = np.zeros(len(a))
    for rows in spans(len(a)):
        some = a.take(rows)
        for columns in spans(len(b)):
            product[rows] += covariance(prior, blocks, some, b.take(columns)) @ vector[columns]
    return product


def own_variances(prior: Prior, blocks: Blocks, observations: Observations) -> np.ndarray:
    """The diagonal of `covariance`, rounded as its other entries are."""
    variances = np.empty(len(observations))
    for start in range(0, len(observations), _DIAGONAL_RUN):
        run = slice(start, start + _DIAGONAL_RUN)
        some = observations.take(run)
        variances[run] = covariance(prior, blocks, some, some).diagonal()
    return variances


def lower_covariance(prior: Prior, blocks: Blocks, observations: Observations) -> np.ndarray:
    """`covariance` among the observations, in Fortran order. Only its lower triangle is meant."""
    upper = np.zeros((len(observations), len(observations)))
    runs = [(span, observations.take(span)) for span in spans(len(observations))]
    for index, (rows, a) in enumerate(runs):
        for columns, b in runs[index:]:
            upper[rows, columns] = covariance(prior, blocks, a, b)
    return upper.T
