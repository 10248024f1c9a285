"""A prior over sums of atomic kernels, with linear terms.

covariance = Σ wᵢ partsᵢ + t(A)·t(B), where t holds the element counts, charge, spin and the baselines.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltaml.fits.cholesky import InverseCholesky
from deltaml.fits.likelihood import Candidate, Evidence
from deltaml.fits.observations import Observations, Sites
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Prior, Task, Tuned, fit_shift, shift_terms
from deltaml.kernels.blocks import Blocks

BROAD = 10.0
"""The size of a term that the data alone should decide, in standard deviations of Δ."""

_STATE_SIZE = 3.0  # of the terms for charge and spin, likewise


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
        matrix += self.scaled_terms(a) @ self.scaled_terms(b).T
        matrix[~self.is_learned(a)] = 0
        matrix[:, ~self.is_learned(b)] = 0
        return matrix

    def variance(self, parts: np.ndarray, sites: Sites) -> np.ndarray:
        variances = self.weights @ parts
        if self.intensive:
            variances /= sites.sizes**2
        return (variances + np.sum(self.scaled_terms(sites) ** 2, axis=1)) * self.is_learned(sites)

    def of_atoms_alone(self) -> AdditivePrior:
        """The prior of a sum over atoms with a mean of zero, which sees no baseline, charge or spin."""
        elements = len(self.offsets)
        term_scales = np.zeros_like(self.term_scales)
        counts = TermColumns.of(elements).elements
        term_scales[counts, counts] = self.term_scales[counts, counts]
        return replace(self, offsets=np.zeros(elements), projector=np.eye(elements), term_scales=term_scales)

    def scaled_terms(self, sites: Sites) -> np.ndarray:
        """t, of shape (n, terms)."""
        return linear_terms(sites, self.intensive) @ self.term_scales


class TermColumns(NamedTuple):
    """Of `linear_terms`."""

    constant: slice
    elements: slice
    states: slice
    baselines: slice

    @classmethod
    def of(cls, elements: int) -> TermColumns:
        return cls(slice(1), slice(1, 1 + elements), slice(1 + elements, 3 + elements), slice(3 + elements, None))


def linear_terms(sites: Sites, intensive: bool) -> np.ndarray:
    """The columns 1, element counts or shares, charge, unpaired electrons, and baselines."""
    counts = sites.counts / sites.sizes[:, None] if intensive else sites.counts
    states = (sites.states - (0, 1)) * sites.are_values[:, None]
    return np.column_stack([sites.are_values, counts, states, sites.baselines])


class Untuned[PriorT](NamedTuple):
    """A prior without weights, the labels' `residuals` about its mean, and their standard deviation."""

    prior: PriorT
    residuals: np.ndarray
    spread: float


def untuned[PriorT: AdditivePrior](prior_type: type[PriorT], task: Task) -> Untuned[PriorT]:
    """The shift of a task, and the sizes that its linear terms have before tuning."""
    per_atom = not task.intensive
    shift = fit_shift(task.training, task.elementwise, per_atom)
    prior = prior_type(**vars(shift), noise=0, weights=np.empty(0), term_scales=np.empty(0), intensive=task.intensive)
    residuals = task.training.values - prior.mean(task.training)
    freedom = len(task) - np.linalg.matrix_rank(shift_terms(task.training, task.elementwise, per_atom))
    spread = max(np.sqrt(residuals @ residuals / max(freedom, 1)), 1e-9)
    return Untuned(replace(prior, term_scales=_term_scales(task, spread)), residuals, spread)


def evidence_of(
    prior: AdditivePrior, labels: Observations, residuals: np.ndarray, parts: np.ndarray, floors: np.ndarray
) -> Evidence:
    """For the weights of the `parts` between the labels, of the elements' terms and of the baselines' terms."""
    columns = TermColumns.of(len(prior.offsets))
    terms = labels.observe(prior.is_learned(labels.sites)[:, None] * prior.scaled_terms(labels.sites))
    return Evidence(
        parts=parts,
        floors=floors,
        weighted_terms=[terms[:, columns.elements], terms[:, columns.baselines]],
        fixed_terms=np.hstack([terms[:, columns.constant], terms[:, columns.states]]),
        noise_shape=labels.squared_norms,
        values=residuals,
    )


def weighted[PriorT: AdditivePrior](prior: PriorT, best: Candidate) -> PriorT:
    """The prior with the weights and the noise that were found for its `evidence_of`."""
    columns = TermColumns.of(len(prior.offsets))
    term_scales = prior.term_scales.copy()
    for group, weight in zip((columns.elements, columns.baselines), best.term_weights, strict=True):
        term_scales[:, group] *= np.sqrt(weight)
    return replace(prior, noise=best.noise, weights=best.part_weights, term_scales=term_scales)


def as_tuned(prior: AdditivePrior, blocks: Blocks, task: Task, best: Candidate) -> Tuned:
    """With the leave-one-group-out error of the values in the `task` that it was tuned on."""
    left_out = Posterior(prior, blocks, task, best.alpha, InverseCholesky(best.factor)).residuals().values
    errors = left_out[np.isfinite(left_out) & task.training.are_values]
    return Tuned(
        prior,
        sigma=1.0,
        inner_mae=float(np.abs(errors).mean()) if len(errors) else np.nan,
        on_bound=bool(best.noise > 10 * np.exp(best.logs[-1])),  # the floor that rounding sets dominates the noise
        weights=prior.weights.tolist(),
    )


def _term_scales(task: Task, spread: float) -> np.ndarray:
    """The matrix that gives each linear term its size before tuning, for a Δ of this `spread` about its shift.

    Baselines enter as the first, and the others' differences from it, each less what the composition explains.
    """
    sites = task.training.sites
    terms = linear_terms(sites, task.intensive)
    columns = TermColumns.of(sites.counts.shape[1])
    sizes = np.ones(terms.shape[1])
    sizes[columns.constant] = BROAD * spread if task.intensive else 0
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
