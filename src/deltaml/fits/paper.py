"""The model of the Δ-ML paper: prediction = baseline + η + Σ αᵢ exp(−‖M − Mᵢ‖₁ / σ), α = (K + λI)⁻¹(Δ − η)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from deltaml.fits.crossed import Crossed
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.splits import inner_folds
from deltaml.fits.task import Prior, Task, Tuned, fit_shift
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.manhattan import STEP

_WARM_FROM = 1200  # above this size, the search starts from the optimum on the first quarter
_FAILED = 1e3  # the log error of settings at which K + λI is not positive definite


@dataclass(frozen=True)
class LaplacianPrior(Prior):
    """The Laplacian kernel of width `sigma`."""

    sigma: float

    def covariance(self, parts: np.ndarray, a: Sites, b: Sites) -> np.ndarray:
        return np.exp(parts[0] * (-STEP / self.sigma))

    def variance(self, parts: np.ndarray, sites: Sites) -> np.ndarray:
        return np.ones(len(sites))


class _Optimum(NamedTuple):
    sigma: float
    ridge: float
    mae: float
    on_bound: bool


def tune(blocks: Blocks, task: Task, most: int) -> Tuned:
    """Choose σ and λ by Nelder-Mead on the inner cross-validated MAE of the first `most` labels."""
    best = _search(blocks, task.take(slice(most)))
    shift = fit_shift(task.training, task.elementwise)
    prior = LaplacianPrior(shift.shift, shift.offsets, shift.projector, best.ridge, best.sigma)
    return Tuned(prior, sigma=best.sigma, inner_mae=best.mae, on_bound=best.on_bound)


def _search(blocks: Blocks, task: Task) -> _Optimum:
    from scipy.optimize import minimize

    folds = inner_folds(task.training.groups, task.inner_folds)
    order = np.argsort(folds, kind="stable")
    folds = folds[order]
    labels = task.training.take(order)
    residuals = _shifted_by_fold(labels, folds, task.elementwise)
    judged = np.isfinite(residuals).all(axis=0)  # an inner fold may leave an element's offset open
    (distances,) = blocks(labels.sites.places, labels.sites.places)
    edges = np.searchsorted(folds, [*np.unique(folds), task.inner_folds])
    crossed = Crossed(distances, STEP, edges, np.nan_to_num(residuals), labels.operator)

    def log_error(logs: np.ndarray) -> float:
        sigma, ridge = np.exp(logs)
        try:
            errors = crossed.errors(sigma, ridge)[judged]
        except LinAlgError:
            return _FAILED
        return float(np.log(np.abs(errors).sum() / max(len(errors), 1) + 1e-12))

    usual_distance = float(distances[:: 1 + len(distances) // 500].mean()) * STEP or 1.0
    bounds = np.log([(usual_distance / 100, usual_distance * 1e4), (1e-10, 1e3)])
    simplex = _first_simplex(blocks, task, usual_distance)
    options = {"initial_simplex": simplex, "xatol": 1, "fatol": 5e-5}
    best = minimize(log_error, simplex[0], method="Nelder-Mead", bounds=bounds, options=options)
    sigma, ridge = np.exp(best.x)
    on_bound = bool(np.any(np.abs(bounds - best.x[:, None]) < 0.05))
    return _Optimum(sigma, ridge, np.exp(best.fun) if judged.any() else np.nan, on_bound)


def _shifted_by_fold(labels: Observations, folds: np.ndarray, elementwise: bool) -> np.ndarray:
    """For each fold, all labels less the shift that the other folds give."""
    shifts = [fit_shift(labels.take(folds != fold), elementwise) for fold in np.unique(folds)]
    return np.array([labels.values - shift.mean(labels) for shift in shifts])


def _first_simplex(blocks: Blocks, task: Task, usual_distance: float) -> np.ndarray:
    """Three points of log σ and log λ."""
    if len(task) > _WARM_FROM:  # σ grows with the size; but far out on a plateau, the way back would be hidden
        warm = _search(blocks, task.take(slice(len(task) // 4)))
        sigma = float(np.clip(2 * warm.sigma, usual_distance / 10, 30 * usual_distance))
        ridge = float(np.clip(warm.ridge * warm.sigma / sigma, 1e-3 * usual_distance / sigma, 10))
        stride = 0.5
    else:
        sigma = 4 * usual_distance
        ridge = 1e-3
        stride = 1.0
    return np.log([sigma, ridge]) + np.array([(0, 0), (1.2 * stride, 0), (0, -3 * stride)])
