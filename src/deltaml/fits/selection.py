"""Which molecules to label next. No label is read: the `local` model's usual covariance stands in for a fitted one.

A longer list starts with every shorter one. Picks come from the first 10,000 candidates, which should be in random
order.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.linalg import blas, solve_triangular

from deltaml.fits.design import Design
from deltaml.fits.exact import cholesky, covariance, lower_covariance, own_variances, spans
from deltaml.fits.task import Prior, Rows
from deltaml.kernels.blocks import Blocks

MOST_PICKS = 5000
"""More than this many are neither picked nor taken into account as labelled."""

MOST_CANDIDATES = 10_000
_JUDGES = 2000  # molecules whose distances `clusters` sums
_BATCH = 500  # picks that `variance` optimises together
_ROUNDS = 4  # of adding a fifth more picks and dropping as many
_ROUNDING = 1e-6  # of a prior variance: more than the kernel's error, which is summed in single precision


class Pool:
    """Candidates and `labelled` molecules under one prior."""

    def __init__(self, prior: Prior, blocks: Blocks, candidates: Rows, labelled: Rows) -> None:
        self.prior, self.blocks = prior, blocks
        self.rows, self.labelled = candidates.take(slice(MOST_CANDIDATES)), labelled.take(slice(MOST_PICKS))

    @cached_property
    def variances(self) -> np.ndarray:
        return own_variances(self.prior, self.blocks, self.rows)

    def between(self, a: Rows, b: Rows) -> np.ndarray:
        out = np.empty((len(a.places), len(b.places)))
        for left in spans(len(out) if out.size else 0):
            out[left] = covariance(self.prior, self.blocks, a.take(left), b)
        return out

    def apart(self, b: Rows) -> np.ndarray:
        """Each candidate's distance from each of `b`: the prior deviation of the difference of their values."""
        theirs = own_variances(self.prior, self.blocks, b)
        return np.sqrt((self.variances[:, None] + theirs - 2 * self.between(self.rows, b)).clip(0))

    def posterior(self) -> np.ndarray:
        """The covariance of the candidates' labels, noise included, given the labelled molecules."""
        out = self._noisy(self.rows)
        if len(self.labelled.places):
            factor = cholesky(self._noisy(self.labelled).T, 0.0)
            loads = solve_triangular(factor, self.between(self.rows, self.labelled).T, lower=True, overwrite_b=True)
            blas.dgemm(-1.0, loads, loads, 1.0, out.T, trans_a=True, overwrite_c=True)
        return out

    def _noisy(self, rows: Rows) -> np.ndarray:
        out = lower_covariance(self.prior, self.blocks, rows).T
        for span in spans(len(out)):
            out[span.stop :, span] = out[span, span.stop :].T
        np.fill_diagonal(out, out.diagonal() * (1 + _ROUNDING) + self.prior.noise)
        return out


def _variance(pool: Pool) -> Iterator[int]:
    """Batches that most lower the other molecules' predictive deviations, each in reverse order of elimination.

    Greedy choice alone keeps early picks that later ones make redundant, so each batch is refined by exchanges.
    """
    design = Design(pool.posterior())
    while free := int(design.free.sum()):
        size = min(_BATCH, -(-free // 3))  # most molecules stay free, to judge the picks
        picks = design.add(size)
        for _ in range(_ROUNDS):
            picks += design.add(size // 5)
            picks = sorted({*picks} - {*design.drop(picks, size // 5)})
        yield from reversed(design.drop(picks, size))
        design.restore(picks)


def _farthest(pool: Pool) -> Iterator[int]:
    """The candidate farthest from all that are labelled or picked."""
    nearest = pool.apart(pool.labelled).min(axis=1, initial=np.inf)
    for _ in range(len(nearest)):
        pick = int(nearest.argmax())
        yield pick
        nearest = np.minimum(nearest, pool.apart(pool.rows.take(np.array([pick])))[:, 0])
        nearest[pick] = -1


def _clusters(pool: Pool) -> Iterator[int]:
    """The next medoid: the candidate that most lowers the molecules' summed distance from their nearest one."""
    apart = pool.apart(pool.rows.take(slice(_JUDGES)))
    nearest = pool.apart(pool.labelled)[: apart.shape[1]].min(axis=1, initial=apart.max())
    taken = np.zeros(len(apart), bool)
    for _ in range(len(apart)):
        pick = int(np.where(taken, np.inf, np.minimum(apart, nearest).sum(axis=1)).argmin())
        yield pick
        nearest, taken[pick] = np.minimum(nearest, apart[pick]), True


STRATEGIES: dict[str, Callable[[Pool], Iterator[int]]] = {
    "variance": _variance,
    "clusters": _clusters,
    "farthest": _farthest,
}


def select(pool: Pool, count: int, strategy: str = "variance") -> np.ndarray:
    """The places among the candidates of up to `count` picks, best first."""
    return np.fromiter(islice(STRATEGIES[strategy](pool), min(count, MOST_PICKS)), int)
