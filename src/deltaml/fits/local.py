"""The `local` model: a Gaussian process over sums of atomic kernels, with a linear mean.

covariance = w₁ K_wide + w₂ K_narrow + w₃ K_linear + t(A)·t(B), where t holds a constant, element counts, charge, spin
and the baselines. The last term is generalised least squares under a broad prior, which keeps it regular when an
element is rare. The weights and the noise maximise the marginal likelihood.
"""

from dataclasses import dataclass

import numpy as np

from deltaml.fits.cholesky import InverseCholesky
from deltaml.fits.likelihood import Evidence, maximise
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Prior, Task, Tuned, fit_shift
from deltaml.kernels.blocks import Blocks

_USUAL_LOG_WEIGHTS = np.array([-0.3, -4.0, -4.0])  # over the variance that the linear mean leaves
_USUAL_LOG_NOISE = -7.0  # likewise
_BROAD = 10.0  # the prior of a linear term that the data should decide, in standard deviations of Δ
_WARM_FROM = 400  # above this size, the search starts from the optimum on the first quarter


@dataclass(frozen=True)
class AdditivePrior(Prior):
    """`term_scales` turns a site's `linear_terms` into t. An `intensive` kernel averages over atoms."""

    weights: np.ndarray
    term_scales: np.ndarray
    intensive: bool

    def covariance(self, parts: np.ndarray, a: Sites, b: Sites) -> np.ndarray:
        matrix = np.tensordot(self.weights, parts, 1)
        if self.intensive:
            matrix /= np.outer(a.sizes, b.sizes)
        matrix += self._scaled_terms(a) @ self._scaled_terms(b).T
        return matrix

    def variance(self, parts: np.ndarray, sites: Sites) -> np.ndarray:
        variances = self.weights @ parts
        if self.intensive:
            variances /= sites.sizes**2
        return variances + np.sum(self._scaled_terms(sites) ** 2, axis=1)

    def _scaled_terms(self, sites: Sites) -> np.ndarray:
        return linear_terms(sites, self.intensive) @ self.term_scales


def linear_terms(sites: Sites, intensive: bool) -> np.ndarray:
    """The columns 1, element counts or shares, charge, unpaired electrons, and baselines."""
    counts = sites.counts / sites.sizes[:, None] if intensive else sites.counts
    return np.column_stack([np.ones(len(sites)), counts, sites.states - (0, 1), sites.baselines])


def tune(blocks: Blocks, task: Task, most: int) -> Tuned:
    """The weights come from the first `most` labels, and so does the leave-one-group-out error."""
    shift = fit_shift(task.training, task.elementwise)
    residuals = task.training.values - shift.mean(task.training)
    spread = max(float(residuals.std()), 1e-9)
    term_scales = _term_scales(task) * spread

    subset = task.take(slice(most))
    labels = subset.training
    evidence = Evidence(
        parts=_observed_parts(blocks, labels, task.intensive),
        linear=labels.observe(linear_terms(labels.sites, task.intensive) @ term_scales),
        noise_shape=labels.squared_norms,
        values=residuals[:most],
    )
    usual = _usual_logs(evidence, labels.sites, task.intensive, spread)
    start = usual
    if len(labels) > _WARM_FROM:
        start = maximise(evidence.first(len(labels) // 4), usual, usual).logs
    best = maximise(evidence, usual, start)

    weights = np.exp(best.logs[:-1])
    prior = AdditivePrior(shift.shift, shift.offsets, shift.projector, best.noise, weights, term_scales, task.intensive)
    left_out = Posterior(prior, blocks, subset, best.alpha, InverseCholesky(best.factor)).residuals().determined()
    return Tuned(
        prior,
        sigma=1.0,
        inner_mae=float(np.abs(left_out.values).mean()) if len(left_out.values) else np.nan,
        on_bound=bool(best.noise > 10 * np.exp(best.logs[-1])),  # the floor that rounding sets dominates the noise
        weights=weights.tolist(),
    )


def usual_prior(sites: Sites, intensive: bool) -> AdditivePrior:
    """The prior before any label, up to one factor. It leaves the baselines out."""
    elements = sites.counts.shape[1]
    size = sites.sizes.mean() if intensive else 1
    term_scales = np.diag([_BROAD, *[size] * elements, _BROAD, _BROAD, *[0.0] * sites.baselines.shape[1]])
    weights = np.exp(_USUAL_LOG_WEIGHTS) * size**2
    noise = float(np.exp(_USUAL_LOG_NOISE))
    return AdditivePrior(0.0, np.zeros(elements), np.eye(elements), noise, weights, term_scales, intensive)


def _observed_parts(blocks: Blocks, labels: Observations, intensive: bool) -> np.ndarray:
    """The kernel's parts between the labels. The covariance is linear in them, so the operator can come first."""
    sites = labels.sites
    parts = blocks(sites.places, sites.places)
    if intensive:
        parts /= np.outer(sites.sizes, sites.sizes)
    if labels.operator is None:
        return parts
    return np.array([labels.observe_pairs(part, labels) for part in parts])


def _usual_logs(evidence: Evidence, sites: Sites, intensive: bool, spread: float) -> np.ndarray:
    """The logarithms of the weights and of the noise that are expected before the kernel has seen the labels."""
    coefficients, *_ = np.linalg.lstsq(evidence.linear, evidence.values, rcond=1e-8)
    unexplained = evidence.values - evidence.linear @ coefficients
    log_variance = np.log(max(unexplained.var(), 1e-4 * spread**2))
    log_normalisation = np.log(np.mean(sites.sizes**2)) if intensive else 0
    return np.append(_USUAL_LOG_WEIGHTS + log_variance + log_normalisation, _USUAL_LOG_NOISE + log_variance)


def _term_scales(task: Task) -> np.ndarray:
    """The matrix that gives each linear term the size of its prior, in standard deviations of Δ.

    Baselines enter as the first, and the others' differences from it: centred, and less their element offsets where
    they are total energies.
    """
    sites = task.training.sites
    terms = task.training.observe(linear_terms(sites, task.intensive))
    elements = sites.counts.shape[1]
    first_baseline = terms.shape[1] - sites.baselines.shape[1]
    element_columns = slice(1, 1 + elements)

    sizes = np.full(terms.shape[1], _BROAD)
    if not task.intensive:
        sizes[element_columns] = 1
    scales = np.diag(sizes)
    scales[first_baseline : first_baseline + 1, first_baseline + 1 :] = -_BROAD
    centring = element_columns if task.elementwise else slice(1)
    for column in range(first_baseline, len(scales)):
        uncentred = terms @ scales[:, column]
        offsets, *_ = np.linalg.lstsq(terms[:, centring], uncentred, rcond=1e-10)
        scales[centring, column] -= offsets
        deviation = np.std(terms @ scales[:, column])
        varies = deviation > 1e-9 * np.abs(uncentred).max()
        scales[:, column] *= _BROAD / deviation if varies else 0
    return scales
