"""The cells of predicted rows, and the summary that closes a command."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from deltaml.units import ENERGY

_FAILURES_SHOWN = 5


class Predicted(Protocol):
    """A molecule's prediction, or a sum's, in kcal/mol."""

    @property
    def status(self) -> str: ...
    @property
    def value(self) -> float: ...
    @property
    def deviation(self) -> float: ...
    @property
    def in_domain(self) -> bool: ...


class Cells(NamedTuple):
    """The columns that every predicting command writes, in the model's unit."""

    value: float
    lower: float
    upper: float
    in_domain: bool
    status: str


class Tally:
    """Running counts and errors, in constant memory. An interval reaches `quantile` deviations to each side."""

    def __init__(self, unit: str, quantile: float, confidence: float) -> None:
        self._unit = unit
        self._quantile = quantile
        self._confidence = confidence
        self._rows = self._predicted = self._outside = self._labelled = self._covered = 0
        self._model_errors = self._baseline_errors = self._shifted_errors = 0.0
        self._failures: list[str] = []
        self._force_components = 0
        self._force_errors = 0.0

    def cells(self, name: str, row: Predicted) -> Cells:
        """Count a row, and give its cells."""
        self._rows += 1
        if math.isnan(row.value):
            if len(self._failures) < _FAILURES_SHOWN:
                self._failures.append(f"  {name}: {row.status}")
            return Cells(np.nan, np.nan, np.nan, False, row.status)
        self._predicted += 1
        self._outside += not row.in_domain
        unit = ENERGY[self._unit]
        half_width = self._quantile * row.deviation
        lower = (row.value - half_width) / unit
        upper = (row.value + half_width) / unit
        return Cells(row.value / unit, lower, upper, row.in_domain, row.status)

    def compare(self, row: Predicted, label: float, baseline: float, shifted: float = np.nan) -> None:
        """Count a row's errors, if it has a label and a value."""
        error = abs(row.value - label)
        if math.isnan(error):
            return
        self._labelled += 1
        self._covered += error <= self._quantile * row.deviation
        self._model_errors += error
        self._baseline_errors += abs(baseline - label)
        self._shifted_errors += abs(shifted - label)

    def compare_forces(self, errors: np.ndarray) -> None:
        """Count the errors of a molecule's force components, if it has labels."""
        if np.isfinite(errors).all():
            self._force_components += errors.size
            self._force_errors += np.abs(errors).sum()

    def summary(self, noun: str) -> str:
        """The counts, the first failures and, where labels exist, the errors."""
        failed = self._rows - self._predicted
        lines = [f"{self._rows} {noun}: {self._predicted} predicted ({self._outside} outside the domain), {failed} not"]
        lines += self._failures
        if failed > len(self._failures):
            lines.append("  and more, under `status`")
        if self._labelled:
            lines.append(self._errors())
        if self._labelled and not math.isnan(self._quantile):
            lines.append(
                f"The {100 * self._confidence:g}% intervals cover {self._covered / self._labelled:.1%} of them"
            )
        if self._force_components:
            mae = self._force_errors / self._force_components / ENERGY[self._unit]
            lines.append(f"Force MAE on {self._force_components} components with labels: {mae:.4g} {self._unit}/Å")
        return "\n".join(lines)

    def _errors(self) -> str:
        to_mean = 1 / self._labelled / ENERGY[self._unit]
        line = f"MAE on {self._labelled} with labels: {self._model_errors * to_mean:.4g} {self._unit}"
        if not math.isnan(self._baseline_errors):
            line += f"; uncorrected baseline {self._baseline_errors * to_mean:.4g}"
            if not math.isnan(self._shifted_errors):
                line += f" ({self._shifted_errors * to_mean:.4g} once shifted)"
        return line


def errors_in_words(errors: dict, unit: str, noun: str = "molecules", per: str = "") -> str:
    """An `error_summary`, in a unit."""
    mae = errors["mae"] / ENERGY[unit]
    rmse = errors["rmse"] / ENERGY[unit]
    return f"MAE {mae:.4g}, RMSE {rmse:.4g} {unit}{per} on {errors['count']} {noun}"
