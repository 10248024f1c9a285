"""From a recipe to a trained model."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltaml.descriptors.smooth import SmoothDescriptors
from deltaml.errors import Refusal
from deltaml.fits.fitter import Fit, Fitter
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.outliers import OUTLIERS_CLASS
from deltaml.fits.posterior import Posterior, Residuals
from deltaml.fits.slopes import Slopes
from deltaml.fits.task import Task
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.levels.calculators.builtin import CORRECTIONS
from deltaml.levels.kinds import DIFFERENCES, ENERGIES
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.calibration import Calibration
from deltaml.prediction.copies import distorted_copies
from deltaml.prediction.surface_training import fitted_surface
from deltaml.prediction.trained import Trained
from deltaml.prediction.versions import releases
from deltaml.study.recipe import Recipe
from deltaml.units import ENERGY

MOST_EXACT_VARIANCES = 10_000
"""Above so many labels, a model's file would be too large with all of L⁻¹."""

_PARTIAL_VARIANCES = 4000  # labels that L⁻¹ then covers
_HELD_OUT = 1000  # labels that then calibrate the intervals
_PROBES = 5


def train(
    pipeline: Pipeline,
    recipe: Recipe,
    *,
    size: int | None = None,
    name: str = "model",
    test: Observations | None = None,
) -> Trained:
    """Train on the pipeline's used labels, or on the first `size` in order of rank, and keep any `test` unseen."""
    rows = pipeline.task(recipe).take(pipeline.splits.ranking[:size])
    task = pipeline.as_observed(recipe, rows, test)
    if len(rows if recipe.differentiable else task) < 2:
        raise Refusal("a model needs at least two labels")
    sites = (rows if recipe.differentiable else task).training.sites  # one for each training molecule
    described = pipeline.described(recipe.description)
    descriptors = described.descriptors_alone(sites.places)
    dataset = pipeline.dataset
    representation = described.representation
    fitter = pipeline.fitter(recipe, ComputedBlocks.of(representation, descriptors))
    fit = fitter.fit(replace(task, training=task.training.at_places(_own_places(task, sites, recipe))))

    trained = Trained(
        name,
        recipe,
        [dataset.molecules[place] for place in sites.places],
        dataset.elements,
        representation,
        descriptors,
        replace(fit.posterior, inverse_cholesky=None),
        Calibration.without_values(len(dataset.elements)),
    )
    validated: dict[str, Any] = {"grouping": pipeline.splits.grouping}
    if recipe.differentiable:
        force_residuals = _add_surface(trained, fit, fitter, replace(sites, places=np.arange(len(sites))))
        validated |= {"forces": error_summary(force_residuals)} if len(force_residuals) else {}
    else:
        _calibrate(trained, fit, fitter, pipeline)
    if len(trained.calibration.residuals):
        validated |= error_summary(trained.calibration.residuals)

    outliers = fit.outliers
    outlier_ids = pipeline.label_ids(task.training.rows[outliers.indices])
    trained.notes = {
        "calculators": releases(recipe),
        "conditions": {name: found for name, found in dataset.inputs.conditions.items() if name in recipe.levels},
        "validated": validated,
        "outliers": [
            {"id": outlier, "residual": residual, "score": score}
            for outlier, _, residual, score in zip(outlier_ids, *outliers.as_lists(), strict=True)
        ],
        "probes": _probes(pipeline, trained, sites.places),
    }
    return trained


def outliers_in_words(trained: Trained) -> str:
    """The labels that the others contradict, worst first."""
    unit = trained.recipe.unit
    outliers = sorted(trained.notes["outliers"], key=lambda outlier: -outlier["score"])
    fate = "They were given no weight" if trained.recipe.load_model().robust else "They were kept"
    lines = [f"Labels that the others contradict: {len(outliers)}. {fate}. Check them, and their baselines"]
    for outlier in outliers:
        lines.append(f"  {outlier['id']}: {outlier['residual'] / ENERGY[unit]:+.4g} {unit} from its prediction")
    return "\n".join(lines)


def error_summary(residuals: np.ndarray) -> dict[str, Any]:
    """The summary of held-out errors that a model's file holds, in kcal/mol."""
    return {
        "mae": float(np.abs(residuals).mean()),
        "rmse": float(np.sqrt(np.mean(residuals**2))),
        "count": len(residuals),
    }


def _own_places(task: Task, sites: Sites, recipe: Recipe) -> np.ndarray:
    """The places of the task's sites among the training molecules. A frame's labels share theirs."""
    if not recipe.differentiable:
        return np.arange(len(sites))
    order = sites.places.argsort()
    return order[np.searchsorted(sites.places, task.training.sites.places, sorter=order)]


def _calibrate(trained: Trained, fit: Fit, fitter: Fitter, pipeline: Pipeline) -> None:
    """Give the model its variances, any slopes, and its calibration."""
    recipe = trained.recipe
    posterior = fit.posterior
    if posterior.is_exact and len(posterior.task) <= MOST_EXACT_VARIANCES:
        left_out = posterior.residuals()
        pairs = None if recipe.differences else posterior.left_out_pairs()
    else:
        if posterior.inverse_cholesky:
            posterior.inverse_cholesky.release()
        posterior, left_out = _calibrated_on_a_sample(trained.posterior, fitter)
        pairs = None
    if fitter.model.robust:
        left_out.values[fit.outliers.indices] = np.nan
    representation = trained.representation
    if distorted := distorted_copies(pipeline, recipe, representation, trained.molecules, posterior.training.sites):
        trained.copy_descriptors = distorted.descriptors
        blocks = ComputedBlocks.of(representation, trained.descriptors, distorted.descriptors)
        trained.slopes, left_out = Slopes.fit(replace(posterior, blocks=blocks), distorted.copies, left_out)
    trained.posterior = posterior
    trained.calibration = Calibration.of(left_out, posterior.training, pairs, recipe.kind in (*ENERGIES, *DIFFERENCES))


def _add_surface(trained: Trained, fit: Fit, fitter: Fitter, sites: Sites) -> np.ndarray:
    """Give the model its surface and its calibration. Returns the left-out errors of the forces."""
    assert isinstance(trained.descriptors, SmoothDescriptors)
    fitted = fitted_surface(fit.posterior, fitter, trained.descriptors, sites, trained.elements)
    trained.surface = fitted.surface
    blocks = ComputedBlocks.of(trained.representation, trained.descriptors)  # which keep no Jacobians
    trained.posterior = replace(trained.posterior, blocks=blocks)
    if np.isfinite(fitted.left_out.values).any():
        trained.calibration = Calibration.of(fitted.left_out, fitted.energies, None, is_energy=True)
    return fitted.force_residuals


def _calibrated_on_a_sample(posterior: Posterior, fitter: Fitter) -> tuple[Posterior, Residuals]:
    """For a set too large for one L⁻¹: that of its first labels, and the errors of a second fit without its last.

    Variances from the first labels alone are too large, and the calibration on those errors takes that out.
    """
    task = posterior.task
    first = task.take(slice(min(_PARTIAL_VARIANCES, len(task) // 2)))
    held_out = _last_groups(task.training.groups, len(first))
    sound = task.training.noise_classes != OUTLIERS_CLASS
    test = task.training.take(held_out)
    errors = test.values - fitter.fit(task.take(~held_out & sound)).posterior.mean(test)
    partial = Posterior.exact(posterior.prior, posterior.blocks, first)
    residuals = Residuals(*np.full((2, len(task)), np.nan))
    residuals.values[held_out] = errors
    residuals.variances[held_out] = partial.predict(test).variances
    return replace(posterior, inverse_cholesky=partial.inverse_cholesky), residuals


def _last_groups(groups: np.ndarray, first_count: int) -> np.ndarray:
    """A mask of the last labels with their whole groups, if possible of groups that the first labels lack."""
    count = min(_HELD_OUT, len(groups) // 5)
    fresh = groups[~np.isin(groups, groups[:first_count])]
    if len(fresh):
        return np.isin(groups, fresh[-count:])
    return np.arange(len(groups)) >= len(groups) - count


def _probes(pipeline: Pipeline, trained: Trained, places: np.ndarray) -> dict[str, Any]:
    """A few of the smaller training molecules, with the energies of their feature runs, to test other versions on."""
    by_size = np.argsort(trained.training_sites.sizes, kind="stable")
    probes = np.unique(by_size[np.linspace(0, len(by_size) // 2, _PROBES).astype(int)]).tolist()
    electronic = pipeline.dataset.electronic(trained.recipe.description.features)
    energies = {
        prefix: [float(results[place]["value"]) for place in places[probes]] for prefix, results in electronic.items()
    }
    return {"places": probes, "energies": energies, "corrections": list(CORRECTIONS)}
