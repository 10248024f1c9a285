"""The prior covariance of observations. Every solver and query takes it from here, and so applies the operator."""

import numpy as np

from deltaml.fits.budget import spans
from deltaml.fits.observations import Observations
from deltaml.fits.task import Prior
from deltaml.kernels.blocks import Blocks

_DIAGONAL_RUN = 128  # observations


def covariance(prior: Prior, blocks: Blocks, a: Observations, b: Observations) -> np.ndarray:
    """A K Bᵀ, without noise. The operators come last, since a prior need not be linear in the kernel's parts."""
    parts = blocks(a.sites.places, b.sites.places)
    return a.observe_pairs(prior.covariance(parts, a.sites, b.sites), b)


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
