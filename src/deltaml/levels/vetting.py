"""Supplied values of a level, judged against what the training set says they should be for their structures."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltaml.levels.additivity import Additivity
from deltaml.levels.kinds import ENERGIES, Kind
from deltaml.molecules.internals import Internals
from deltaml.molecules.molecule import Molecule
from deltaml.units import ENERGY

# In standard deviations of the estimate, whose errors have long tails.
_FAR = 6.0
_FAR_IF_EXPLAINED = 4.0  # for a value that another unit or sign would explain
_NEAR = 2.0
_SHARED = 1.5  # what a batch of sound values may be off by, beyond the errors that its molecules share

_DECISIVE = 8.0  # the log-likelihood ratio at which a batch is taken to have another unit or sign
_STRAIN = 1.5  # kcal/mol an atom, by which a structure that is no minimum may lie above the estimate
_COLD_STRAIN = 0.5  # the same for a whole batch, unless its structures vibrate. A force field's minima have this much
_MOST_INSPECTED = 20  # structures of a batch


class Verdict(NamedTuple):
    """Why each of the `rows` cannot be used, and why the `batch` as a whole cannot. Empty text is no objection."""

    rows: list[str]
    batch: str

    @property
    def objections(self) -> list[str]:
        """Why each row cannot be used, by itself or as one of the batch."""
        return [row or (self.batch and f"is among values that {self.batch}") for row in self.rows]


class Vetter:
    """The judge of a level whose `values` for the training `molecules` are of this `kind`, in kcal/mol."""

    def __init__(self, molecules: Sequence[Molecule], values: np.ndarray, kind: Kind) -> None:
        self._kind = kind
        self._molecules, self._values = molecules, values

    def judge(self, molecules: Sequence[Molecule], values: np.ndarray, read: np.ndarray, unit: str) -> Verdict:
        """Judge the `values` that the numbers `read` in `unit` have become. NaN draws no objection."""
        rows = [""] * len(values)
        for index in np.flatnonzero(read == 0).tolist():
            if not self._may_be_zero(molecules[index]):
                rows[index] = "is exactly zero, as a failed job leaves it"
        judged = [index for index in np.flatnonzero(np.isfinite(values)).tolist() if not rows[index]]
        if not judged:
            return Verdict(rows, "")
        misreadings = _misreadings(values[judged], read[judged], unit)
        verdict = self._compared([molecules[index] for index in judged], values[judged], misreadings)
        for index, objection in zip(judged, verdict.rows, strict=True):
            rows[index] = objection
        return Verdict(rows, verdict.batch)

    @cached_property
    def _additivity(self) -> Additivity:
        return Additivity(self._molecules, self._values, self._kind)

    def _may_be_zero(self, molecule: Molecule) -> bool:
        """An element's energy is zero on some scales. Other values may be where training had a zero."""
        if self._kind in ENERGIES:
            return len(set(molecule.numbers.tolist())) == 1
        return bool((self._values == 0).any())

    def _compared(
        self, molecules: Sequence[Molecule], values: np.ndarray, misreadings: Mapping[str, np.ndarray]
    ) -> Verdict:
        estimate = self._additivity.estimate(molecules)
        deviations = np.sqrt(estimate.covariance.diagonal())
        judged = np.flatnonzero(np.isfinite(estimate.mean) & (deviations > 0))
        rows = [""] * len(values)
        if not len(judged):
            return Verdict(rows, "")
        expected, deviations = estimate.mean[judged], deviations[judged]
        errors = values[judged] - expected
        sizes = np.array([len(molecules[index].numbers) for index in judged.tolist()])

        def scores_without(strain_per_atom: float) -> np.ndarray:
            strain = errors.clip(0, strain_per_atom * sizes) if self._kind in ENERGIES else 0.0
            return (errors - strain) / deviations

        scores = errors / deviations
        unexcused = scores_without(_STRAIN)
        other_scores = {name: (other[judged] - expected) / deviations for name, other in misreadings.items()}

        leeway = np.sqrt(1 + estimate.surprise[judged] / deviations**2)
        for place in np.flatnonzero(np.abs(scores) > _FAR_IF_EXPLAINED * leeway).tolist():
            fitting = [name for name, other in other_scores.items() if abs(other[place]) < _NEAR]
            if fitting or abs(unexcused[place]) > _FAR * leeway[place]:
                cause = f"it may be {fitting[0]}" if len(fitting) == 1 else "it may be of another level or a failed job"
                rows[judged[place]] = f"is {_distance(errors[place], deviations[place])} for this structure: {cause}"

        correlations = estimate.covariance[np.ix_(judged, judged)] / np.outer(deviations, deviations)
        independent = 1 / correlations.mean()  # how many molecules' worth of evidence the batch holds
        if misreading := _likeliest(scores, other_scores, independent):
            return Verdict(rows, f"look as if they were {misreading}")
        allowed = _SHARED + _FAR / np.sqrt(independent)
        offset = len(judged) > 2 and abs(np.median(scores_without(_COLD_STRAIN))) > allowed
        if offset and (abs(np.median(unexcused)) > allowed or not _are_hot(molecules)):
            distance = _distance(np.median(errors), np.median(deviations))
            return Verdict(rows, f"are typically {distance} for these structures, as another level's would be")
        return Verdict(rows, "")


def _are_hot(molecules: Sequence[Molecule]) -> bool:
    """Whether many of the structures look like frames of a trajectory."""
    inspected = molecules[:: 1 + len(molecules) // _MOST_INSPECTED]
    return 4 * sum(Internals(molecule).vibrates for molecule in inspected) >= len(inspected)


def _misreadings(values: np.ndarray, read: np.ndarray, unit: str) -> dict[str, np.ndarray]:
    """What the values would be, had they been written in another unit or with the other sign."""
    zero = values - read * ENERGY[unit]  # what the change of kind added
    others = {f"in {other}": zero + read * factor for other, factor in ENERGY.items() if other != unit}
    return others | {"of the opposite sign": zero - read * ENERGY[unit]}


def _likeliest(scores: np.ndarray, other_scores: Mapping[str, np.ndarray], independent: float) -> str:
    """The misreading that fits the batch well, and decisively better than its values as they are; or nothing."""

    def log_likelihood(some: np.ndarray) -> float:
        return -2.5 * independent * float(np.log1p(some**2 / 4).mean())  # Student's t with four degrees of freedom

    fitting = {name: log_likelihood(other) for name, other in other_scores.items() if np.median(np.abs(other)) < _NEAR}
    best = max(fitting, key=fitting.__getitem__, default="")
    return best if best and fitting[best] > log_likelihood(scores) + _DECISIVE else ""


def _distance(error: float, deviation: float) -> str:
    side = "above" if error > 0 else "below"
    return f"{abs(error):,.1f} kcal/mol {side} what the training set suggests (±{deviation:.1f})"
