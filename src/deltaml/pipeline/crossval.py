"""A study's nested cross-validation: every recipe and size, in each outer fold."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.budget import budget
from deltaml.fits.contrasts import centred
from deltaml.fits.observations import Observations
from deltaml.fits.outliers import Outliers
from deltaml.fits.splits import Members, Splits
from deltaml.fits.task import Task, fit_shift
from deltaml.pipeline.labels import with_forces
from deltaml.pipeline.pipeline import Pipeline
from deltaml.pipeline.selecting import selected
from deltaml.storage.cache import digest
from deltaml.storage.hdf import Record
from deltaml.study.recipe import Recipe
from deltaml.study.schema import Study


class Result(NamedTuple):
    """One fit's predictions of its `test` labels. Size 0 is the baseline plus its shift, and has no `details`."""

    recipe: Recipe
    size: int
    fold: int
    test: Observations
    predicted: np.ndarray
    shifted: np.ndarray  # the baseline plus the shift of the same labels
    details: dict[str, Any]  # the fit's columns of `fits.csv`
    outliers: Outliers  # by their rows
    force_errors: np.ndarray  # of every tested component, if the model gives forces

    @classmethod
    def of(cls, recipe: Recipe, size: int, fold: int, split: _Split, record: Record) -> Result:
        """From the `record` of a fit that predicted all of the split's test labels."""
        test = split.test
        energies = test.are_values
        outliers = Outliers.from_lists(record["outliers"])
        return cls(
            recipe,
            size,
            fold,
            test if energies.all() else test.take(energies),
            record["predicted"][energies],
            split.shifted()[energies],
            record["details"],
            outliers._replace(indices=split.task.training.rows[outliers.indices]),
            (record["predicted"] - test.values)[~energies],
        )


class _Split(NamedTuple):
    """A training set, and the labels that test it."""

    task: Task
    test: Observations

    def shifted(self) -> np.ndarray:
        return fit_shift(self.task.training, self.task.elementwise).mean(self.test)


class CrossValidation:
    """The `study`'s fits, on the `pipeline` of its requirements."""

    def __init__(self, study: Study, pipeline: Pipeline | None = None) -> None:
        self.study = study
        self.pipeline = pipeline or Pipeline.of(study)

    @cached_property
    def splits(self) -> Splits:
        """The folds, which supply every size."""
        self.pipeline.splits.check_sizes(self.study.sizes)
        return self.pipeline.splits

    def members(self, fold: int) -> Members:
        """Among the used rows: a fold's training pool in order of rank, and its test set.

        Only as many are selected as the largest size takes. The others follow in random order.
        """
        members = self.splits.members(fold)
        if self.study.validation.order != "selected" or not self.study.sizes:
            return members
        used = self.pipeline.dataset.used
        picks = selected(self.pipeline, self.study.selecting, used[members.training], used[:0], max(self.study.sizes))
        first = np.searchsorted(used, picks)
        others = members.training[~np.isin(members.training, first)]
        return members._replace(training=np.concatenate([first, others]))

    def results(self, fold: int) -> Iterator[Result]:
        """One outer fold's fits."""
        members = self.members(fold)
        for recipe in self.study.recipes:
            whole = self._split(recipe, members)
            unlearned = {"predicted": whole.shifted(), "details": {}, "outliers": [[], [], []]}
            yield Result.of(recipe, 0, fold, whole, unlearned)
            for size in sorted(self.study.sizes):
                split = self._split(recipe, members, size)
                yield Result.of(recipe, size, fold, split, self._fitted(recipe, split))

    def prepare_large_fit(self, fold: int, recipe: Recipe, size: int, pieces: Iterable[int]) -> None:
        """A share of a fit that is too large for memory: its sketch, and these pieces of its kernel."""
        split = self._split(recipe, self.members(fold), size)
        key = self._key(recipe, split)
        if not self.pipeline.cache.path("fits", key).exists():
            self.pipeline.fitter(recipe).prepare(split.task, key, pieces)

    def finish_large_fit(self, fold: int, recipe: Recipe, size: int) -> None:
        """All that `prepare_large_fit` has left."""
        self._fitted(recipe, self._split(recipe, self.members(fold), size))

    def _split(self, recipe: Recipe, members: Members, size: int | None = None) -> _Split:
        task = self.pipeline.task(recipe)
        test = task.training.take(members.test)
        observed = self.pipeline.as_observed(recipe, task.take(members.training[:size]), test)
        if not len(observed):
            raise Refusal("a training set has no two relative energies of one group. Check `validation.group`")
        if recipe.differentiable:
            return _Split(observed, with_forces(self.pipeline.dataset, recipe, test))
        return _Split(observed, centred(test) if recipe.kind == "relative" else test)

    def _fitted(self, recipe: Recipe, split: _Split) -> Record:
        key = self._key(recipe, split)

        def build() -> Record:
            fit = self.pipeline.fitter(recipe).fit(split.task, key=key)
            predicted = fit.posterior.mean(split.test.as_queries())
            return {"predicted": predicted, "details": fit.details, "outliers": fit.outliers.as_lists()}

        record = self.pipeline.cache.get("fits", key, build)
        if record["details"]["solver"] == "iterative":
            self.pipeline.cache.discard("solves", key)
        return record

    def _key(self, recipe: Recipe, split: _Split) -> str:
        plan = budget(recipe.load_model(), len(split.task), self.pipeline.memory)
        described = self.pipeline.described(recipe.description)
        return digest(described.key("fits"), plan, *split.task.content(), *split.test.as_queries().arrays())
