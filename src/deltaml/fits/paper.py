"""The model of the Δ-ML paper: prediction = baseline + η + Σ αᵢ exp(−‖M − Mᵢ‖₁ / σ), α = (K + λI)⁻¹(Δ − η)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import minimize

from deltaml.fits import task as base
from deltaml.fits.crossed import Crossed
from deltaml.fits.splits import inner_folds
from deltaml.fits.task import Rows, Task, fit_shift
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.manhattan import STEP

_WARM_FROM = 1200  # above this size, the search starts from the optimum on the first quarter


@dataclass(frozen=True)
class Prior(base.Prior):
    """The Laplacian kernel of width `sigma`."""

    sigma: float

    def covariance(self, parts: np.ndarray, a: Rows, b: Rows) -> np.ndarray:
        return np.exp(parts[0] * (-STEP / self.sigma))

    def variance(self, parts: np.ndarray, rows: Rows) -> np.ndarray:
        return np.ones(len(rows.places))


def tune(blocks: Blocks, task: Task, most: int) -> tuple[Prior, dict[str, Any]]:
    """Choose σ and λ by Nelder-Mead on the inner cross-validated MAE of the first `most` molecules."""
    folds = inner_folds(task.groups[:most], task.inner)
    order = np.argsort(folds, kind="stable")
    folds, dealt = folds[order], task.take(order)
    others = [dealt.take(folds != fold) for fold in np.unique(folds)]
    values = np.array([dealt.labels - fit_shift(t.train, t.labels, t.elementwise).mean(dealt.train) for t in others])
    judged = np.isfinite(values).all(axis=0)  # an inner fold may leave an element's offset open
    distances = blocks(dealt.train.places, dealt.train.places)[0]
    edges = np.searchsorted(folds, [*np.unique(folds), task.inner])
    crossed = Crossed(distances, STEP, edges, np.nan_to_num(values))

    def error(point: np.ndarray) -> float:
        try:
            return float(np.log(np.abs(crossed.errors(*np.exp(point))[judged]).sum() / max(judged.sum(), 1) + 1e-12))
        except LinAlgError:
            return 1e3

    scale = float(distances[:: 1 + len(folds) // 500].mean()) * STEP or 1.0
    bounds = np.log([(scale / 100, scale * 1e4), (1e-10, 1e3)])
    sigma, ridge, stride = 4 * scale, 1e-3, 1.0
    if len(folds) > _WARM_FROM:  # σ grows with the size; but far out on a plateau, the way back would be hidden
        warm = tune(blocks, task, len(folds) // 4)[0]
        sigma, stride = float(np.clip(2 * warm.sigma, scale / 10, 30 * scale)), 0.5
        ridge = float(np.clip(warm.noise * warm.sigma / sigma, 1e-3 * scale / sigma, 10))
    start = np.log([sigma, ridge]) + np.array([(0, 0), (1.2 * stride, 0), (0, -3 * stride)])
    options = {"initial_simplex": start, "xatol": 1, "fatol": 5e-5}
    best = minimize(error, start[0], method="Nelder-Mead", bounds=bounds, options=options)
    sigma, ridge = np.exp(best.x)
    on_bound = bool(np.any(np.abs(bounds - best.x[:, None]) < 0.05))
    shift = fit_shift(task.train, task.labels, task.elementwise)
    details = {"sigma": sigma, "inner_mae": np.exp(best.fun) if judged.any() else np.nan, "on_bound": on_bound}
    return Prior(shift.shift, shift.offsets, shift.known, ridge, sigma), details
