"""A set of molecules to label, to which molecules can be added and from which they can be dropped."""

import numpy as np
from scipy.linalg import blas

_SHORTLIST = 256  # molecules that compete between two updates of the whole covariance
_STEPS = 24  # at most, between two such updates
_ROWS = 16  # whose worth is computed at a time
_ADD = 1
_DROP = -1


class Design:
    """Picks that can be added and dropped, by the sweep operator on the covariance of the labels.

    For a free molecule c, `matrix[c, j]` is its covariance with a free j, given the picks. For a pick, it is its weight
    in the prediction of j, and the diagonal is −1 over its leave-one-out variance. Either way, moving c in or out
    changes the variance of j by matrix[c, j]² / |matrix[c, c]|.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal().copy()
        self.free = np.ones(len(matrix), bool)

    def add(self, count: int) -> list[int]:
        """Pick, one by one, the free molecules of most worth."""
        return self._move(np.flatnonzero(self.free), count, _ADD)

    def drop(self, picks: list[int], count: int) -> list[int]:
        """Free, one by one, those of `picks` of least worth."""
        return self._move(np.array(picks), count, _DROP)

    def restore(self, picks: list[int]) -> None:
        """Pick again all of `picks`, which were dropped."""
        self._move(np.array(picks), len(picks), _ADD)

    def _worth(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The change in the other free molecules' summed s^1.5, to first order. s is the predictive deviation."""
        pivots = np.abs(self.diagonal)
        weights = self.free * pivots**-0.25
        change_in_all = np.einsum("ij,ij,j->i", rows, rows, weights) / pivots[places]
        change_in_itself = (weights * pivots)[places]
        return change_in_all - change_in_itself

    def _move(self, among: np.ndarray, count: int, direction: int) -> list[int]:
        moved: list[int] = []
        while len(moved) < count:
            runs = np.split(among, range(_ROWS, len(among), _ROWS))
            worth = np.concatenate([self._worth(self.matrix[run], run) for run in runs])
            shortlist = among[np.argsort(-direction * worth, kind="stable")[:_SHORTLIST]]
            picked = int(np.sum(~self.free))
            steps = min(count - len(moved), _STEPS, 1 + picked // 2)
            moved += self._sweep(shortlist, steps, direction)
            among = np.setdiff1d(among, moved)
        return moved

    def _sweep(self, shortlist: np.ndarray, steps: int, direction: int) -> list[int]:
        """Only the shortlist's rows follow each step. The whole matrix catches up in one product, less leftᵀ right."""
        rows = self.matrix[shortlist]
        left, right = np.empty((2, steps, len(self.matrix)))
        moved = []
        for step in range(steps):
            movable = self.free[shortlist] == (direction == _ADD)
            best = np.where(movable, direction * self._worth(rows, shortlist), -np.inf).argmax()
            place = shortlist[best]
            pivot = rows[best, place]
            left[step] = rows[best]
            left[step, place] -= direction
            right[step] = left[step] / pivot
            blas.dger(-1.0, left[step], right[step, shortlist], a=rows.T, overwrite_a=True)
            self.diagonal -= left[step] * right[step]
            self.diagonal[place] = -1 / pivot
            self.free[place] = direction == _DROP
            moved.append(int(place))
        blas.dgemm(-1.0, left.T, right.T, 1.0, self.matrix.T, trans_b=True, overwrite_c=True)
        np.fill_diagonal(self.matrix, self.diagonal)
        return moved
