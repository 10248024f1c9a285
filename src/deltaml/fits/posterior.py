"""A prior that has met its labels: the mean, the covariance and the left-out errors of any observations.

With K the covariance of the labels, N their noise, L Lᵀ = K + N, and k a query's covariance with the labels:

    α = (K + N)⁻¹ (labels − prior mean)        mean = prior mean + kᵀα        variance = prior variance − ‖L⁻¹k‖²
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, cho_solve, orth

from deltaml.fits.cholesky import InverseCholesky, cholesky, with_enough_noise
from deltaml.fits.covariance import covariance, covariance_times, lower_covariance, own_variances
from deltaml.fits.observations import Observations
from deltaml.fits.task import Prior, Task, shift_terms
from deltaml.kernels.blocks import Blocks

_LEAST_FREEDOM = 1e-9  # 1 − leverage: below it, a label alone fixes an offset


class Prediction(NamedTuple):
    """The means and the variances of n observations, their noise included."""

    means: np.ndarray
    variances: np.ndarray


class Residuals(NamedTuple):
    """Labels less their predictions from other labels, and the variances of those differences."""

    values: np.ndarray
    variances: np.ndarray


class Pairs(NamedTuple):
    """Pairs of labels, and the covariance of their residuals where their group is left out."""

    first: np.ndarray
    second: np.ndarray
    covariances: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """`blocks` must know the sites of the labels and of every query.

    Variances need the `inverse_cholesky`, which the iterative solver does not give. It may cover the first labels
    alone, and variances are then too large.
    """

    prior: Prior
    blocks: Blocks
    task: Task
    weights: np.ndarray  # α
    inverse_cholesky: InverseCholesky | None = None

    @classmethod
    def exact(cls, prior: Prior, blocks: Blocks, task: Task) -> Self:
        """By one Cholesky factorisation."""
        training = task.training

        def factorise(prior: Prior) -> np.ndarray:
            return cholesky(lower_covariance(prior, blocks, training), prior.noise_of(training))

        prior, factor = with_enough_noise(prior, factorise)
        weights = cho_solve((factor, True), training.values - prior.mean(training), check_finite=False)
        return cls(prior, blocks, task, weights, InverseCholesky(factor))

    @property
    def training(self) -> Observations:
        return self.task.training

    @property
    def is_exact(self) -> bool:
        """Whether variances take every label into account."""
        return self.inverse_cholesky is not None and len(self.inverse_cholesky) == len(self.training)

    def mean(self, queries: Observations) -> np.ndarray:
        """NaN where the prior mean is not determined."""
        corrections = covariance_times(self.prior, self.blocks, queries, self.training, self.weights)
        return self.prior.mean(queries) + corrections

    def predict(self, queries: Observations) -> Prediction:
        """Means and variances in one pass, which holds the queries' covariance with all labels."""
        means, whitened_covariance = self._project(queries)
        return Prediction(means, self._variances(queries, whitened_covariance))

    def covariance(self, queries: Observations) -> np.ndarray:
        """The covariance of the queries' errors, of shape (n, n), with their noise on its diagonal."""
        _, whitened_covariance = self._project(queries)
        matrix = covariance(self.prior, self.blocks, queries, queries) - whitened_covariance @ whitened_covariance.T
        np.fill_diagonal(matrix, self._variances(queries, whitened_covariance))
        return matrix

    def leave_group_out(self, queries: Observations) -> Prediction:
        """Each query as predicted without the labels that have its group. The prior stays as it was tuned."""
        means, whitened_covariance = self._project(queries)
        variances = self._variances(queries, whitened_covariance)
        for index, group in enumerate(queries.groups):
            members = self.training.groups == group
            columns = self._inverse_cholesky[:, members]
            influence = whitened_covariance[index] @ columns  # the members' weights in this query's mean
            solved = np.linalg.solve(columns.T @ columns, influence)
            means[index] -= solved @ self.weights[members]
            variances[index] += solved @ influence
        return Prediction(means, variances)

    def residuals(self, *, refit_shift: bool = True) -> Residuals:
        """`leave_group_out` for the labels themselves, in closed form, with the shift also fitted without the group.

        A residual is NaN where the other groups do not determine its elements' offsets.
        """
        weights = self.weights + self._weights_of_refitted_shift() if refit_shift else self.weights
        return leave_group_out_residuals(self._inverse_cholesky, weights, self.training.groups)

    def left_out_pairs(self) -> Pairs:
        """Each label with the next of its group, where they have one formula."""
        counts = self.training.counts
        found = [np.empty((3, 0))]
        for members in _shared_groups(self.training.groups):
            columns = self._inverse_cholesky[:, members]
            covariances = np.linalg.inv(columns.T @ columns).diagonal(1)
            alike = np.all(counts[members[:-1]] == counts[members[1:]], axis=1)
            found.append(np.array([members[:-1], members[1:], covariances])[:, alike])
        first, second, covariances = np.hstack(found)
        return Pairs(first.astype(int), second.astype(int), covariances)

    @property
    def _inverse_cholesky(self) -> np.ndarray:
        if self.inverse_cholesky is None:
            raise ValueError("the iterative solver gives means alone")
        return self.inverse_cholesky.matrix

    def _project(self, queries: Observations) -> tuple[np.ndarray, np.ndarray]:
        """The queries' means, and (L⁻¹k)ᵀ for each."""
        inverse = self._inverse_cholesky
        cross = covariance(self.prior, self.blocks, Observations.of(queries.sites), self.training)
        means = self.prior.mean(queries) + queries.observe(cross @ self.weights)
        whitened = blas.dtrmm(1.0, inverse, cross[:, : len(inverse)].T, lower=True, overwrite_b=True).T
        return means, queries.observe(whitened)

    def _variances(self, queries: Observations, whitened_covariance: np.ndarray) -> np.ndarray:
        if queries.operator is None and queries.sites.are_values.all():
            prior_variances = self.prior.variance(self.blocks.diagonal(queries.sites.places), queries.sites)
        else:
            prior_variances = own_variances(self.prior, self.blocks, queries)
        explained = np.einsum("ij,ij->i", whitened_covariance, whitened_covariance)
        return (prior_variances - explained).clip(0) + self.prior.noise_of(queries)

    def _weights_of_refitted_shift(self) -> np.ndarray:
        """How each label's α changes when the shift is fitted without that label's group.

        Leaving group g out of the least squares on an orthonormal basis Q adds Q Q_gᵀ (I − Q_g Q_gᵀ)⁻¹ r_g to the
        residuals r.
        """
        training = self.training
        inverse = self._inverse_cholesky
        basis = orth(shift_terms(training, self.task.elementwise, self.prior.shifts_per_atom), 1e-10)
        if not basis.size:
            return np.zeros(len(training))
        solved_basis = inverse.T @ (inverse @ basis)
        residuals = training.values - self.prior.mean(training)
        residuals -= basis @ (residuals @ basis)
        freedom = 1 - np.sum(basis**2, axis=1)
        changes = np.sum(solved_basis * basis, axis=1) * residuals / np.where(freedom > _LEAST_FREEDOM, freedom, np.nan)
        for members in _shared_groups(training.groups):
            remainder = np.eye(basis.shape[1]) - basis[members].T @ basis[members]
            if np.linalg.eigvalsh(remainder)[0] > _LEAST_FREEDOM:
                coefficients = np.linalg.solve(remainder, residuals[members] @ basis[members])
                changes[members] = solved_basis[members] @ coefficients
            else:
                changes[members] = np.nan
        return changes


def leave_group_out_residuals(inverse_cholesky: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Residuals:
    """From L⁻¹ and α, for a fixed prior mean. If all labels are one group, each is left out alone."""
    variances = 1 / np.einsum("ij,ij->j", inverse_cholesky, inverse_cholesky)
    residuals = weights * variances
    for members in _shared_groups(groups):
        columns = inverse_cholesky[:, members]
        group_covariance = np.linalg.inv(columns.T @ columns)
        residuals[members] = group_covariance @ weights[members]
        variances[members] = group_covariance.diagonal()
    return Residuals(residuals, variances)


def _shared_groups(groups: np.ndarray) -> list[np.ndarray]:
    """The members of each group of several labels, unless it holds them all."""
    names, sizes = np.unique(groups, return_counts=True)
    return [np.flatnonzero(groups == name) for name in names[(sizes > 1) & (sizes < len(groups))]]
