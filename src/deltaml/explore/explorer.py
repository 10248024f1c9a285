"""What the questions of `explore` share: the molecules, their vectors, the model, and the cache."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from deltaml.explore.vectors import pooled, reduced
from deltaml.fits.task import Task
from deltaml.kernels.blocks import Blocks
from deltaml.models import MODELS
from deltaml.pipeline.pipeline import Pipeline
from deltaml.storage.cache import code_version, digest
from deltaml.storage.hdf import Record
from deltaml.study.explore import Explore
from deltaml.units import ENERGY


class Explorer:
    """A study's molecules as its last model sees them. `kept` are the places of all but the dropped ones."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.levels, self.study = pipeline, pipeline.levels, pipeline.study
        self.section, self.seed = self.study.explore or Explore(), self.study.validation.seed
        self.model, self.unit = MODELS[self.study.explored[0]], ENERGY[self.study.unit]
        self.ids: list[str] = self.levels.inputs["ids"]
        self.kept = np.setdiff1d(np.arange(len(self.ids)), np.array(list(self.levels.drops), dtype=int))
        self.notes: list[str] = []

    @cached_property
    def points(self) -> np.ndarray:
        """A `reduced` vector for each of the `kept` molecules."""

        def build() -> Record:
            vectors = pooled(self.pipeline.descriptors(*self.study.explored), self.pipeline.elements)
            return {"points": reduced(vectors[self.kept])}

        return self.stored(build, self.pipeline.key(*self.study.explored, "descriptors"), self.kept)["points"]

    @cached_property
    def blocks(self) -> Blocks:
        """The model's label-free matrices, computed as they are asked for."""
        return self.pipeline.untiled(*self.study.explored)

    @cached_property
    def task(self) -> Task:
        """The last target and baseline on the `kept` molecules, each a group of its own. A label may be NaN."""
        pair = self.study.pairs[-1]
        rows, labels = self.pipeline.rows(pair, self.kept)
        return Task(rows, labels, self.kept, self.study.validation.inner, pair.elementwise, pair.kind == "intensive")

    def cached(self, function: Callable[..., Record], *arguments: Any) -> Record:
        """A function of arrays and settings, through the cache."""
        return self.stored(lambda: function(*arguments), function.__name__, *arguments)

    def learned(self, build: Callable[[], Record], *depends: Any) -> Record:
        """A result that `depends` on the model and the `task` too, through the cache."""
        task, key = self.task, self.pipeline.key(*self.study.explored, "fits")
        return self.stored(build, key, *task.train, task.labels, task.inner, task.elementwise, task.intensive, *depends)

    def stored(self, build: Callable[[], Record], *depends: Any) -> Record:
        """Any result, under a hash of what it `depends` on."""
        return self.pipeline.cache.get("explore", digest(code_version(), *depends), build)
