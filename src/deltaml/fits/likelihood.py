"""The weights of a sum of kernels, and the noise, that maximise the marginal likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve

from deltaml.fits.cholesky import cholesky, inverse_of

_MOST_STEPS = 40
_LONGEST_STEP = 2.0
_LEAST_GAIN = 0.1  # of the log likelihood, to first order
_WARM_FROM = 400  # values


class Evidence(NamedTuple):
    """n `values` with the covariance Σ wᵢ partsᵢ + Σ vⱼ Tⱼ Tⱼᵀ + F Fᵀ + λ diag(noise_shape).

    The Tⱼ are the `weighted_terms`, and F the `fixed_terms`. The search is over the logs of w, v and λ, in that order.
    """

    parts: np.ndarray  # (parts, n, n)
    weighted_terms: list[np.ndarray]  # each (n, terms)
    fixed_terms: np.ndarray  # (n, terms)
    noise_shape: np.ndarray  # (n,)
    values: np.ndarray  # (n,)
    floors: np.ndarray  # (parts,) the least λ for each unit of a part's weight, which rounding sets

    def first(self, count: int) -> Evidence:
        """The evidence of the first values."""
        return Evidence(
            self.parts[:, :count, :count],
            [terms[:count] for terms in self.weighted_terms],
            self.fixed_terms[:count],
            self.noise_shape[:count],
            self.values[:count],
            self.floors,
        )


class Hyperprior(NamedTuple):
    """A normal prior on the logs."""

    mean: np.ndarray
    covariance: np.ndarray

    def penalty_gradient(self, logs: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.covariance, logs - self.mean)

    def penalty(self, logs: np.ndarray) -> float:
        return self.penalty_gradient(logs) @ (logs - self.mean) / 2


class Candidate(NamedTuple):
    """One point of the search."""

    loss: float  # the negative log posterior
    logs: np.ndarray  # the last is of the noise above its floor
    part_weights: np.ndarray  # w
    term_weights: np.ndarray  # v
    noise: float  # λ, floor included
    factor: np.ndarray  # the covariance's Cholesky factor
    alpha: np.ndarray


def maximise_in_stages(evidence: Evidence, hyperprior: Hyperprior) -> Candidate:
    """`maximise`, which for many values starts from the optimum on their first quarter."""
    start = hyperprior.mean
    if len(evidence.values) > _WARM_FROM:
        start = maximise(evidence.first(len(evidence.values) // 4), hyperprior, start).logs
    return maximise(evidence, hyperprior, start)


def maximise(evidence: Evidence, hyperprior: Hyperprior, start: np.ndarray) -> Candidate:
    """Newton steps on the logs, with the average information as curvature."""
    search = _Search(evidence, hyperprior)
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
    def __init__(self, evidence: Evidence, hyperprior: Hyperprior) -> None:
        self.parts = np.ascontiguousarray(evidence.parts)
        self.weighted_terms = evidence.weighted_terms
        self.fixed_terms = evidence.fixed_terms
        self.noise_shape = evidence.noise_shape
        self.values = evidence.values
        self.hyperprior = hyperprior
        self.floors = evidence.floors

    def evaluate(self, logs: np.ndarray) -> Candidate | None:
        """None if the covariance is not positive definite."""
        part_weights, term_weights = np.split(np.exp(logs[:-1]), [len(self.parts)])
        scaled = [np.sqrt(weight) * terms for weight, terms in zip(term_weights, self.weighted_terms, strict=True)]
        linear = np.hstack([*scaled, self.fixed_terms])
        noise = float(np.exp(logs[-1]) + self.floors @ part_weights + 1e-11 * np.sum(linear**2) / len(linear))
        matrix = np.tensordot(part_weights, self.parts, 1)
        matrix += linear @ linear.T
        try:
            factor = cholesky(matrix.T, noise * self.noise_shape)
        except LinAlgError:
            return None
        alpha = cho_solve((factor, True), self.values, check_finite=False)
        loss = self.values @ alpha / 2 + np.log(factor.diagonal()).sum() + self.hyperprior.penalty(logs)
        return Candidate(loss, logs, part_weights, term_weights, noise, factor, alpha) if np.isfinite(loss) else None

    def newton_step(self, at: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, and the step. Dᵢ is the covariance's derivative by the i-th log."""
        inverse = inverse_of(at.factor)
        scales = np.exp(at.logs)
        noise_alpha = self.noise_shape * at.alpha
        noise_trace = inverse.diagonal() @ self.noise_shape

        part_alphas = self.parts @ at.alpha + self.floors[:, None] * noise_alpha
        term_alphas = [terms @ (at.alpha @ terms) for terms in self.weighted_terms]
        derivative_alphas = scales[:, None] * np.vstack([part_alphas, *term_alphas, noise_alpha])  # Dᵢ α
        part_traces = self.parts.reshape(len(self.parts), -1) @ inverse.ravel() + self.floors * noise_trace
        term_traces = [np.sum(terms * (inverse @ terms)) for terms in self.weighted_terms]
        traces = scales * np.array([*part_traces, *term_traces, noise_trace])  # Tr(K⁻¹ Dᵢ)

        gradient = (traces - derivative_alphas @ at.alpha) / 2 + self.hyperprior.penalty_gradient(at.logs)
        information = derivative_alphas @ inverse @ derivative_alphas.T / 2
        curvature = information + np.linalg.inv(self.hyperprior.covariance) + np.diag(gradient.clip(0))
        return gradient, -np.linalg.solve(curvature, gradient)
