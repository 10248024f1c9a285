"""The one way to fit: tune a model's prior and vet the labels, then solve in the way that the memory allows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from deltaml.fits.budget import Budget, budget
from deltaml.fits.model import Model
from deltaml.fits.outliers import Outliers, Vetted, discounted, vet
from deltaml.fits.posterior import Posterior
from deltaml.fits.task import Task, Tuned
from deltaml.kernels.blocks import Blocks
from deltaml.storage import hdf
from deltaml.storage.cache import Cache, digest
from deltaml.storage.hdf import Record

_SCRATCH_STAGE = "solves"


class Fit(NamedTuple):
    """The `posterior`, the labels that the others contradict, and the `details`: the columns of `fits.csv`."""

    posterior: Posterior
    outliers: Outliers
    details: dict[str, Any]


class _Prepared(NamedTuple):
    """What the iterative solver keeps on disk."""

    vetted: Vetted
    sketch: Record
    pieces: list[Record]


@dataclass(frozen=True)
class Fitter:
    """Fits of one model on one set's `blocks`, within `memory` bytes. Large fits keep files under `scratch`."""

    model: Model
    blocks: Blocks
    memory: float
    scratch: Path

    def budget(self, task: Task) -> Budget:
        return budget(self.model, len(task), self.memory)

    def fit(self, task: Task, *, key: str | None = None) -> Fit:
        """Tune on the task's first labels, and solve for all.

        With a `key`, a large fit takes up what `prepare` left under it, and the caller removes those files.
        """
        plan = self.budget(task)
        if plan.iterative and self.model.differentiable:
            vetted, posterior = self._solve_matrix_free(task, plan)
        elif not plan.iterative:
            vetted = vet(self.model, self.blocks, task, plan.tuned)
            posterior = vetted.posterior or Posterior.exact(
                vetted.tuned.prior, self.blocks, self._as_fitted(task, vetted)
            )
        elif key:
            vetted, posterior = self._iterate(task, plan, key)
        else:
            key = uuid4().hex
            try:
                vetted, posterior = self._iterate(task, plan, key)
            finally:
                Cache(self.scratch).discard(_SCRATCH_STAGE, key)
        solver = "iterative" if plan.iterative else "exact"
        solving = {"lambda": posterior.prior.noise, "solver": solver, "tuned_on": plan.tuned}
        return Fit(posterior, vetted.outliers, _tuning_details(vetted.tuned) | solving)

    def prepare(self, task: Task, key: str, pieces: Iterable[int]) -> None:
        """For a large fit that several jobs share: tune, sketch, and compute these pieces of the kernel."""
        self._prepared(task, self.budget(task), key, pieces)

    def _solve_matrix_free(self, task: Task, plan: Budget) -> tuple[Vetted, Posterior]:
        from deltaml.fits import matrix_free

        vetted = vet(self.model, self.blocks, task, plan.tuned)
        task = self._as_fitted(task, vetted)
        prior, weights = matrix_free.solve(vetted.tuned.prior, self.blocks, task.training, plan.inducing)
        return vetted, Posterior(prior, self.blocks, task, weights)

    def _iterate(self, task: Task, plan: Budget, key: str) -> tuple[Vetted, Posterior]:
        from deltaml.fits import iterative

        prepared = self._prepared(task, plan, key, range(len(plan.pieces())))
        vetted = prepared.vetted
        task = self._as_fitted(task, vetted)
        prior, weights = iterative.solve(vetted.tuned.prior, task.training, prepared.sketch, prepared.pieces)
        return vetted, Posterior(prior, self.blocks, task, weights)

    def _as_fitted(self, task: Task, vetted: Vetted) -> Task:
        return discounted(task, vetted.outliers) if self.model.robust else task

    def _prepared(self, task: Task, plan: Budget, key: str, indices: Iterable[int]) -> _Prepared:
        from deltaml.fits import iterative

        def tune_and_sketch() -> Record:
            vetted = vet(self.model, self.blocks, task, plan.tuned)
            tuned = vetted.tuned
            labels = self._as_fitted(task, vetted).training
            sketch = iterative.sketch_of(tuned.prior, self.blocks, labels, plan.inducing)
            return (
                sketch | vars(tuned.prior) | {"tuning": _tuning_details(tuned), "outliers": vetted.outliers.as_lists()}
            )

        sketch = self._mapped(key, tune_and_sketch)
        prior_type = self.model.prior_type()
        prior = prior_type(**{field.name: sketch[field.name] for field in fields(prior_type)})
        tiles = plan.pieces()
        pieces = []
        for index in (index for index in indices if index < len(tiles)):  # contrasts are fewer than their labels
            piece_key = f"{key}-{digest(sketch['deviations'], index)}"  # another machine's sketch has other last digits
            build = partial(iterative.correlations, prior, self.blocks, task.training, sketch, tiles[index])
            pieces.append(self._mapped(piece_key, build))
            hdf.release(pieces[-1])
        vetted = Vetted(Tuned(prior, **sketch["tuning"]), Outliers.from_lists(sketch["outliers"]))
        return _Prepared(vetted, sketch, pieces)

    def _mapped(self, key: str, build: Callable[[], Record]) -> Record:
        """The record as a mapped file, never as the arrays that `build` holds in memory."""
        cache = Cache(self.scratch)
        while (record := cache.load(cache.path(_SCRATCH_STAGE, key))) is None:
            cache.get(_SCRATCH_STAGE, key, build)
        return record


def _tuning_details(tuned: Tuned) -> dict[str, Any]:
    details = tuned._asdict()
    del details["prior"]
    return details
