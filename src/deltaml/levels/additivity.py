"""What a level should be for a structure, by group additivity fitted to the training set.

This is Bayesian linear regression on counts of elements, atom types, bonds, groups and small rings. It sees the bond
graph alone, so the way in which a structure was optimised changes nothing. A part that no training molecule has widens
the estimate. It is too rough to predict with, and sharp enough to tell a value of another unit, sign or level.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.sparse import csr_array, hstack

from deltaml.levels.kinds import ENERGIES, Kind
from deltaml.molecules.graphs import Fragments, fragments, graph_labels
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten

# Prior standard deviations of one part's contribution. For energies they are in kcal/mol, and the fit may only raise
# them; other values set their common scale freely.
_PART_SIZES = {
    "atoms": 12.0,
    "bonds": 4.0,
    "groups": 2.5,
    "small rings": 5.0,
    "whole": 5.0,
    "elements": 200.0,
    "states": 500.0,
}
_SURPRISING = 2  # so many of these, from the first, may be `_SURPRISE` times their size if training lacks them
_SURPRISE = 2.5
_TINY = 50.0  # over the number of atoms: a tiny molecule's graph hides much, as of NH or CH2
_ATOM_NOISE = 1.0
_ION_NOISE = 20.0

_COLUMNS = 2**16  # into which the labels of each family of parts are hashed
_MOST_MOLECULES = 400
_OUTLYING = 8  # a training value is left out beyond this many typical leave-one-out residuals


class Estimate(NamedTuple):
    """The expected values of n molecules, NaN where the training formulas leave them open, and their covariance.

    `surprise` is a further variance that a single molecule may have: a part that the training set hardly holds can be
    far from typical, as an O-F bond is.
    """

    mean: np.ndarray
    covariance: np.ndarray
    surprise: np.ndarray


class _Design(NamedTuple):
    """For n molecules: the `composition` of shape (n, elements), the scaled counts of all `parts`, and the `noise`."""

    composition: np.ndarray
    parts: csr_array
    noise: np.ndarray

    def take(self, chosen: np.ndarray) -> _Design:
        return _Design(self.composition[chosen], self.parts[chosen], self.noise[chosen])

    def covariance(self) -> np.ndarray:
        return (self.parts @ self.parts.T).toarray() + np.diag(self.noise)


class Additivity:
    """A fit to the `values` of training `molecules`, which are of this `kind`."""

    def __init__(self, molecules: Sequence[Molecule], values: np.ndarray, kind: Kind) -> None:
        self._kind = kind
        chosen = _representatives(molecules)
        sample = [molecules[index] for index in chosen]
        self._elements = np.unique(flatten(sample).numbers)
        design, values = self._design(sample), values[chosen]
        for _ in range(5):
            residuals = self._fit(design, values)
            worst = residuals.max()
            if worst <= _OUTLYING * max(np.median(residuals), 1e-9):
                break
            kept = np.flatnonzero(residuals < worst / 2)
            design, values = design.take(kept), values[kept]

    def estimate(self, molecules: Sequence[Molecule]) -> Estimate:
        """The values to expect of molecules whose elements the training set has."""
        design = self._design(molecules)
        across = (design.parts @ self._training.parts.T).toarray()
        mean = design.composition @ self._offsets + across @ self._weights
        undetermined = np.abs(design.composition @ self._projector - design.composition).max(axis=1) > 1e-6
        whitened = solve_triangular(self._cholesky, across.T, lower=True, check_finite=False)
        covariance = design.covariance() - whitened.T @ whitened
        squares = design.parts.power(2).tocoo()
        rarity = (squares.col < _SURPRISING * _COLUMNS) / (1 + self._holders[squares.col]) ** 2
        surprise = _SURPRISE**2 * np.bincount(squares.row, squares.data * rarity, len(molecules))
        surprise += (_TINY / np.array([len(molecule.numbers) for molecule in molecules])) ** 2
        return Estimate(np.where(undetermined, np.nan, mean), self._variance * covariance, self._variance * surprise)

    def _fit(self, design: _Design, values: np.ndarray) -> np.ndarray:
        """Fit, and give the size of each value's standardised leave-one-out residual."""
        inverse = np.linalg.pinv(design.composition, rcond=1e-10)
        self._training = design
        self._holders = np.bincount(design.parts.indices, minlength=design.parts.shape[1])
        self._offsets = inverse @ values  # total energies are too large for any prior
        self._projector = inverse @ design.composition
        residuals = values - design.composition @ self._offsets
        self._cholesky = cho_factor(design.covariance(), lower=True)[0]
        precision = cho_solve((self._cholesky, True), np.eye(len(values)))
        self._weights = precision @ residuals

        freedom = len(values) - round(self._projector.trace())
        if freedom > 2:
            self._variance = float(residuals @ self._weights) / (freedom - 2)  # that of Student's t
        else:
            self._variance = 9.0 if self._kind in ENERGIES else np.nan
        if self._kind in ENERGIES:
            self._variance = max(self._variance, 1.0)
        return np.abs(self._weights) / np.sqrt(precision.diagonal())

    def _design(self, molecules: Sequence[Molecule]) -> _Design:
        flat = flatten(molecules)
        everyone = np.arange(len(molecules))
        sizes = np.diff(flat.offsets)
        charges = np.array([molecule.charge for molecule in molecules])
        unpaired = np.array([molecule.multiplicity - 1 for molecule in molecules])

        found = fragments(flat)
        found["elements"] = Fragments(flat.owners, flat.numbers)
        found["states"] = Fragments(everyone, 1000 * unpaired + charges)
        blocks = []
        for name, size in _PART_SIZES.items():
            owners, labels = found[name]
            entries = np.full(len(owners), size), (owners, (labels % _COLUMNS).astype(int))
            blocks.append(csr_array(entries, (len(molecules), _COLUMNS)))
        parts = hstack(blocks, format="csr")
        noise = _ATOM_NOISE**2 * sizes + (_ION_NOISE * charges) ** 2
        composition = flat.counts(self._elements)
        if self._kind == "intensive":
            return _Design(composition / sizes[:, None], parts, noise + 100.0)
        return _Design(composition, parts, noise)


def _representatives(molecules: Sequence[Molecule]) -> list[int]:
    """The first molecules and a few with each element, one conformer of each: more would understate the error."""
    flat = flatten(molecules)
    owners = flat.owners
    holders = [np.unique(owners[flat.numbers == number])[:10] for number in np.unique(flat.numbers)]
    first = np.arange(min(len(molecules), 10 * _MOST_MOLECULES))
    candidates = np.concatenate([*holders, first]).tolist()
    graphs = graph_labels(flatten([molecules[index] for index in candidates])).tolist()
    distinct: dict[tuple[int, int, int], int] = {}
    for index, graph in zip(candidates, graphs, strict=True):
        distinct.setdefault((graph, molecules[index].charge, molecules[index].multiplicity), index)
    return list(distinct.values())[:_MOST_MOLECULES]
