"""From a recipe to a trained model."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.fitter import Fitter
from deltaml.fits.observations import Observations
from deltaml.fits.outliers import OUTLIERS_CLASS
from deltaml.fits.posterior import Posterior, Residuals
from deltaml.fits.slopes import Slopes
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.levels.calculators.builtin import CORRECTIONS
from deltaml.levels.kinds import DIFFERENCES, ENERGIES
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.calibration import Calibration
from deltaml.prediction.copies import distorted_copies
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
    task = pipeline.as_observed(recipe, pipeline.task(recipe).take(pipeline.splits.ranking[:size]), test)
    if len(task) < 2:
        raise Refusal("a model needs at least two labels")
    places = task.training.sites.places
    described = pipeline.described(recipe.description)
    descriptors = described.descriptors_alone(places)
    dataset = pipeline.dataset
    molecules = [dataset.molecules[place] for place in places]
    representation = described.representation
    fitter = pipeline.fitter(recipe, ComputedBlocks.of(representation, descriptors))
    posterior, outliers, _ = fitter.fit(replace(task, training=task.training.at_places(np.arange(len(places)))))

    if posterior.is_exact and len(task) <= MOST_EXACT_VARIANCES:
        left_out = posterior.residuals()
        pairs = None if recipe.differences else posterior.left_out_pairs()
    else:
        posterior = replace(posterior, inverse_cholesky=None)  # which frees its memory
        posterior, left_out = _calibrated_on_a_sample(posterior, fitter)
        pairs = None
    if fitter.model.robust:
        left_out.values[outliers.indices] = np.nan

    slopes = copy_descriptors = None
    if distorted := distorted_copies(pipeline, recipe, representation, molecules, posterior.training.sites):
        copy_descriptors = distorted.descriptors
        blocks = ComputedBlocks.of(representation, descriptors, copy_descriptors)
        slopes, left_out = Slopes.fit(replace(posterior, blocks=blocks), distorted.copies, left_out)

    calibration = Calibration.of(left_out, posterior.training, pairs, recipe.kind in (*ENERGIES, *DIFFERENCES))
    trained = Trained(
        name,
        recipe,
        molecules,
        dataset.elements,
        representation,
        descriptors,
        posterior,
        calibration,
        slopes,
        copy_descriptors,
    )
    outlier_ids = pipeline.label_ids(task.training.rows[outliers.indices])
    trained.notes = {
        "calculators": releases(recipe),
        "conditions": {name: found for name, found in dataset.inputs.conditions.items() if name in recipe.levels},
        "validated": error_summary(calibration.residuals) | {"grouping": pipeline.splits.grouping},
        "outliers": [
            {"id": outlier, "residual": residual, "score": score}
            for outlier, _, residual, score in zip(outlier_ids, *outliers.as_lists(), strict=True)
        ],
        "probes": _probes(pipeline, trained, places),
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
