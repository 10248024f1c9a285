"""What keeps a model of optimised structures right on structures that were optimised in another way.

Across minima, shorter bonds are more stable. A model learns that, and wrongly applies it within one molecule. But a
minimum has no slope, and to say so costs no label: a distorted copy lies above it by its harmonic strain alone.

The correction is what those observations add to the model. Its kernel is the model's own, it is zero at the labels,
and towards each copy it cancels the model's slope. It would cost accuracy on structures like the training set's, where
bond lengths do tell of the energy. So it is switched on where it is larger than for left-out training molecules.

Labels at another method's minima do have a slope, but a modest one. A model that is no steeper than that may be right,
so the correction then widens its intervals, and hardly moves its values.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deltaml.fits.additive import AdditivePrior
from deltaml.fits.cholesky import InverseCholesky
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.outliers import NORMAL_MEDIAN
from deltaml.fits.posterior import Posterior, Prediction, Residuals
from deltaml.fits.task import Task

MOST_ANCHORS = 2000
"""The first labels, at which the correction is held to zero."""

_STRAIN_NOISE = 0.05**2  # (kcal/mol)², of a copy's energy above its minimum
_HALF_ON = 3.8  # at least, in median left-out corrections
_MOST_LOSS = 1.08  # the left-out MAE with the correction, over that without
_PLAUSIBLE_STEEPNESS = 0.65  # √(kcal/mol). At another method's minima, a true slope gives 0.1 to 0.45
_SMALLEST_USUAL = 1e-6


class Copies(NamedTuple):
    """Distorted copies of the training sites at `origins`, and their `strains` in kcal/mol."""

    sites: Sites
    origins: np.ndarray
    strains: np.ndarray


class Switched(NamedTuple):
    """For each structure: the share of the correction that is on, and what it adds to the value and the variance."""

    shares: np.ndarray
    values: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True)
class Switch:
    """Turns a correction on where it is large in its own deviations, which tell how new a molecule's chemistry is."""

    usual: float  # the median size of a left-out correction, in deviations
    half_on: float  # the correction that is half switched on, in usual ones
    trust: float  # from 0 to 1: that the labels are at the target's own minima
    sharpness: float = 6.0
    relative_error: float = 0.05  # of a correction

    def __call__(self, corrections: Prediction) -> Switched:
        usual = self.usual * np.sqrt(corrections.variances)
        odds = (np.abs(corrections.means) / (self.half_on * usual)) ** self.sharpness
        shares = odds / (1 + odds)
        doubt = shares * (1 - shares) * corrections.means**2
        error = shares * ((usual / NORMAL_MEDIAN) ** 2 + (self.relative_error * corrections.means) ** 2)
        distrust = shares * (1 - self.trust) * corrections.means**2 / 2
        applied = self.trust * shares
        return Switched(applied, applied * corrections.means, doubt + error + distrust)


@dataclass(frozen=True)
class Slopes:
    """The fitted correction. Its observations are the anchors, then the copies, whose places follow the labels'."""

    origins: np.ndarray  # (copies,) the training site of each
    noise: float  # of an anchor
    weights: np.ndarray
    inverse_cholesky: np.ndarray
    left_out: np.ndarray  # (anchors,) the correction at each, from the other groups
    switch: Switch

    @classmethod
    def fit(cls, model: Posterior, copies: Copies, residuals: Residuals) -> tuple[Self, Residuals]:
        """The slopes of a `model` whose blocks know the copies, and what becomes of its left-out `residuals`."""
        anchors = min(len(model.training), MOST_ANCHORS)
        at_origins = model.mean(Observations.of(model.training.sites.take(copies.origins)))
        rises = model.mean(Observations.of(copies.sites)) - at_origins
        values = np.concatenate([np.zeros(anchors), copies.strains - rises])
        prior = _prior(model, model.prior.noise)
        fitted = Posterior.exact(prior, model.blocks, _task(model, anchors, copies.origins, values))

        left_out = fitted.residuals(refit_shift=False)
        in_deviations = left_out.values[:anchors] / np.sqrt(left_out.variances[:anchors])
        switch = Switch(max(float(np.median(np.abs(in_deviations))), _SMALLEST_USUAL), _HALF_ON, _trust(copies, rises))
        borrowed = np.arange(len(model.training)) % anchors  # later labels have no such correction of their own
        corrections = Prediction(-left_out.values[borrowed], left_out.variances[borrowed])
        while _loss(switch(corrections), residuals) > _MOST_LOSS:
            switch = replace(switch, half_on=1.05 * switch.half_on)

        assert fitted.inverse_cholesky is not None
        root = fitted.inverse_cholesky.matrix
        slopes = cls(copies.origins, fitted.prior.noise, fitted.weights, root, corrections.means[:anchors], switch)
        switched = switch(corrections)
        return slopes, Residuals(residuals.values - switched.values, residuals.variances + switched.variances)

    def switched(self, model: Posterior, sites: Sites) -> Switched:
        """The correction is a sum over atoms, so a site may be one piece of a structure."""
        task = _task(model, len(self.left_out), self.origins)
        inverse_cholesky = InverseCholesky.stored(self.inverse_cholesky)
        fitted = Posterior(_prior(model, self.noise), model.blocks, task, self.weights, inverse_cholesky)
        return self.switch(fitted.predict(Observations.of(_without_baselines(sites))))


def _trust(copies: Copies, rises: np.ndarray) -> float:
    """Near 1 if the model's `rises` towards the copies are too steep to be the target's."""
    steepness = np.abs(rises - copies.strains) / np.sqrt(copies.strains * copies.sites.sizes + 1e-12)
    odds = (np.median(steepness) / _PLAUSIBLE_STEEPNESS) ** 6
    return float(odds / (1 + odds))


def _loss(switched: Switched, residuals: Residuals) -> float:
    plain = np.nansum(np.abs(residuals.values))
    return np.nansum(np.abs(residuals.values - switched.values)) / plain if plain else 1


def _prior(model: Posterior, noise: float) -> AdditivePrior:
    """Its second noise class is that of the copies, each of which has two sites."""
    assert isinstance(model.prior, AdditivePrior)
    return replace(model.prior.of_atoms_alone(), noise=noise, noise_ratios=np.array([1, _STRAIN_NOISE / 2 / noise]))


def _task(model: Posterior, anchor_count: int, origins: np.ndarray, values: np.ndarray | None = None) -> Task:
    """Each anchor by itself, and each copy less its origin."""
    from scipy.sparse import eye_array, vstack

    anchors = model.training.take(slice(anchor_count))
    copies = replace(anchors.sites.take(origins), places=len(model.training) + np.arange(len(origins)))
    each_site = eye_array(anchor_count + len(origins), format="csr")
    observations = Observations.of(
        _without_baselines(Sites.join(anchors.sites, copies)),
        operator=vstack([each_site[:anchor_count], each_site[anchor_count:] - each_site[origins]], "csr"),
        values=values,
        groups=np.concatenate([anchors.groups, anchors.groups[origins]]),
        noise_classes=np.repeat([0, 1], [anchor_count, len(origins)]),
    )
    return replace(model.task, training=observations)


def _without_baselines(sites: Sites) -> Sites:
    return replace(sites, baselines=np.zeros_like(sites.baselines))
