"""The `surface` model: a Gaussian process over a sum of smooth atomic kernels, which sees energies and gradients.

Every baseline has a learned coefficient, as a linear term. The kernel's weight, the sizes of those terms and the noises
of energies and of gradients maximise the marginal likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from deltaml.fits.additive import BROAD, AdditivePrior, as_tuned, evidence_of, untuned, weighted
from deltaml.fits.likelihood import Hyperprior, maximise_in_stages
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.task import MatrixFree, Task, Tuned
from deltaml.kernels.blocks import Blocks
from deltaml.kernels.expansion import Expansion
from deltaml.kernels.smooth import GradientBlocks

_ENERGY_NOISE = 0.02  # Å²: the least noise variance of an energy, over that of a gradient's component
_USUAL_WEIGHT = 10.0  # the prior variance of a label about the others, over that of Δ
_USUAL_NOISE = 3e-4  # over the variance of Δ
_USUAL_TERM_WEIGHTS = (1.0, 0.1)  # of the elements' and of the baselines' terms, likewise
_LEAST_NOISE_SHARE = 1 / 16  # of the tuned one. Less gains nothing, and slows the matrix-free solver
_LEEWAY = 3.0  # the standard deviation of each log about its usual value
_ROUNDING = 1e-12  # the least noise, as a share of a label's own kernel
_SELECTING_NOISE = 1e-6


@dataclass(frozen=True)
class SurfacePrior(AdditivePrior, MatrixFree):
    """Its one weight is the kernel's."""

    def covariance_times(self, blocks: Blocks, a: Sites, b: Sites, vector: np.ndarray) -> np.ndarray:
        assert isinstance(blocks, GradientBlocks)
        product = blocks.evaluate(self.expansion(blocks, b, vector), a)
        product += self.scaled_terms(a) @ self.scaled_coefficients(b, vector)
        return product * self.is_learned(a)

    def expansion(self, blocks: GradientBlocks, sites: Sites, vector: np.ndarray) -> Expansion:
        """The kernel's share of the covariance with these sites, times a vector."""
        return blocks.expansion(sites, self.weights[0] * vector * self.is_learned(sites))

    def scaled_coefficients(self, sites: Sites, vector: np.ndarray) -> np.ndarray:
        """The linear terms' share, as the coefficients of `scaled_terms`."""
        return (vector * self.is_learned(sites)) @ self.scaled_terms(sites)


def tune(blocks: Blocks, task: Task, most: int) -> Tuned:
    """On the first `most` labels. What energies have in noise beyond the least is searched as a second part.

    The noise of gradients is mostly detail that so few labels cannot resolve, so it is lowered for a larger task.
    """
    prior, residuals, spread = untuned(SurfacePrior, task)
    subset = task.take(slice(most))
    labels = subset.training
    learned = prior.is_learned(labels.sites)
    (kernel,) = blocks.between(labels.sites, labels.sites) * np.outer(learned, learned)
    parts = np.array([kernel, np.diag(labels.are_values)])
    floors = np.array([_ROUNDING * kernel.diagonal().mean() / _ENERGY_NOISE, 0])
    evidence = evidence_of(prior, labels, residuals[:most], parts, floors)
    evidence = evidence._replace(
        noise_shape=np.where(labels.are_values, _ENERGY_NOISE, 1.0),
        fixed_terms=np.hstack([evidence.fixed_terms, spread * _rigid_motions(kernel, labels)]),
    )

    variance = spread**2
    own_share = max(kernel.diagonal().mean() - kernel.mean(), 1e-9)
    noise = _USUAL_NOISE * variance
    usual = [_USUAL_WEIGHT * variance / own_share, _ENERGY_NOISE * noise, *_USUAL_TERM_WEIGHTS, noise]
    best = maximise_in_stages(evidence, Hyperprior(np.log(usual), _LEEWAY**2 * np.eye(len(usual))))

    weight, further_noise = best.part_weights
    energy_noise = _ENERGY_NOISE * best.noise + further_noise
    gradient_noise = best.noise * max((len(subset) / len(task)) ** 2, _LEAST_NOISE_SHARE)
    noise_ratios = np.array([1, gradient_noise / energy_noise])
    prior = replace(weighted(prior, best), weights=np.array([weight]), noise=energy_noise, noise_ratios=noise_ratios)
    return as_tuned(prior, blocks, subset, best)


def _rigid_motions(kernel: np.ndarray, labels: Observations) -> np.ndarray:
    """Columns that span each frame's net force and torque, which are the null space of its kernel.

    Those vanish in any program's forces. Unless they are left free, they make the noise look far smaller than it is.
    """
    columns = [np.empty((len(labels), 0))]
    for place in np.unique(labels.sites.places[~labels.are_values]):
        components = np.flatnonzero((labels.sites.places == place) & ~labels.are_values)
        motions = null_space(kernel[np.ix_(components, components)], rcond=1e-10)
        columns.append(np.zeros((len(labels), motions.shape[1])))
        columns[-1][components] = motions
    return np.hstack(columns)


def usual_prior(sites: Sites) -> AdditivePrior:
    """The prior of energies before any label, up to one factor. It leaves the baselines out."""
    elements = sites.counts.shape[1]
    term_scales = np.diag([0, *[1.0] * elements, BROAD, BROAD, *[0.0] * sites.baselines.shape[1]])
    return AdditivePrior(0.0, np.zeros(elements), np.eye(elements), _SELECTING_NOISE, np.ones(1), term_scales, False)
