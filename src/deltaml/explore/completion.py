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
        self.centre = np.nanmean(table, axis=0)
        spread = np.nanstd(table, axis=0)
        self.scale = np.where(spread > 0, spread, 1)
        self.variances = np.ones(table.shape[1])
        self.axes = np.eye(table.shape[1])
        for _ in range(200):
            filled, gap_covariance = self._expected(table, table.shape[1] - 1)
            self.centre = self.centre + self.scale * filled.mean(axis=0)
            covariance = np.cov(filled.T, bias=True) + gap_covariance / len(table)
            eigenvalues, eigenvectors = np.linalg.eigh(covariance)
            previous = self.variances
            self.variances = eigenvalues[::-1].clip(_FLOOR)
            self.axes = eigenvectors[:, ::-1]
            if np.abs(np.log(self.variances / previous)).max() < 0.005:
                break

    def fill(self, table: np.ndarray, count: int) -> np.ndarray:
        """The table with each NaN replaced by its mean given the row, under `count` components plus noise."""
        filled, _ = self._expected(table, count)
        return self.centre + self.scale * filled

    def _expected(self, table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The standardised table, filled, and the summed covariance of what was filled in."""
        variances = self.variances.copy()
        variances[count:] = variances[count:].mean()
        precision = (self.axes / variances) @ self.axes.T
        filled = np.nan_to_num((table - self.centre) / self.scale)
        gap_covariance = np.zeros_like(precision)
        for rows, columns in _gaps(np.isnan(table)):
            # With precision P, the missing values m given the known k have covariance Pₘₘ⁻¹ and mean −Pₘₘ⁻¹ Pₘₖ xₖ.
            block = columns[:, :, None], columns[:, None, :]
            covariances = np.linalg.inv(precision[block])
            cross_terms = np.take_along_axis(filled[rows] @ precision, columns, axis=1)
            filled[rows[:, None], columns] = -np.einsum("nij,nj->ni", covariances, cross_terms)
            np.add.at(gap_covariance, block, covariances)
        return filled, gap_covariance


def complete(table: np.ndarray, seed: int) -> Record:
    """Hide each known cell once, a tenth at a time, and fill it from the rest. Every column needs three values.

    `errors`, of shape (components, rows, columns), is NaN for a cell that was not judged. `filled` is the whole table
    under the `best` number of components, and `unexplained` the share of the variance that each number leaves.
    """
    sample = _sample_rows(table)
    errors = _held_out_errors(sample, seed)
    model = Components(sample)
    best = int(np.nansum(np.abs(errors), axis=(1, 2)).argmin())
    unexplained = np.cumsum(model.variances[::-1])[::-1] / model.variances.sum()
    return {"errors": errors, "best": best, "unexplained": unexplained, "filled": model.fill(table, best)}


def _sample_rows(table: np.ndarray) -> np.ndarray:
    """A random choice of rows, and three more for each column in which it has fewer than three values."""
    sample = table[some(len(table), _MOST_ROWS)]
    scarce = np.isfinite(sample).sum(axis=0) < 3
    extra = [table[np.isfinite(column)][:3] for column in table.T[scarce]]
    return np.vstack([sample, *extra])


def _held_out_errors(table: np.ndarray, seed: int) -> np.ndarray:
    """The error in filling each known cell while it is hidden, for each number of components."""
    rng = np.random.default_rng(seed)
    folds = np.full(table.shape, -1)
    for column, known in enumerate(np.isfinite(table).T):
        folds[known, column] = rng.permutation(known.sum()) % _FOLDS
    errors = np.full((table.shape[1], *table.shape), np.nan, np.float32)
    for fold in np.unique(folds[folds >= 0]):
        hidden = folds == fold
        shown = np.where(hidden, np.nan, table)
        model = Components(shown)
        judged = hidden & np.isfinite(shown).any(axis=1, keepdims=True)
        for count in range(table.shape[1]):
            errors[count][judged] = (model.fill(shown, count) - table)[judged]
    return errors


def _gaps(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of rows with equally many gaps, and the columns of each one's."""
    sizes = missing.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for rows in np.array_split(alike, 1 + len(alike) // _MOST_ROWS):
            _, columns = np.nonzero(missing[rows])
            yield rows, columns.reshape(len(rows), size)
