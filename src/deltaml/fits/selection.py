"""Which molecules to label next. No label is read: the `local` model's usual covariance stands in for a fitted one.

Each strategy is greedy, so a longer list starts with every shorter one. Picks come from at most 10,000 candidates and
are judged on at most 2,000 molecules, each the first of the pool, which should be in random order.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.linalg import blas, solve_triangular

from deltaml.fits.exact import cholesky, lower_covariance, own_variances, spans
from deltaml.fits.task import Prior, Rows
from deltaml.kernels.blocks import Blocks

MOST_PICKS = 5000
"""More than this many are neither picked nor taken into account as labelled."""

MOST_CANDIDATES = 10_000
_JUDGES = 2000
_CAUTION = 1.2  # above 1, it holds back from outliers, which the prior credits too much
_AHEAD = 32  # covariances with the likeliest next picks are computed together


class Pool:
    """Candidates and `labelled` molecules under one prior."""

    def __init__(self, prior: Prior, blocks: Blocks, candidates: Rows, labelled: Rows) -> None:
        self.prior, self.blocks = prior, blocks
        self.rows, self.labelled = candidates.take(slice(MOST_CANDIDATES)), labelled.take(slice(MOST_PICKS))
        self.judges = self.rows.take(slice(_JUDGES))
        self.variances = own_variances(prior, blocks, self.rows)

    def between(self, a: Rows, b: Rows) -> np.ndarray:
        out = np.empty((len(a.places), len(b.places)))
        for left in spans(len(out) if out.size else 0):
            out[left] = self.prior.covariance(self.blocks(a.places[left], b.places), a.take(left), b)
        return out

    def apart(self, b: Rows) -> np.ndarray:
        """Each candidate's distance from each of `b`: the prior deviation of the difference of their values."""
        theirs = own_variances(self.prior, self.blocks, b)
        return np.sqrt((self.variances[:, None] + theirs - 2 * self.between(self.rows, b)).clip(0))


def _variance(pool: Pool) -> Iterator[int]:
    """The candidate whose label would most lower the other molecules' predictive deviations."""
    prior, count, known = pool.prior, len(pool.variances), len(pool.labelled.places)
    loads = np.empty((known + min(count, MOST_PICKS), count))  # rows of the pivoted Cholesky factor
    if known:
        factor = cholesky(lower_covariance(prior, pool.blocks, pool.labelled), prior.noise)
        loads[:known] = solve_triangular(factor, pool.between(pool.labelled, pool.rows), lower=True)
    judged = len(pool.judges.places)
    shared = pool.between(pool.rows, pool.judges) - loads[:known].T @ loads[:known, :judged]
    variances = pool.variances - np.einsum("ij,ij->j", loads[:known], loads[:known])
    taken, ahead = np.zeros(count, bool), {}
    for step in range(known, len(loads)):
        spreads = variances.clip(0) + prior.noise
        np.fill_diagonal(shared, 0)  # a molecule that only explains itself helps no other
        gains = np.where(
            taken, -1, np.einsum("ij,ij,j->i", shared, shared, spreads[:judged] ** -0.5) / spreads**_CAUTION
        )
        pick = int(gains.argmax())
        yield pick
        if pick not in ahead:
            likely = np.argsort(-gains, kind="stable")[:_AHEAD]
            ahead = dict(zip(likely.tolist(), pool.between(pool.rows.take(likely), pool.rows), strict=True))
        loads[step] = (ahead[pick] - loads[:step, pick] @ loads[:step]) / np.sqrt(spreads[pick])
        variances -= loads[step] ** 2
        blas.dger(-1.0, loads[step, :judged], loads[step], a=shared.T, overwrite_a=True)
        taken[pick] = True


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
    apart = pool.apart(pool.judges)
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
