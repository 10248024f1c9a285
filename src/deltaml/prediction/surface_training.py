"""From the posterior of a model that learned from frames, to its `Surface` and the errors that calibrate it."""

from typing import NamedTuple

import numpy as np

from deltaml.descriptors.smooth import SmoothDescriptors
from deltaml.errors import Refusal
from deltaml.fits.additive import TermColumns, linear_terms
from deltaml.fits.fitter import Fitter
from deltaml.fits.novelty import Novelty
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.outliers import OUTLIERS_CLASS
from deltaml.fits.posterior import Posterior, Residuals
from deltaml.fits.surface import SurfacePrior
from deltaml.kernels.smooth import GradientBlocks
from deltaml.prediction.surface import Surface

_HELD_OUT = 50  # frames that calibrate a fit too large for leaving out each group


class FittedSurface(NamedTuple):
    """The `surface`, its `energies` with their left-out errors, and those of the components of its forces."""

    surface: Surface
    energies: Observations
    left_out: Residuals
    force_residuals: np.ndarray


def fitted_surface(posterior: Posterior, fitter: Fitter, descriptors: SmoothDescriptors, sites: Sites) -> FittedSurface:
    """The frames have these `descriptors` and `sites`, in the order of their places."""
    prior, blocks, labels = posterior.prior, posterior.blocks, posterior.training
    assert isinstance(prior, SurfacePrior)
    assert isinstance(blocks, GradientBlocks)
    places = labels.sites.places
    groups = np.empty(len(sites), int)
    groups[places] = labels.groups
    novelty, novelties = Novelty.fit(descriptors, groups)
    by_frame = np.add.reduceat(novelties, descriptors.offsets[:-1])

    residuals = _left_out_residuals(posterior, fitter, groups)
    residuals[labels.noise_classes == OUTLIERS_CLASS] = np.nan
    energies = labels.are_values
    forces = ~energies & np.isfinite(residuals)
    uncorrected = labels.values - prior.mean(labels)
    if forces.any():
        given_order = np.lexsort((descriptors.indices, descriptors.owners))
        atoms = given_order[descriptors.offsets[places[forces]] + (labels.sites.components[forces] - 1) // 3]
        judged, judged_novelties = forces, novelties[atoms]
    else:
        judged = np.isfinite(residuals)
        judged_novelties = (by_frame / sites.sizes)[places[judged]]
    if not judged.any():
        raise Refusal("no frame's elements' offsets follow from the other frames, so no error can be measured")
    baseline_error = float(np.sqrt(np.mean(uncorrected[judged] ** 2)))
    error_factor = np.mean(residuals[judged] ** 2) / np.mean(judged_novelties)

    expansion = prior.expansion(blocks, labels.sites, posterior.weights)
    coefficients = prior.term_scales @ prior.scaled_coefficients(labels.sites, posterior.weights)
    if not energies.any():  # the zero is free, so the correction is centred
        corrections = np.add.reduceat(expansion.at(descriptors).values, descriptors.offsets[:-1])
        corrections += linear_terms(sites, False) @ coefficients
        elements = TermColumns.of(len(prior.offsets)).elements
        coefficients[elements] -= np.linalg.lstsq(sites.counts, corrections, rcond=1e-10)[0]
    surface = Surface(
        sites,
        prior.offsets,
        expansion,
        coefficients,
        novelty,
        novelty_limit=float(max(baseline_error**2, 1e-12) / max(error_factor, 1e-12)),
        baseline_force_error=baseline_error if forces.any() else np.nan,
    )
    left_out = Residuals(residuals[energies], by_frame[places[energies]])
    return FittedSurface(surface, labels.take(energies), left_out, residuals[forces])


def _left_out_residuals(posterior: Posterior, fitter: Fitter, groups: np.ndarray) -> np.ndarray:
    """Of each label without its group. For a large fit, of the last frames' groups alone, from a second fit."""
    labels = posterior.training
    if posterior.is_exact:
        of_forces = posterior.residuals(refit_shift=False).values
        return np.where(labels.are_values, posterior.residuals().values, of_forces)
    last_groups = list(dict.fromkeys(groups[::-1].tolist()))
    sizes = np.cumsum([np.sum(groups == group) for group in last_groups])
    count = 1 + int(np.searchsorted(sizes, min(_HELD_OUT, len(groups) // 5)))
    held_out = np.isin(labels.groups, last_groups[: min(count, len(last_groups) - 1)])
    others = posterior.task.take(~held_out & (labels.noise_classes != OUTLIERS_CLASS))
    test = labels.take(held_out)
    residuals = np.full(len(labels), np.nan)
    residuals[held_out] = test.values - fitter.fit(others).posterior.mean(test)
    return residuals
