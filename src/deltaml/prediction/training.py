"""From a recipe to a trained model."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.fitter import Fitter
from deltaml.fits.posterior import Posterior, Residuals
from deltaml.kernels.blocks import ComputedBlocks
from deltaml.levels.calculators.builtin import CORRECTIONS
from deltaml.pipeline.pipeline import Pipeline
from deltaml.prediction.trained import Trained
from deltaml.prediction.versions import releases
from deltaml.study.recipe import Recipe

MOST_EXACT_VARIANCES = 10_000
"""Above so many labels, a model's file would be too large with all of L⁻¹."""

_PARTIAL_VARIANCES = 4000  # labels that L⁻¹ then covers
_HELD_OUT = 1000  # labels that then calibrate the intervals
_PROBES = 5


def train(pipeline: Pipeline, recipe: Recipe, *, size: int | None = None, name: str = "model") -> Trained:
    """Train on the pipeline's used molecules, or on the first `size` in order of rank."""
    task = pipeline.task(recipe).take(pipeline.splits.ranking[:size])
    if len(task) < 2:
        raise Refusal("a model needs at least two labelled molecules")
    places = task.training.sites.places
    described = pipeline.described(recipe.description)
    descriptors = described.descriptors_alone(places)
    fitter = pipeline.fitter(recipe, ComputedBlocks.of(described.representation, descriptors))
    posterior = fitter.fit(replace(task, training=task.training.at_places(np.arange(len(places))))).posterior

    if posterior.is_exact and len(task) <= MOST_EXACT_VARIANCES:
        residuals = posterior.residuals().determined()
    else:
        posterior = replace(posterior, inverse_cholesky=None)  # which frees its memory
        posterior, residuals = _calibrated_on_a_sample(posterior, fitter)
    if not len(residuals.values):
        raise Refusal("no molecule's elements' offsets follow from the other molecules, so no error can be measured")

    dataset = pipeline.dataset
    trained = Trained(
        name,
        recipe,
        [dataset.molecules[place] for place in places],
        dataset.elements,
        described.representation,
        descriptors,
        posterior,
        residuals.values,
        np.sqrt(residuals.variances),
    )
    trained.notes = {
        "calculators": releases(recipe),
        "conditions": {name: found for name, found in dataset.inputs.conditions.items() if name in recipe.levels},
        "validated": error_summary(residuals.values) | {"grouping": pipeline.splits.grouping},
        "probes": _probes(pipeline, trained, places),
    }
    return trained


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
    test = task.training.take(held_out)
    errors = test.values - fitter.fit(task.take(~held_out)).posterior.mean(test)
    partial = Posterior.exact(posterior.prior, posterior.blocks, first)
    residuals = Residuals(errors, partial.predict(test).variances).determined()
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
