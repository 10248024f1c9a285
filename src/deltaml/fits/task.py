"""What a model is given to tune on, and the prior that it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from deltaml.fits.observations import Observations, Selection, Sites
from deltaml.kernels.blocks import Blocks


@dataclass(frozen=True)
class Task:
    """A training set, in order of rank. It holds no test label, so nothing can leak."""

    training: Observations
    inner_folds: int
    elementwise: bool  # whether each element has an offset, as total energies need
    intensive: bool  # whether the target is an average over atoms, and not a sum

    def __len__(self) -> int:
        return len(self.training)

    def take(self, chosen: Selection) -> Self:
        """The task on some of its labels."""
        return replace(self, training=self.training.take(chosen))

    def content(self) -> list[object]:
        """All that it holds, for a hash."""
        return [*self.training.arrays(), self.inner_folds, self.elementwise, self.intensive]


@dataclass(frozen=True)
class Shift:
    """The first baseline plus one `shift`, or plus `offsets` for each element.

    `projector` projects a formula onto the span of the training set's. A formula that it changes, as one with an unseen
    element, has no determined offset.
    """

    shift: float
    offsets: np.ndarray
    projector: np.ndarray

    def determines(self, counts: np.ndarray) -> np.ndarray:
        """Whether the training set fixes the offset of each formula, given as a row of element counts."""
        return np.abs(counts @ self.projector - counts).max(axis=1) < 1e-6

    def mean(self, observations: Observations) -> np.ndarray:
        """The prediction without a kernel, NaN where it is not determined."""
        sites = observations.sites
        counts = observations.observe(sites.counts * self.is_learned(sites)[:, None])
        shifted = sites.first_baseline + self.shift * sites.are_values + sites.counts @ self.offsets
        means = np.where(self.is_learned(sites), shifted, 0)
        return np.where(self.determines(counts), observations.observe(means), np.nan)

    def is_learned(self, sites: Sites) -> np.ndarray:
        """A mask of the sites whose value is learned. The others are taken as zero."""
        return np.ones(len(sites), bool)


def shift_terms(observations: Observations, elementwise: bool, per_atom: bool = False) -> np.ndarray:
    """The design matrix of a `Shift`: what each offset, or the one constant, adds to each observation."""
    if elementwise:
        return observations.counts
    sites = observations.sites
    return observations.observe(sites.sizes if per_atom else 1.0 * sites.are_values)[:, None].astype(float)


def fit_shift(training: Observations, elementwise: bool, per_atom: bool = False) -> Shift:
    """By least squares on Δ: an offset for each element, or else one constant, for each molecule or `per_atom`."""
    delta = training.values - training.first_baseline
    terms = shift_terms(training, elementwise, per_atom)
    if elementwise:
        pseudoinverse = np.linalg.pinv(terms, rcond=1e-10)
        return Shift(0.0, pseudoinverse @ delta, pseudoinverse @ terms)
    constant = terms[:, 0]
    shift = np.sum(constant * delta) / np.sum(constant**2) if constant.any() else 0.0
    elements = training.sites.counts.shape[1]
    if per_atom:
        return Shift(0.0, np.full(elements, shift), np.eye(elements))
    return Shift(float(shift), np.zeros(elements), np.eye(elements))


@dataclass(frozen=True)
class Prior(Shift, ABC):
    """A tuned model before it meets the labels: a mean, a covariance between sites, and the noise of a label.

    `noise` is the variance λ of the first noise class. Class c has `noise_ratios[c]` times as much.
    """

    noise: float
    noise_ratios: np.ndarray = field(default_factory=lambda: np.ones(1), kw_only=True)

    @abstractmethod
    def covariance(self, parts: np.ndarray, a: Sites, b: Sites) -> np.ndarray:
        """Of shape (n, m), from the kernel's `parts` between the sites, of shape (parts, n, m)."""

    @abstractmethod
    def variance(self, parts: np.ndarray, sites: Sites) -> np.ndarray:
        """The covariance of each site with itself, from `parts` of shape (parts, n)."""

    @property
    def shifts_per_atom(self) -> bool:
        """How `fit_shift` was asked for the mean."""
        return False

    def noise_of(self, observations: Observations) -> np.ndarray:
        """Each observation's noise variance. Every site of a sum adds its own."""
        return self.noise * self.noise_ratios[observations.noise_classes] * observations.squared_norms


class MatrixFree(ABC):
    """A prior whose covariance can multiply a vector far faster than it can be written out."""

    @abstractmethod
    def covariance_times(self, blocks: Blocks, a: Sites, b: Sites, vector: np.ndarray) -> np.ndarray:
        """Of shape (n,), for a vector over `b`."""


class Tuned(NamedTuple):
    """A prior, and what `fits.csv` says of how it was chosen."""

    prior: Prior
    sigma: float = np.nan
    inner_mae: float = np.nan
    on_bound: bool | None = None  # whether the search ended at a limit of its range
    weights: Sequence[float] = ()
