"""α = (K + N)⁻¹ y for more force labels than a kernel matrix could hold, by preconditioned conjugate gradients.

The prior multiplies by K without writing it out. The preconditioner is U Uᵀ + R, where U is the Nyström factor from
some inducing labels, and R holds what that leaves of K + N within each frame. The system is whitened by R, so residuals
count in standard deviations of a model that knows the inducing labels alone.
"""

import numpy as np
from scipy.linalg import blas, solve_triangular
from scipy.sparse import block_diag, csr_array

from deltaml.fits.budget import spans
from deltaml.fits.cholesky import cholesky, with_enough_noise
from deltaml.fits.conjugate import Woodbury, conjugate_gradients
from deltaml.fits.covariance import covariance, covariance_times
from deltaml.fits.observations import Observations
from deltaml.fits.task import Prior
from deltaml.kernels.blocks import Blocks

_TOLERANCE = 0.06  # the root mean square of the whitened residuals
_NOISE_TOLERANCE = 0.5  # likewise, in standard deviations of the noise. The smaller of the two counts
_INDUCING_SHARE = 0.5  # of a frame's labels. Some from each of many frames span more than whole frames do


def solve(prior: Prior, blocks: Blocks, labels: Observations, inducing_count: int) -> tuple[Prior, np.ndarray]:
    """The prior as used, and α. The labels of a frame follow each other."""
    inducing = labels.take(_inducing(labels, inducing_count))

    def attempt(prior: Prior) -> np.ndarray:
        factor = _nystrom_factor(prior, blocks, labels, inducing)
        whitening, variances = _whiten(prior, blocks, labels, factor)
        noise = prior.noise_of(labels)

        def times_matrix(whitened: np.ndarray) -> np.ndarray:
            vector = whitened @ whitening
            return whitening @ (covariance_times(prior, blocks, labels, labels, vector) + noise * vector)

        values = whitening @ (labels.values - prior.mean(labels))
        preconditioner = Woodbury(factor)
        start = preconditioner(values)  # which already has all that the inducing labels span
        tolerance = min(_TOLERANCE, _NOISE_TOLERANCE * np.median(noise / variances) ** 0.5) * np.sqrt(len(labels))
        rest = conjugate_gradients(times_matrix, preconditioner, values - times_matrix(start), tolerance)
        return (start + rest) @ whitening

    return with_enough_noise(prior, attempt)


def _frames(labels: Observations) -> list[np.ndarray]:
    return np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels.rows)) + 1)


def _inducing(labels: Observations, count: int) -> np.ndarray:
    """The energy and some components of each of the first frames."""
    frames = _frames(labels)
    share = max(_INDUCING_SHARE, count / len(labels))
    random = np.random.default_rng(0)
    chosen = [members[np.append(True, random.random(len(members) - 1) < share)] for members in frames]
    return np.concatenate(chosen)[:count]


def _nystrom_factor(prior: Prior, blocks: Blocks, labels: Observations, inducing: Observations) -> np.ndarray:
    inducing_factor = cholesky(covariance(prior, blocks, inducing, inducing).T, prior.noise_of(inducing))
    factor = np.empty((len(labels), len(inducing)))
    for span in spans(len(labels)):
        factor[span] = covariance(prior, blocks, labels.take(span), inducing)
    return blas.dtrsm(1.0, inducing_factor, factor.T, lower=True, overwrite_b=True).T


def _whiten(prior: Prior, blocks: Blocks, labels: Observations, factor: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """The matrix W with W R Wᵀ = I, and R's diagonal. The `factor` is multiplied by W in place."""
    inverses = []
    variances = prior.noise_of(labels)
    for members in _frames(labels):
        frame = labels.take(members)
        rows = factor[members]
        remainder = covariance(prior, blocks, frame, frame) - rows @ rows.T
        variances[members] += remainder.diagonal()
        inverse = solve_triangular(cholesky(remainder.T, prior.noise_of(frame)), np.eye(len(members)), lower=True)
        factor[members] = inverse @ rows
        inverses.append(csr_array(inverse))
    return block_diag(inverses, "csr"), variances
