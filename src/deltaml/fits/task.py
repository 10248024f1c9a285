"""What a model is given to fit, and what it gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """All that a model may know about n molecules without their labels."""

    places: np.ndarray  # (n,) places in the kernel
    baselines: np.ndarray  # (n, baselines), brought to the target's kind
    counts: np.ndarray  # (n, elements) atoms of each element
    states: np.ndarray  # (n, 2) charge and multiplicity

    def take(self, chosen: np.ndarray) -> "Rows":
        """Some of the molecules."""
        return Rows(*(array[chosen] for array in self))

    @property
    def start(self) -> np.ndarray:
        """The first baseline, or zero for direct learning."""
        return self.baselines[:, 0] if self.baselines.shape[1] else np.zeros(len(self.places))


@dataclass(frozen=True)
class Task:
    """One fit. It holds no test label, so none can leak."""

    train: Rows
    labels: np.ndarray
    groups: np.ndarray
    test: Rows
    inner: int
    elementwise: bool
    intensive: bool


class Fit(NamedTuple):
    """Predictions for the test molecules, and the fit's columns of `fits.csv`."""

    predicted: np.ndarray
    details: dict[str, Any]


def shift_terms(rows: Rows, elementwise: bool) -> np.ndarray:
    """The columns that a shift is fitted on: a constant, or for total energies the element counts."""
    return rows.counts if elementwise else np.ones((len(rows.places), 1))


def least_squares(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The smallest coefficients that fit best."""
    return np.linalg.lstsq(terms, values, rcond=1e-10)[0]


def shifted(train: Rows, labels: np.ndarray, test: Rows, elementwise: bool) -> np.ndarray:
    """The test molecules' baseline plus the shift of the training set."""
    offsets = least_squares(shift_terms(train, elementwise), labels - train.start)
    return test.start + shift_terms(test, elementwise) @ offsets
