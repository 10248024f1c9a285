"""The model of the Δ-ML paper: prediction = baseline + η + Σ αᵢ exp(−‖M − Mᵢ‖₁ / σ), α = (K + λI)⁻¹(Δ − η)."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from deltaml.fits.splits import inner_folds
from deltaml.fits.task import Fit, Task, shifted
from deltaml.hdf import Record


def fit(kernels: Record, task: Task) -> Fit:
    """Tune σ and λ by Nelder-Mead on the inner cross-validated MAE, then predict."""
    train = task.train
    distances = kernels["counts"][np.ix_(train.places, train.places)] * kernels["step"]
    folds = inner_folds(task.groups, task.inner)
    parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
    residuals = [task.labels - shifted(train.take(a), task.labels[a], train, task.elementwise) for a, _ in parts]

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
    values = task.labels - shifted(train, task.labels, train, task.elementwise)
    weights = solve(np.exp(-distances / sigma), ridge, values)
    across = np.exp(kernels["counts"][np.ix_(task.test.places, train.places)] * (-kernels["step"] / sigma))
    on_bound = bool(np.any(np.abs(bounds - best.x[:, None]) < 0.05))
    details = {"sigma": sigma, "lambda": ridge, "inner_mae": np.exp(best.fun), "on_bound": on_bound}
    return Fit(shifted(train, task.labels, task.test, task.elementwise) + across @ weights, details)
