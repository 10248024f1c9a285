"""Broyden's second method for the fixed point of the self-consistent loop, in its multi-secant form."""

import numpy as np

_HISTORY = 8
_STEP = 0.7


class Broyden:
    """The inverse Jacobian is the one nearest to −0.7 I that meets the last secants, in the norm with these weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self.roots = np.sqrt(weights)
        self.damped, self.residuals = np.zeros((2, _HISTORY, weights.size))
        self.count = 0

    def next(self, given: np.ndarray, produced: np.ndarray) -> np.ndarray:
        """What to try after `given` led to `produced`."""
        last, self.count = self.count % _HISTORY, self.count + 1
        self.damped[last] = (given + _STEP * (produced - given)).ravel()
        self.residuals[last] = (self.roots * (produced - given)).ravel()
        residuals = self.residuals[: self.count]
        products = residuals @ residuals.T
        shares = np.linalg.solve(products + 1e-4 * np.diag(products.diagonal()), np.ones(len(products)))
        return (shares / shares.sum() @ self.damped[: self.count]).reshape(given.shape)
