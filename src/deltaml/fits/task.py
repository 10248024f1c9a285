"""What a model is given to fit, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np


class Rows(NamedTuple):
    """All that a model may know about n molecules without their labels."""

    places: np.ndarray  # (n,) places in the kernel
    baselines: np.ndarray  # (n, baselines), brought to the target's kind
    counts: np.ndarray  # (n, elements) atoms of each element
    states: np.ndarray  # (n, 2) charge and multiplicity

    def take(self, chosen: np.ndarray | slice) -> "Rows":
        """Some of the molecules."""
        return Rows(*(array[chosen] for array in self))

    @property
    def start(self) -> np.ndarray:
        """The first baseline, or zero for direct learning."""
        return self.baselines[:, 0] if self.baselines.shape[1] else np.zeros(len(self.places))


@dataclass(frozen=True)
class Task:
    """A training set, in order of rank. It holds no test molecule, so nothing can leak."""

    train: Rows
    labels: np.ndarray
    groups: np.ndarray
    inner: int
    elementwise: bool
    intensive: bool

    def take(self, chosen: np.ndarray | slice) -> Self:
        """The task on some of its molecules."""
        return replace(self, train=self.train.take(chosen), labels=self.labels[chosen], groups=self.groups[chosen])


class Fit(NamedTuple):
    """Predictions for the test molecules, and the fit's columns of `fits.csv`."""

    predicted: np.ndarray
    details: dict[str, Any]


@dataclass(frozen=True)
class Shift:
    """The first baseline plus one `shift`, or plus `offsets` for each element.

    `known` projects a formula onto those of the training set. One that it changes, as with an unseen element, has no
    determined offset.
    """

    shift: float
    offsets: np.ndarray
    known: np.ndarray

    def mean(self, rows: Rows) -> np.ndarray:
        """The prediction without a kernel, NaN where it is not determined."""
        determined = np.abs(rows.counts @ self.known - rows.counts).max(axis=1) < 1e-6
        return np.where(determined, rows.start + self.shift + rows.counts @ self.offsets, np.nan)


def fit_shift(train: Rows, labels: np.ndarray, elementwise: bool) -> Shift:
    """The mean of Δ, or its least-squares offset for each element."""
    delta, elements = labels - train.start, train.counts.shape[1]
    if not elementwise:
        return Shift(float(delta.mean()), np.zeros(elements), np.eye(elements))
    inverse = np.linalg.pinv(train.counts, rcond=1e-10)
    return Shift(0.0, inverse @ delta, inverse @ train.counts)


@dataclass(frozen=True)
class Prior(Shift, ABC):
    """A tuned model before it meets the labels: a mean, a covariance, and the `noise` λ on a label."""

    noise: float

    @abstractmethod
    def covariance(self, parts: np.ndarray, a: Rows, b: Rows) -> np.ndarray:
        """Of shape (n, m), from the label-free `parts` between the molecules."""

    @abstractmethod
    def variance(self, parts: np.ndarray, rows: Rows) -> np.ndarray:
        """The covariance of each molecule with itself, from `parts` of shape (parts, n)."""
