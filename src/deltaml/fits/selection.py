"""Which molecules to label next. No label is read: the `local` model's usual covariance stands in for a fitted one.

A longer list starts with every shorter one. Picks come from the first 10,000 candidates, which should be in random
order.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.linalg import blas, solve_triangular

from deltaml.fits.budget import spans
from deltaml.fits.cholesky import cholesky
from deltaml.fits.covariance import covariance, lower_covariance, own_variances
from deltaml.fits.design import Design
from deltaml.fits.observations import Observations
from deltaml.fits.task import Prior
from deltaml.kernels.blocks import Blocks

MOST_PICKS = 5000
"""More than this many are neither picked nor taken into account as labelled."""

MOST_CANDIDATES = 10_000
_MOST_SUMMED = 2000  # molecules whose distances `clusters` sums
_BATCH = 500  # picks that `variance` optimises together
_EXCHANGES = 4  # rounds of adding a fifth more picks and dropping as many
_ROUNDING = 1e-6  # of a prior variance: more than the kernel's error, which is summed in single precision


class Pool:
    """`candidates` and `labelled` observations under one prior."""

    def __init__(self, prior: Prior, blocks: Blocks, candidates: Observations, labelled: Observations) -> None:
        self.prior = prior
        self.blocks = blocks
        self.candidates = candidates.take(slice(MOST_CANDIDATES))
        self.labelled = labelled.take(slice(MOST_PICKS))

    def distances(self, others: Observations) -> np.ndarray:
        """Each candidate's distance from each of `others`: the prior deviation of the difference of their values."""
        other_variances = own_variances(self.prior, self.blocks, others)
        squared = self._variances[:, None] + other_variances - 2 * self._covariance_with(others)
        return np.sqrt(squared.clip(0))

    def posterior_covariance(self) -> np.ndarray:
        """Of the candidates' labels, noise included, given the labelled ones."""
        matrix = self._noisy_covariance(self.candidates)
        if len(self.labelled):
            factor = cholesky(self._noisy_covariance(self.labelled).T)
            cross = self._covariance_with(self.labelled)
            whitened = solve_triangular(factor, cross.T, lower=True, overwrite_b=True)
            blas.dgemm(-1.0, whitened, whitened, 1.0, matrix.T, trans_a=True, overwrite_c=True)
        return matrix

    @cached_property
    def _variances(self) -> np.ndarray:
        return own_variances(self.prior, self.blocks, self.candidates)

    def _covariance_with(self, others: Observations) -> np.ndarray:
        matrix = np.empty((len(self.candidates), len(others)))
        if len(others):
            for rows in spans(len(matrix)):
                matrix[rows] = covariance(self.prior, self.blocks, self.candidates.take(rows), others)
        return matrix

    def _noisy_covariance(self, observations: Observations) -> np.ndarray:
        matrix = lower_covariance(self.prior, self.blocks, observations).T
        for span in spans(len(matrix)):
            matrix[span.stop :, span] = matrix[span, span.stop :].T
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + _ROUNDING) + self.prior.noise_of(observations))
        return matrix


def _variance(pool: Pool) -> Iterator[int]:
    """Batches that most lower the other molecules' predictive deviations, each in reverse order of elimination.

    Greedy choice alone keeps early picks that later ones make redundant, so each batch is refined by exchanges.
    """
    design = Design(pool.posterior_covariance())
    while free := int(design.free.sum()):
        size = min(_BATCH, math.ceil(free / 3))  # most molecules stay free, to judge the picks
        picks = design.add(size)
        for _ in range(_EXCHANGES):
            picks += design.add(size // 5)
            dropped = design.drop(picks, size // 5)
            picks = sorted(set(picks) - set(dropped))
        yield from reversed(design.drop(picks, size))
        design.restore(picks)


def _farthest(pool: Pool) -> Iterator[int]:
    """The candidate farthest from all that are labelled or picked."""
    nearest = pool.distances(pool.labelled).min(axis=1, initial=np.inf)
    for _ in range(len(nearest)):
        pick = int(nearest.argmax())
        yield pick
        from_pick = pool.distances(pool.candidates.take(np.array([pick])))[:, 0]
        nearest = np.minimum(nearest, from_pick)
        nearest[pick] = -1


def _clusters(pool: Pool) -> Iterator[int]:
    """The next medoid: the candidate that most lowers the molecules' summed distance from their nearest one."""
    distances = pool.distances(pool.candidates.take(slice(_MOST_SUMMED)))
    nearest = pool.distances(pool.labelled)[:_MOST_SUMMED].min(axis=1, initial=distances.max())
    taken = np.zeros(len(distances), bool)
    for _ in range(len(distances)):
        sums = np.minimum(distances, nearest).sum(axis=1)
        pick = int(np.where(taken, np.inf, sums).argmin())
        yield pick
        nearest = np.minimum(nearest, distances[pick])
        taken[pick] = True


STRATEGIES: dict[str, Callable[[Pool], Iterator[int]]] = {
    "variance": _variance,
    "clusters": _clusters,
    "farthest": _farthest,
}


def select(pool: Pool, count: int, strategy: str = "variance") -> np.ndarray:
    """The places among the candidates of up to `count` picks, best first."""
    return np.fromiter(islice(STRATEGIES[strategy](pool), min(count, MOST_PICKS)), int)
