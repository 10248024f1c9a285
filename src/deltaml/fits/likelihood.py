"""The weights of a sum of kernels, and the noise, that maximise the marginal likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve

from deltaml.fits.cholesky import cholesky, inverse_of

_LEEWAY = 2.5  # the standard deviation of a log weight about its usual value
_ROUNDING = 1e-7  # the least noise, as a share of the kernel's diagonal, which is summed in single precision
_MOST_STEPS = 40
_LONGEST_STEP = 2.0
_LEAST_GAIN = 0.1  # of the log likelihood, to first order


class Evidence(NamedTuple):
    """n `values` with the covariance Σ wᵢ partsᵢ + linear linearᵀ + λ diag(noise_shape)."""

    parts: np.ndarray  # (parts, n, n)
    linear: np.ndarray  # (n, terms)
    noise_shape: np.ndarray  # (n,)
    values: np.ndarray  # (n,)

    def first(self, count: int) -> Evidence:
        """The evidence of the first values."""
        some = slice(count)
        return Evidence(self.parts[:, some, some], self.linear[some], self.noise_shape[some], self.values[some])


class Candidate(NamedTuple):
    """One point of the search."""

    loss: float  # the negative log posterior
    logs: np.ndarray  # of the weights, and then of the noise above its floor
    noise: float  # λ, floor included
    factor: np.ndarray  # the covariance's Cholesky factor
    alpha: np.ndarray


def maximise(evidence: Evidence, usual: np.ndarray, start: np.ndarray) -> Candidate:
    """Newton steps on the logs, with the average information as curvature, under a normal prior about the `usual`."""
    search = _Search(evidence, usual)
    logs = start
    best: Candidate | None = None
    for _ in range(_MOST_STEPS):
        candidate = search.evaluate(logs)
        if candidate is None or (best and candidate.loss > best.loss + 1e-3):
            logs = (logs + best.logs) / 2 if best else np.append(logs[:-1], logs[-1] + _LONGEST_STEP)
            continue
        best = candidate
        gradient, step = search.newton_step(best)
        if -gradient @ step < _LEAST_GAIN:
            break
        logs = logs + step * min(1, _LONGEST_STEP / np.abs(step).max())
    if best is None:
        raise LinAlgError("not positive definite at any noise")
    return best


class _Search:
    def __init__(self, evidence: Evidence, usual: np.ndarray) -> None:
        self.parts = np.ascontiguousarray(evidence.parts)
        self.fixed = evidence.linear @ evidence.linear.T
        self.noise_shape = evidence.noise_shape
        self.values = evidence.values
        self.usual = usual
        self.log_covariance = _LEEWAY**2 * (np.eye(len(usual)) + 1)  # the logs may also all move together
        self.floors = _ROUNDING * np.trace(self.parts, axis1=1, axis2=2) / len(self.values)

    def evaluate(self, logs: np.ndarray) -> Candidate | None:
        """None if the covariance is not positive definite."""
        weights = np.exp(logs[:-1])
        noise = float(np.exp(logs[-1]) + self.floors @ weights + 1e-11 * self.fixed.diagonal().mean())
        try:
            factor = cholesky((np.tensordot(weights, self.parts, 1) + self.fixed).T, noise * self.noise_shape)
        except LinAlgError:
            return None
        alpha = cho_solve((factor, True), self.values, check_finite=False)
        penalty = self._penalty_gradient(logs) @ (logs - self.usual) / 2
        loss = self.values @ alpha / 2 + np.log(factor.diagonal()).sum() + penalty
        return Candidate(loss, logs, noise, factor, alpha) if np.isfinite(loss) else None

    def newton_step(self, at: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, and the step. Dᵢ is the covariance's derivative by the i-th log."""
        inverse = inverse_of(at.factor)
        scales = np.exp(at.logs)
        noise_alpha = self.noise_shape * at.alpha
        noise_trace = inverse.diagonal() @ self.noise_shape

        part_alphas = self.parts @ at.alpha + self.floors[:, None] * noise_alpha
        derivative_alphas = scales[:, None] * np.vstack([part_alphas, noise_alpha])  # Dᵢ α
        part_traces = self.parts.reshape(len(self.parts), -1) @ inverse.ravel() + self.floors * noise_trace
        traces = scales * np.append(part_traces, noise_trace)  # Tr(K⁻¹ Dᵢ)

        gradient = (traces - derivative_alphas @ at.alpha) / 2 + self._penalty_gradient(at.logs)
        information = derivative_alphas @ inverse @ derivative_alphas.T / 2
        curvature = information + np.linalg.inv(self.log_covariance) + np.diag(gradient.clip(0))
        return gradient, -np.linalg.solve(curvature, gradient)

    def _penalty_gradient(self, logs: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.log_covariance, logs - self.usual)
