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
from deltaml.prediction.surface import Surface, bond_counts, error_variances

_SEPARATED = 0.0045  # as a limit, this takes the correction away from fragments that have parted
_LEEWAY = 1.5
_HELD_OUT = 50  # frames that calibrate a fit too large for leaving out each group


class FittedSurface(NamedTuple):
    """The `surface`, its `energies` with their left-out errors, and those of the components of its forces."""

    surface: Surface
    energies: Observations
    left_out: Residuals
    force_residuals: np.ndarray


def fitted_surface(
    posterior: Posterior, fitter: Fitter, descriptors: SmoothDescriptors, sites: Sites, elements: np.ndarray
) -> FittedSurface:
    """The frames have these `descriptors` and `sites`, in the order of their places."""
    prior, blocks, labels = posterior.prior, posterior.blocks, posterior.training
    assert isinstance(prior, SurfacePrior)
    assert isinstance(blocks, GradientBlocks)
    places = labels.sites.places
    groups = np.empty(len(sites), int)
    groups[places] = labels.groups
    novelty, novelties = Novelty.fit(descriptors, groups)
    by_frame = np.add.reduceat(error_variances(novelties), descriptors.offsets[:-1])

    residuals = _left_out_residuals(posterior, fitter, groups)
    residuals[labels.noise_classes == OUTLIERS_CLASS] = np.nan
    energies = labels.are_values
    forces = ~energies & np.isfinite(residuals)
    uncorrected = labels.values - prior.mean(labels)
    judged = forces if forces.any() else np.isfinite(residuals)
    if not judged.any():
        raise Refusal("no frame's elements' offsets follow from the other frames, so no error can be measured")
    judged_novelties = novelties[np.isin(descriptors.owners, places[judged])]
    squared_error = np.mean(residuals[judged] ** 2)
    gain = np.mean(uncorrected[judged] ** 2) / max(squared_error, 1e-18)
    force_variance_factor = squared_error / error_variances(judged_novelties).mean() if forces.any() else np.nan

    expansion = prior.expansion(blocks, labels.sites, posterior.weights)
    coefficients = prior.term_scales @ prior.scaled_coefficients(labels.sites, posterior.weights)
    if not energies.any():  # the zero is free, so the correction is centred
        corrections = np.add.reduceat(expansion.at(descriptors).values, descriptors.offsets[:-1])
        corrections += linear_terms(sites, False) @ coefficients
        offsets, *_ = np.linalg.lstsq(sites.counts, corrections, rcond=1e-10)
        coefficients[TermColumns.of(len(elements)).elements] -= offsets
    bonds = bond_counts(descriptors)
    fewest_bonds = np.array([min(bonds[descriptors.numbers == number], default=0) for number in elements])
    surface = Surface(
        sites,
        prior.offsets,
        expansion,
        coefficients,
        novelty,
        _novelty_limit(judged_novelties, gain),
        fewest_bonds,
        float(force_variance_factor),
    )
    left_out = Residuals(residuals[energies], by_frame[places[energies]])
    return FittedSurface(surface, labels.take(energies), left_out, residuals[forces])


def _novelty_limit(left_out: np.ndarray, gain: float) -> float:
    """Where the squared error would reach the baseline's, which is `gain` times as large, if it grew as the novelty.

    Among the data it grows more slowly, which gives some leeway. A very accurate model would never reach the limit.
    """
    at_most = max(_SEPARATED, 3 * np.quantile(left_out, 0.99))
    return float(min(_LEEWAY * max(gain, 1e-6) * left_out.mean(), at_most))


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
