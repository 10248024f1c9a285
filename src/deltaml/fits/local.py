"""The `local` model: a Gaussian process over sums of atomic kernels, with a linear mean.

covariance = w₁ K_wide + w₂ K_narrow + w₃ K_linear + t(A)·t(B), where t holds the element counts, charge, spin and the
baselines. The weights, the sizes of the linear terms and the noise maximise the marginal likelihood. With few labels,
their hyperprior holds the model close to its shift.

Unless the target is intensive, nothing is constant, so molecules far apart give the sum of their values.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaml.fits.cholesky import InverseCholesky
from deltaml.fits.likelihood import Evidence, Hyperprior, maximise
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Prior, Task, Tuned, fit_shift, shift_terms
from deltaml.kernels.blocks import Blocks

_USUAL_LOG_WEIGHTS = np.array([-0.3, -4.0, -4.0])  # over the variance that the linear terms leave
_USUAL_LOG_NOISE = -7.0  # likewise
_USUAL_TERM_SIZES = np.array([0.3, 0.25])  # of the elements' and the baselines' terms, in standard deviations of Δ
_INTENSIVE_BASELINE_FACTOR = 4.0  # cheap gaps are off by a factor, far more than cheap energies are
_STATE_SIZE = 3.0  # of the terms for charge and spin, likewise
_BROAD = 10.0  # of a term that the data alone should decide, likewise
_LEEWAY = 2.5  # the standard deviation of a kernel's log weight about its usual value
_TERM_LEEWAY = 3.0  # likewise, for a group of linear terms
_FULL_LEEWAY_FROM = 20  # degrees of freedom
_USUAL_UNEXPLAINED = 0.15  # the share of Δ's variance that the linear terms leave
_USUAL_UNEXPLAINED_FREEDOM = 3  # the labels that this expectation is worth
_ROUNDING = 1e-7  # the least noise, as a share of a site's own kernel, which is summed in single precision
_ROUNDING_OF_SUMS = np.array([5e-7, 5e-7, 1e-12])  # likewise for each part, where most of it cancels
_USUAL_SHARE_OF_SUMS = 0.3  # of their variance, for each part
_USUAL_NOISE_OF_SUMS = 0.02  # likewise
_WARM_FROM = 400  # above this size, the search starts from the optimum on the first quarter


@dataclass(frozen=True)
class AdditivePrior(Prior):
    """`term_scales` turns a site's `linear_terms` into t. An `intensive` kernel averages over atoms.

    With `exact_zeros`, a site that is zero by definition has no mean and no variance.
    """

    weights: np.ndarray
    term_scales: np.ndarray
    intensive: bool
    exact_zeros: bool = True

    @property
    def shifts_per_atom(self) -> bool:
        return not self.intensive

    def is_learned(self, sites: Sites) -> np.ndarray:
        return ~(sites.exactly_zero & self.exact_zeros)

    def covariance(self, parts: np.ndarray, a: Sites, b: Sites) -> np.ndarray:
        matrix = np.tensordot(self.weights, parts, 1)
        if self.intensive:
            matrix /= np.outer(a.sizes, b.sizes)
        matrix += self._scaled_terms(a) @ self._scaled_terms(b).T
        matrix[~self.is_learned(a)] = 0
        matrix[:, ~self.is_learned(b)] = 0
        return matrix

    def variance(self, parts: np.ndarray, sites: Sites) -> np.ndarray:
        variances = self.weights @ parts
        if self.intensive:
            variances /= sites.sizes**2
        return (variances + np.sum(self._scaled_terms(sites) ** 2, axis=1)) * self.is_learned(sites)

    def of_atoms_alone(self) -> AdditivePrior:
        """The prior of a sum over atoms with a mean of zero, which sees no baseline, charge or spin."""
        elements = len(self.offsets)
        term_scales = np.zeros_like(self.term_scales)
        counts = _Columns.of(elements).elements
        term_scales[counts, counts] = self.term_scales[counts, counts]
        return replace(self, offsets=np.zeros(elements), projector=np.eye(elements), term_scales=term_scales)

    def _scaled_terms(self, sites: Sites) -> np.ndarray:
        return linear_terms(sites, self.intensive) @ self.term_scales


class _Columns(NamedTuple):
    """Of `linear_terms`."""

    constant: slice
    elements: slice
    states: slice
    baselines: slice

    @classmethod
    def of(cls, elements: int) -> _Columns:
        return cls(slice(1), slice(1, 1 + elements), slice(1 + elements, 3 + elements), slice(3 + elements, None))


def linear_terms(sites: Sites, intensive: bool) -> np.ndarray:
    """The columns 1, element counts or shares, charge, unpaired electrons, and baselines."""
    counts = sites.counts / sites.sizes[:, None] if intensive else sites.counts
    return np.column_stack([np.ones(len(sites)), counts, sites.states - (0, 1), sites.baselines])


def tune(blocks: Blocks, task: Task, most: int) -> Tuned:
    """The weights come from the first `most` labels, and so does the leave-one-group-out error."""
    per_atom = not task.intensive
    shift = fit_shift(task.training, task.elementwise, per_atom)
    untuned = AdditivePrior(
        **vars(shift), noise=0, weights=np.empty(0), term_scales=np.empty(0), intensive=task.intensive
    )
    residuals = task.training.values - untuned.mean(task.training)
    freedom = len(task) - np.linalg.matrix_rank(shift_terms(task.training, task.elementwise, per_atom))
    spread = max(np.sqrt(residuals @ residuals / max(freedom, 1)), 1e-9)
    term_scales = _term_scales(task, spread)

    subset = task.take(slice(most))
    labels = subset.training
    columns = _Columns.of(labels.sites.counts.shape[1])
    weighted = (columns.elements, columns.baselines)
    learned = untuned.is_learned(labels.sites)
    terms = labels.observe(learned[:, None] * linear_terms(labels.sites, task.intensive) @ term_scales)
    parts, floors = _observed_parts(blocks, labels, learned, task.intensive)
    evidence = Evidence(
        parts=parts,
        floors=floors,
        weighted_terms=[terms[:, group] for group in weighted],
        fixed_terms=np.hstack([terms[:, columns.constant], terms[:, columns.states]]),
        noise_shape=labels.squared_norms,
        values=residuals[:most],
    )
    hyperprior = _hyperprior(evidence, labels, task.intensive, spread)
    start = hyperprior.mean
    if len(labels) > _WARM_FROM:
        start = maximise(evidence.first(len(labels) // 4), hyperprior, start).logs
    best = maximise(evidence, hyperprior, start)

    for group, weight in zip(weighted, best.term_weights, strict=True):
        term_scales[:, group] *= np.sqrt(weight)
    prior = replace(untuned, noise=best.noise, weights=best.part_weights, term_scales=term_scales)
    left_out = Posterior(prior, blocks, subset, best.alpha, InverseCholesky(best.factor)).residuals().determined()
    return Tuned(
        prior,
        sigma=1.0,
        inner_mae=float(np.abs(left_out.values).mean()) if len(left_out.values) else np.nan,
        on_bound=bool(best.noise > 10 * np.exp(best.logs[-1])),  # the floor that rounding sets dominates the noise
        weights=best.part_weights.tolist(),
    )


def usual_prior(sites: Sites, intensive: bool) -> AdditivePrior:
    """The prior before any label, up to one factor. It leaves the baselines out."""
    elements = sites.counts.shape[1]
    size = sites.sizes.mean() if intensive else 1
    term_scales = np.diag([_BROAD * intensive, *[size] * elements, _BROAD, _BROAD, *[0.0] * sites.baselines.shape[1]])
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


def _term_scales(task: Task, spread: float) -> np.ndarray:
    """The matrix that gives each linear term its size before tuning, for a Δ of this `spread` about its shift.

    Baselines enter as the first, and the others' differences from it, each less what the composition explains.
    """
    sites = task.training.sites
    terms = linear_terms(sites, task.intensive)
    columns = _Columns.of(sites.counts.shape[1])
    sizes = np.ones(terms.shape[1])
    sizes[columns.constant] = _BROAD * spread if task.intensive else 0
    sizes[columns.elements] = spread
    sizes[columns.states] = _STATE_SIZE * spread
    scales = np.diag(sizes)

    first = columns.baselines.start
    scales[first : first + 1, first + 1 :] = -1
    centring = columns.constant if task.intensive else columns.elements
    for column in range(first, len(scales)):
        uncentred = terms @ scales[:, column]
        offsets, _, rank, _ = np.linalg.lstsq(terms[:, centring], uncentred, rcond=1e-10)
        scales[centring, column] -= offsets
        freedom = len(task) - rank if task.training.operator is None else len(task)
        deviation = np.linalg.norm(task.training.observe(terms @ scales[:, column])) / np.sqrt(max(freedom, 1))
        varies = deviation > 1e-11 * np.abs(uncentred).max()
        scales[:, column] *= min(spread / deviation, 1) if varies else 0
    return scales
