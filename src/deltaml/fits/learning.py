"""One model learned from one training set: tuned, then solved in the way that its budget allows."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deltaml.fits import exact
from deltaml.fits.budget import Budget
from deltaml.fits.task import Prior, Task
from deltaml.kernels.blocks import Blocks
from deltaml.models import Model


class Learned(NamedTuple):
    """The `details` are the fit's columns of `fits.csv`. Only the exact solver leaves a Cholesky `factor`."""

    prior: Prior
    weights: np.ndarray
    details: dict[str, Any]
    factor: np.ndarray | None


def learn(model: Model, blocks: Blocks, task: Task, budget: Budget, scratch: Path) -> Learned:
    """Tune on the first molecules of the task, and solve for all."""
    prior, details = model.stage("fits").tune(blocks, task, budget.tuned)
    factor = None
    if budget.inducing:
        from deltaml.fits import iterative

        prior, weights = iterative.solve(prior, blocks, task, budget.inducing, scratch)
    else:
        prior, weights, factor = exact.solve(prior, blocks, task)
    details |= {"lambda": prior.noise, "solver": "iterative" if budget.inducing else "exact", "tuned_on": budget.tuned}
    return Learned(prior, weights, details, factor)
