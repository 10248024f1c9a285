"""One model learned from one training set: tuned, then solved in the way that its budget allows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from deltaml.fits import exact
from deltaml.fits.budget import Budget
from deltaml.fits.task import Prior, Task
from deltaml.kernels.blocks import Blocks
from deltaml.models import Model
from deltaml.storage import hdf
from deltaml.storage.cache import Cache, digest
from deltaml.storage.hdf import Record


class Learned(NamedTuple):
    """The `details` are the fit's columns of `fits.csv`. Only the exact solver leaves a Cholesky `factor`."""

    prior: Prior
    weights: np.ndarray
    details: dict[str, Any]
    factor: np.ndarray | None


@dataclass
class Learner:
    """One fit. The iterative solver's steps leave files in `scratch`, named after `key`, so jobs can share them."""

    model: Model
    blocks: Blocks
    task: Task
    budget: Budget
    scratch: Cache
    key: str

    def learned(self) -> Learned:
        """Tune on the first molecules of the task, and solve for all."""
        if self.budget.inducing:
            from deltaml.fits import iterative

            prior, sketch, pieces = self.prepare(range(len(self.budget.pieces(len(self.task.labels)))))
            prior, weights = iterative.solve(prior, self.task, sketch, pieces)
            details, factor = sketch["details"], None
        else:
            prior, details = self._tuned()
            prior, weights, factor = exact.solve(prior, self.blocks, self.task)
        solver = "iterative" if self.budget.inducing else "exact"
        details = details | {"lambda": prior.noise, "solver": solver, "tuned_on": self.budget.tuned}
        return Learned(prior, weights, details, factor)

    def prepare(self, indices: Iterable[int]) -> tuple[Prior, Record, list[Record]]:
        """For the iterative solver: the tuned prior, the Nyström sketch, and these pieces of what it leaves."""
        from deltaml.fits.iterative import correlations, sketch_of

        def sketched() -> Record:
            prior, details = self._tuned()
            return vars(prior) | sketch_of(prior, self.blocks, rows, self.budget.inducing) | {"details": details}

        rows, kind = self.task.train, self.model.stage("fits").Prior
        sketch, tiles, pieces = self._mapped(self.key, sketched), self.budget.pieces(len(rows.places)), []
        prior = kind(**{field.name: sketch[field.name] for field in fields(kind)})
        for index in indices:
            key = f"{self.key}-{digest(sketch['deviations'], index)}"  # another machine's sketch has other last digits
            pieces.append(self._mapped(key, partial(correlations, prior, self.blocks, rows, sketch, tiles[index])))
            hdf.release(pieces[-1])
        return prior, sketch, pieces

    def _tuned(self) -> tuple[Prior, dict[str, Any]]:
        return self.model.stage("fits").tune(self.blocks, self.task, self.budget.tuned)

    def _mapped(self, key: str, build: Callable[[], Record]) -> Record:
        while (record := self.scratch.load(self.scratch.path("kernels", key))) is None:
            self.scratch.get("kernels", key, build)
        return record


def learn(model: Model, blocks: Blocks, task: Task, budget: Budget, scratch: Path) -> Learned:
    """A whole fit, which leaves nothing in the folder `scratch`."""
    learner = Learner(model, blocks, task, budget, Cache(scratch), uuid4().hex)
    try:
        return learner.learned()
    finally:
        if budget.inducing:
            learner.scratch.discard("kernels", learner.key)
