"""What the questions of `explore` share: the molecules, their vectors, the model, and the cache."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaml.explore.vectors import reduced
from deltaml.fits.task import Task
from deltaml.pipeline.pipeline import Pipeline
from deltaml.storage.cache import code_version, digest
from deltaml.storage.hdf import Record
from deltaml.study.explore import Explore
from deltaml.study.schema import Study
from deltaml.units import ENERGY

if TYPE_CHECKING:
    from deltaml.fits.fitter import Fitter

_AFTER_EXPLORING = ("figures.py", "report", "prediction", "jobs", "cli")


class Explorer:
    """A study's molecules, but for the dropped ones, as its last model sees them. `notes` are for the user."""

    def __init__(self, study: Study, pipeline: Pipeline) -> None:
        self.study = study
        self.pipeline = pipeline
        self.dataset = pipeline.dataset
        self.described = pipeline.described(study.explored)
        self.section = study.explore or Explore()
        self.seed = study.validation.seed
        self.unit = ENERGY[study.unit]
        self.kept = self.dataset.kept
        self.notes: list[str] = []

    def ids(self, places: np.ndarray) -> list[str]:
        """The ids of the molecules at these places of the data set."""
        return [self.dataset.inputs.ids[place] for place in places.tolist()]

    @cached_property
    def points(self) -> np.ndarray:
        """A `reduced` vector for each of the `kept` molecules."""

        def build() -> Record:
            vectors = self.described.all_descriptors().pooled(self.dataset.elements)
            return {"points": reduced(vectors[self.kept])}

        return self._stored(build, self.described.key("descriptors"), self.kept)["points"]

    @cached_property
    def task(self) -> Task:
        """The last recipe on the `kept` molecules, each a group of its own. A label may be NaN."""
        recipe = self.study.recipes[-1]
        return self.pipeline.task(recipe, self.pipeline.labels(recipe).take(self.kept))

    @cached_property
    def fitter(self) -> Fitter:
        """For the last recipe. It computes the kernel as it is asked for."""
        return self.pipeline.fitter(self.study.recipes[-1], self.described.computed_blocks)

    def cached(self, function: Callable[..., Record], *arguments: Any) -> Record:
        """A function of arrays and settings, through the cache."""
        return self._stored(lambda: function(*arguments), function.__name__, *arguments)

    def learned(self, build: Callable[[], Record], *dependencies: Any) -> Record:
        """A result that also depends on the model and the `task`, through the cache."""
        return self._stored(build, self.described.key("fits"), self.study.memory, *self.task.content(), *dependencies)

    def _stored(self, build: Callable[[], Record], *dependencies: Any) -> Record:
        key = digest(code_version(without=_AFTER_EXPLORING), *dependencies)
        return self.pipeline.cache.get("explore", key, build)
