"""The model of the Δ-ML paper: prediction = baseline + η + Σ αᵢ exp(−‖M − Mᵢ‖₁ / σ), α = (K + λI)⁻¹(Δ − η)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from deltaml.fits import task as base
from deltaml.fits.splits import inner_folds
from deltaml.fits.task import Rows, Task, fit_shift
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.manhattan import STEP


@dataclass(frozen=True)
class Prior(base.Prior):
    """The Laplacian kernel of width `sigma`."""

    sigma: float

    def covariance(self, parts: np.ndarray, a: Rows, b: Rows) -> np.ndarray:
        return np.exp(parts[0] * (-STEP / self.sigma))

    def variance(self, parts: np.ndarray, rows: Rows) -> np.ndarray:
        return np.ones(len(rows.places))


def tune(blocks: Blocks, task: Task) -> tuple[Prior, dict[str, Any]]:
    """Tune σ and λ by Nelder-Mead on the inner cross-validated MAE."""
    train = task.train
    distances = blocks(train.places, train.places)[0] * STEP
    folds = inner_folds(task.groups, task.inner)
    parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
    residuals = [task.labels - fit_shift(train.take(a), task.labels[a], task.elementwise).mean(train) for a, _ in parts]

    def solve(kernel: np.ndarray, ridge: float, values: np.ndarray) -> np.ndarray:
        return cho_solve(cho_factor(kernel + ridge * np.eye(len(values))), values)

    def error(point: np.ndarray) -> float:
        sigma, ridge = np.exp(point)
        kernel = np.exp(-distances / sigma)
        misses = [
            kernel[np.ix_(b, a)] @ solve(kernel[np.ix_(a, a)], ridge, y[a]) - y[b]
            for (a, b), y in zip(parts, residuals, strict=True)
        ]
        return float(np.log(np.nanmean(np.abs(np.concatenate([*misses, [0]]))) + 1e-12))

    scale = float(distances.mean()) or 1.0
    bounds = np.log([(scale / 100, scale * 1e4), (1e-10, 1e3)])
    start = np.log([4 * scale, 1e-3]) + np.array([(0, 0), (1.2, 0), (0, -3)])
    options = {"initial_simplex": start, "xatol": 1, "fatol": 1e-4}
    best = minimize(error, start[0], method="Nelder-Mead", bounds=bounds, options=options)
    sigma, ridge = np.exp(best.x)
    on_bound = bool(np.any(np.abs(bounds - best.x[:, None]) < 0.05))
    shift = fit_shift(train, task.labels, task.elementwise)
    details = {"sigma": sigma, "inner_mae": np.exp(best.fun), "on_bound": on_bound}
    return Prior(shift.shift, shift.offsets, shift.known, ridge, sigma), details
