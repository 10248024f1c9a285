"""The `local` model: a Gaussian process over sums of atomic kernels, with a linear mean.

covariance = w₁ K_wide + w₂ K_narrow + w₃ K_linear + t(A)·t(B), where t holds a constant, element counts, charge, spin
and the baselines. The last term is generalised least squares under a broad prior, which keeps it regular when an
element is rare. The weights and the noise maximise the marginal likelihood.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cho_solve

from deltaml.fits import task as base
from deltaml.fits.exact import cholesky, inverse_of, root_of, validated
from deltaml.fits.task import Rows, Task, fit_shift
from deltaml.kernels.blocks import Blocks

_USUAL = np.array([-0.3, -4.0, -4.0, -7.0])  # log weights and log noise, over the variance that the linear mean leaves
_LEEWAY = 2.5  # the standard deviation of a log weight about its usual value
_ROUNDING = 1e-7  # the least noise, as a share of the kernel's diagonal, which is summed in single precision


@dataclass(frozen=True)
class Prior(base.Prior):
    """`terms` turns a molecule's linear terms into t. An intensive level averages over atoms in place of summing."""

    weights: np.ndarray
    terms: np.ndarray
    intensive: bool

    def covariance(self, parts: np.ndarray, a: Rows, b: Rows) -> np.ndarray:
        out = np.tensordot(self.weights, parts, 1)
        if self.intensive:
            out /= np.outer(a.counts.sum(axis=1), b.counts.sum(axis=1))
        out += (_linear(a, self.intensive) @ self.terms) @ (_linear(b, self.intensive) @ self.terms).T
        return out

    def variance(self, parts: np.ndarray, rows: Rows) -> np.ndarray:
        kernel = self.weights @ parts / (rows.counts.sum(axis=1) ** 2 if self.intensive else 1)
        return kernel + np.sum((_linear(rows, self.intensive) @ self.terms) ** 2, axis=1)


def tune(blocks: Blocks, task: Task, most: int) -> tuple[Prior, dict[str, Any]]:
    """The weights come from the first `most` molecules, and so does the leave-one-group-out error."""
    shift = fit_shift(task.train, task.labels, task.elementwise)
    residuals = task.labels - shift.mean(task.train)
    spread = max(float(residuals.std()), 1e-9)
    terms = _terms(task) * spread
    train, values = task.train.take(slice(most)), residuals[:most]
    parts, linear = blocks(train.places, train.places), _linear(train, task.intensive) @ terms
    sizes = train.counts.sum(axis=1) if task.intensive else np.ones(len(values))
    parts /= np.outer(sizes, sizes)
    left = values - linear @ np.linalg.lstsq(linear, values, rcond=1e-8)[0]
    usual = _USUAL + np.log(max(left.var(), 1e-4 * spread**2)) + np.log(np.mean(sizes**2)) * np.array([1, 1, 1, 0])
    logs = usual
    for count in (len(values) // 4, len(values)) if len(values) > 400 else (len(values),):
        logs, noise, factor, alpha = _likeliest(parts[:, :count, :count], linear[:count], values[:count], usual, logs)
    prior = Prior(shift.shift, shift.offsets, shift.known, noise, np.exp(logs[:-1]), terms, task.intensive)
    misses, _ = validated(prior, root_of(factor), alpha, task.take(slice(most)))
    error, on_bound = float(np.abs(misses).mean()) if len(misses) else np.nan, bool(noise > 10 * np.exp(logs[-1]))
    return prior, {"sigma": 1.0, "inner_mae": error, "on_bound": on_bound, "weights": prior.weights.tolist()}


def usual_prior(rows: Rows, intensive: bool) -> Prior:
    """The prior before any label, up to one factor. It leaves the baselines out."""
    elements = rows.counts.shape[1]
    size = rows.counts.sum(axis=1).mean() if intensive else 1
    terms = np.diag([10.0, *[size] * elements, 10.0, 10.0, *[0.0] * rows.baselines.shape[1]])
    *weights, noise = np.exp(_USUAL)
    return Prior(0.0, np.zeros(elements), np.eye(elements), noise, np.array(weights) * size**2, terms, intensive)


def _linear(rows: Rows, intensive: bool) -> np.ndarray:
    counts = rows.counts / rows.counts.sum(axis=1, keepdims=True) if intensive else rows.counts
    return np.column_stack([np.ones(len(counts)), counts, rows.states - (0, 1), rows.baselines])


def _terms(task: Task) -> np.ndarray:
    """The matrix that gives each linear term the size of its prior, in standard deviations of Δ.

    Baselines enter as the first, and the others' differences from it: centred, and less their element offsets where
    they are total energies.
    """
    linear = _linear(task.train, task.intensive)
    elements, first = task.train.counts.shape[1], linear.shape[1] - task.train.baselines.shape[1]
    terms = np.diag([10.0, *[10.0 if task.intensive else 1.0] * elements, *[10.0] * (linear.shape[1] - elements - 1)])
    terms[first : first + 1, first + 1 :] = -10
    for column in range(first, len(terms)):
        values = linear @ terms[:, column]
        offsets = slice(1, 1 + elements) if task.elementwise else slice(1)
        terms[offsets, column] -= np.linalg.lstsq(linear[:, offsets], values, rcond=1e-10)[0]
        spread = np.std(linear @ terms[:, column])
        terms[:, column] *= 10 / spread if spread > 1e-9 * np.abs(values).max() else 0
    return terms


def _likeliest(
    parts: np.ndarray, linear: np.ndarray, values: np.ndarray, usual: np.ndarray, logs: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Newton steps with the average information as curvature. Gives the logs, λ, the Cholesky factor and α."""
    parts, fixed = np.ascontiguousarray(parts), linear @ linear.T
    floors = _ROUNDING * np.trace(parts, axis1=1, axis2=2) / len(values)
    leeway = _LEEWAY**2 * (np.eye(len(usual)) + 1)  # the logs may also all move together
    best: Any = None
    for _ in range(40):
        weights = np.exp(logs)
        noise = float(weights[-1] + floors @ weights[:-1] + 1e-11 * fixed.diagonal().mean())
        pull = np.linalg.solve(leeway, logs - usual)
        try:
            factor = cholesky((np.tensordot(weights[:-1], parts, 1) + fixed).T, noise)
            alpha = cho_solve((factor, True), values, check_finite=False)
            loss = values @ alpha / 2 + np.log(factor.diagonal()).sum() + pull @ (logs - usual) / 2
        except LinAlgError:
            loss = np.inf
        if not np.isfinite(loss) or (best and loss > best[0] + 1e-3):
            logs = (logs + best[1]) / 2 if best else logs + 2 * np.eye(len(logs))[-1]
            continue
        inverse = inverse_of(factor)
        best = loss, logs, noise, factor, alpha
        moved = weights[:, None] * np.vstack([parts @ alpha + floors[:, None] * alpha, alpha])
        traces = np.append(parts.reshape(len(parts), -1) @ inverse.ravel() + floors * inverse.trace(), inverse.trace())
        slope = (weights * traces - moved @ alpha) / 2 + pull
        step = -np.linalg.solve(moved @ inverse @ moved.T / 2 + np.linalg.inv(leeway) + np.diag(slope.clip(0)), slope)
        if -slope @ step < 0.1:
            break
        logs = logs + step * min(1, 2 / np.abs(step).max())
    return best[1:]
