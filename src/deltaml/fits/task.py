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


def shifted(train: Rows, labels: np.ndarray, test: Rows, elementwise: bool) -> np.ndarray:
    """The test molecules' baseline plus the training set's shift, or its least-squares offset for each element.

    A molecule whose offset the training formulas do not determine, as with an unseen element, gets NaN.
    """
    if not elementwise:
        return test.start + np.mean(labels - train.start)
    inverse = np.linalg.pinv(train.counts, rcond=1e-10)
    determined = np.abs(test.counts @ (inverse @ train.counts) - test.counts).max(axis=1) < 1e-6
    return np.where(determined, test.start + test.counts @ (inverse @ (labels - train.start)), np.nan)
