"""PCA across levels, with missing cells: how many components the levels need, and the values that they imply."""

from collections.abc import Iterator

import numpy as np

from deltaml.explore.vectors import some
from deltaml.storage.hdf import Record

_FOLDS = 10
_MOST_ROWS = 5000
_FLOOR = 1e-13  # the least variance of a component of standardised levels


class Components:
    """The principal components of standardised columns. Their covariance comes from expectation-maximisation."""

    def __init__(self, table: np.ndarray) -> None:
        table = table[np.isfinite(table).any(axis=1)]
        self.centre, spread = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        self.scale = np.where(spread > 0, spread, 1)
        self.variances, self.axes = np.ones(table.shape[1]), np.eye(table.shape[1])
        for _ in range(200):
            filled, doubt = self._expected(table, table.shape[1] - 1)
            self.centre = self.centre + self.scale * filled.mean(axis=0)
            values, axes = np.linalg.eigh(np.cov(filled.T, bias=True) + doubt / len(table))
            last, self.variances, self.axes = self.variances, values[::-1].clip(_FLOOR), axes[:, ::-1]
            if np.abs(np.log(self.variances / last)).max() < 0.005:
                break

    def fill(self, table: np.ndarray, count: int) -> np.ndarray:
        """The table with each NaN replaced by its mean given the row, under `count` components plus noise."""
        return self.centre + self.scale * self._expected(table, count)[0]

    def _expected(self, table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The standardised table, filled, and the summed covariance of what was filled in."""
        variances = self.variances.copy()
        variances[count:] = variances[count:].mean()
        precision = (self.axes / variances) @ self.axes.T
        filled, doubt = np.nan_to_num((table - self.centre) / self.scale), np.zeros_like(precision)
        for rows, columns in _gaps(np.isnan(table)):
            block = columns[:, :, None], columns[:, None, :]
            covariances = np.linalg.inv(precision[block])
            pulls = np.take_along_axis(filled[rows] @ precision, columns, axis=1)
            filled[rows[:, None], columns] = -np.einsum("nij,nj->ni", covariances, pulls)
            np.add.at(doubt, block, covariances)
        return filled, doubt


def complete(table: np.ndarray, seed: int) -> Record:
    """Hide each known cell once, a tenth at a time, and fill it from the rest. Every column needs three values.

    `errors`, of shape (components, rows, columns), is NaN for a cell that was not judged. `filled` is the whole table
    under the `best` number of components, and `unexplained` the share of the variance that each number leaves.
    """
    sample, rng = table[some(len(table), _MOST_ROWS)], np.random.default_rng(seed)
    sample = np.vstack([sample, *(table[np.isfinite(c)][:3] for c in table.T[np.isfinite(sample).sum(axis=0) < 3])])
    folds = np.full(sample.shape, -1)
    for column, known in enumerate(np.isfinite(sample).T):
        folds[known, column] = rng.permutation(known.sum()) % _FOLDS
    errors = np.full((table.shape[1], *sample.shape), np.nan, np.float32)
    for fold in np.unique(folds[folds >= 0]):
        shown = np.where(folds == fold, np.nan, sample)
        model, judged = Components(shown), (folds == fold) & np.isfinite(shown).any(axis=1, keepdims=True)
        for count in range(table.shape[1]):
            errors[count][judged] = (model.fill(shown, count) - sample)[judged]
    model = Components(sample)
    best = int(np.nansum(np.abs(errors), axis=(1, 2)).argmin())
    unexplained = np.cumsum(model.variances[::-1])[::-1] / model.variances.sum()
    return {"errors": errors, "best": best, "unexplained": unexplained, "filled": model.fill(table, best)}


def _gaps(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of rows with equally many gaps, and the columns of each one's."""
    sizes = missing.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for rows in np.array_split(alike, 1 + len(alike) // _MOST_ROWS):
            yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), size)
