"""The `local` model: a Gaussian process over sums of atomic kernels, with a linear mean.

covariance = w₁ K_wide + w₂ K_narrow + w₃ K_linear + t(A)·t(B), where t holds the element counts, charge, spin and the
baselines. The weights, the sizes of the linear terms and the noise maximise the marginal likelihood. With few labels,
their hyperprior holds the model close to its shift.

Unless the target is intensive, nothing is constant, so molecules far apart give the sum of their values.
"""

import numpy as np

from deltaml.fits.additive import BROAD, AdditivePrior, as_tuned, evidence_of, untuned, weighted
from deltaml.fits.likelihood import Evidence, Hyperprior, maximise_in_stages
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.task import Task, Tuned
from deltaml.kernels.blocks import Blocks

_USUAL_LOG_WEIGHTS = np.array([-0.3, -4.0, -4.0])  # over the variance that the linear terms leave
_USUAL_LOG_NOISE = -7.0  # likewise
_USUAL_TERM_SIZES = np.array([0.3, 0.25])  # of the elements' and the baselines' terms, in standard deviations of Δ
_INTENSIVE_BASELINE_FACTOR = 4.0  # cheap gaps are off by a factor, far more than cheap energies are
_LEEWAY = 2.5  # the standard deviation of a kernel's log weight about its usual value
_TERM_LEEWAY = 3.0  # likewise, for a group of linear terms
_FULL_LEEWAY_FROM = 20  # degrees of freedom
_USUAL_UNEXPLAINED = 0.15  # the share of Δ's variance that the linear terms leave
_USUAL_UNEXPLAINED_FREEDOM = 3  # the labels that this expectation is worth
_ROUNDING = 1e-7  # the least noise, as a share of a site's own kernel, which is summed in single precision
_ROUNDING_OF_SUMS = np.array([5e-7, 5e-7, 1e-12])  # likewise for each part, where most of it cancels
_USUAL_SHARE_OF_SUMS = 0.3  # of their variance, for each part
_USUAL_NOISE_OF_SUMS = 0.02  # likewise


def tune(blocks: Blocks, task: Task, most: int) -> Tuned:
    """The weights come from the first `most` labels, and so does the leave-one-group-out error."""
    prior, residuals, spread = untuned(AdditivePrior, task)
    subset = task.take(slice(most))
    labels = subset.training
    parts, floors = _observed_parts(blocks, labels, prior.is_learned(labels.sites), task.intensive)
    evidence = evidence_of(prior, labels, residuals[:most], parts, floors)
    best = maximise_in_stages(evidence, _hyperprior(evidence, labels, task.intensive, spread))
    return as_tuned(weighted(prior, best), blocks, subset, best)


def usual_prior(sites: Sites, intensive: bool) -> AdditivePrior:
    """The prior before any label, up to one factor. It leaves the baselines out."""
    elements = sites.counts.shape[1]
    size = sites.sizes.mean() if intensive else 1
    term_scales = np.diag([BROAD * intensive, *[size] * elements, BROAD, BROAD, *[0.0] * sites.baselines.shape[1]])
    weights = np.exp(_USUAL_LOG_WEIGHTS) * size**2
    noise = float(np.exp(_USUAL_LOG_NOISE))
    return AdditivePrior(0.0, np.zeros(elements), np.eye(elements), noise, weights, term_scales, intensive)


def _observed_parts(
    blocks: Blocks, labels: Observations, learned: np.ndarray, intensive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's parts between the labels, and their floors. The operator can come before their weights."""
    sites = labels.sites
    parts = blocks(sites.places, sites.places)
    parts[:, ~learned] = 0
    parts[:, :, ~learned] = 0
    if intensive:
        parts /= np.outer(sites.sizes, sites.sizes)
    usual_diagonals = np.trace(parts, axis1=1, axis2=2) / len(sites)
    if labels.operator is None:
        return parts, _ROUNDING * usual_diagonals
    return np.array([labels.observe_pairs(part, labels) for part in parts]), _ROUNDING_OF_SUMS * usual_diagonals


def _hyperprior(evidence: Evidence, labels: Observations, intensive: bool, spread: float) -> Hyperprior:
    """What is expected before the kernel has seen the labels.

    A few labels cannot tell signal from noise, so it then expects mostly noise, and leaves less leeway.
    """
    linear = np.hstack([*evidence.weighted_terms, evidence.fixed_terms])
    coefficients, _, rank, _ = np.linalg.lstsq(linear.round(12), evidence.values, rcond=1e-8)
    unexplained = evidence.values - linear @ coefficients
    freedom = max(len(unexplained) - int(rank), 1)
    expected_squares = _USUAL_UNEXPLAINED_FREEDOM * _USUAL_UNEXPLAINED * spread**2
    variance = (unexplained @ unexplained + expected_squares) / (freedom + _USUAL_UNEXPLAINED_FREEDOM)

    normalisation = np.mean(labels.sites.sizes**2) if intensive else 1
    part_weights = np.exp(_USUAL_LOG_WEIGHTS) * variance * normalisation
    term_weights = _USUAL_TERM_SIZES**2 * (normalisation, _INTENSIVE_BASELINE_FACTOR**2 if intensive else 1)
    noise_share = np.exp(_USUAL_LOG_NOISE)
    if labels.operator is not None:  # how much of a part survives in a sum differs from set to set
        usual_diagonals = np.trace(evidence.parts, axis1=1, axis2=2) / len(labels)
        part_weights = _USUAL_SHARE_OF_SUMS * variance / np.maximum(usual_diagonals, evidence.floors + 1e-12)
        noise_share = _USUAL_NOISE_OF_SUMS
    noise = variance * (noise_share + 60 / freedom**1.8) / evidence.noise_shape.mean()

    leeway = _LEEWAY * min(1, freedom / _FULL_LEEWAY_FROM)
    shared = np.array([*[leeway] * len(part_weights), *[0] * len(term_weights), leeway])  # they may move together
    own = np.array([*[leeway] * len(part_weights), *[_TERM_LEEWAY] * len(term_weights), leeway])
    return Hyperprior(np.log([*part_weights, *term_weights, noise]), np.diag(own**2) + np.outer(shared, shared))
