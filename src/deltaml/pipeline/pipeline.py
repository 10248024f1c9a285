"""A data set's way to its fits. Each stage takes its result from the cache, or builds it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from deltaml.fits.budget import jacobian_room
from deltaml.fits.contrasts import contrasts
from deltaml.fits.observations import Observations
from deltaml.fits.splits import Splits
from deltaml.fits.task import Task
from deltaml.kernels.blocks import Blocks, ComputedBlocks
from deltaml.levels import store
from deltaml.levels.calculation import Calculation
from deltaml.levels.protocol import Structure, changes
from deltaml.molecules.molecule import Molecule
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.described import Described
from deltaml.pipeline.inputs import Inputs
from deltaml.pipeline.labels import row_labels, split_rows, with_absolute_labels, with_forces
from deltaml.pipeline.reading import Reader
from deltaml.pipeline.versions import stage_version
from deltaml.storage.cache import Cache, digest
from deltaml.study.recipe import Description, Recipe, Requirements
from deltaml.study.schema import DEFAULT_MEMORY, Study, Validation

if TYPE_CHECKING:
    from deltaml.fits.fitter import Fitter

_DEFAULT_VALIDATION = Validation()


class Pipeline:
    """The `dataset` that the requirements make of the inputs, with its descriptors, folds and training sets."""

    def __init__(
        self,
        inputs: Inputs,
        requirements: Requirements,
        cache: Cache,
        validation: Validation = _DEFAULT_VALIDATION,
        memory: float = DEFAULT_MEMORY,
    ) -> None:
        self.cache = cache
        self.validation = validation
        self.memory = memory
        self.calculate = partial(store.calculate, cache)
        self.dataset = Dataset(inputs, requirements, self.calculate, self._stored_changes)
        self._described: dict[Description, Described] = {}
        self._labels: dict[tuple[str, tuple[str, ...]], Observations] = {}

    @classmethod
    def of(
        cls,
        study: Study,
        requirements: Requirements | None = None,
        *,
        cache: Cache | None = None,
        inputs_key: str | None = None,
    ) -> Self:
        """On a study's files, for the whole study or for other `requirements`. A known key spares hashing the files."""
        cache = cache or Cache(study.cache)
        reader = Reader(study, requirements or study.requirements)
        inputs = reader.stored(cache, inputs_key or reader.key())
        return cls(inputs, reader.requirements, cache, study.validation, study.memory)

    def described(self, description: Description) -> Described:
        """The molecules as a model sees them."""
        if description not in self._described:
            self._described[description] = Described(self.dataset, description, self.cache)
        return self._described[description]

    @cached_property
    def splits(self) -> Splits:
        """The folds of the used rows, which they name by their indices among those."""
        dataset = self.dataset
        dataset.check_usable()
        inputs = dataset.inputs
        splitting = self.validation.splitting
        sums = vars(inputs.sums).values() if inputs.sums else ()
        rows = (inputs.ids, inputs.groups, inputs.test_rows, dataset.requirements.differences, dataset.used, *sums)
        key = digest(inputs.packed.digest, *rows, splitting, stage_version("splits"))
        return Splits(**self.cache.get("splits", key, lambda: vars(split_rows(dataset, dataset.used, splitting))))

    def labels(self, recipe: Recipe) -> Observations:
        """The recipe's target in every row, NaN where it is not known. Each is a group of its own."""
        name = (recipe.target, recipe.baselines)
        if name not in self._labels:
            self._labels[name] = row_labels(self.dataset, recipe)
        return self._labels[name]

    def task(self, recipe: Recipe, labels: Observations | None = None) -> Task:
        """Learning the recipe from these labels. By default, from the used rows', grouped as in `splits`."""
        if labels is None:
            labels = self.labels(recipe).take(self.dataset.used).in_groups(self.splits.groups)
        return Task(labels, self.validation.inner, recipe.elementwise, recipe.intensive)

    def as_observed(self, recipe: Recipe, task: Task, test: Observations | None = None) -> Task:
        """What a fit sees: forces too, relative energies as contrasts, and absolute labels that give no `test` away.

        Forces alone determine no element's offset.
        """
        if recipe.differentiable:
            observed = with_forces(self.dataset, recipe, task.training)
            return replace(task, training=observed, elementwise=task.elementwise or not observed.are_values.any())
        observed = contrasts(task.training) if recipe.kind == "relative" else task.training
        if recipe.differences and recipe.has_absolute_labels:
            observed = with_absolute_labels(self.dataset, recipe, observed, test)
        return replace(task, training=observed)

    def label_ids(self, rows: np.ndarray) -> list[str]:
        """The ids of some labels, by their rows. Those of absolute labels follow the data set's."""
        ids = [*self.dataset.row_ids, *self.dataset.inputs.ids]
        return [ids[row] for row in rows.tolist()]

    def fitter(self, recipe: Recipe, blocks: Blocks | None = None) -> Fitter:
        """What fits the recipe's model, on the set's kernel or on other `blocks`."""
        from deltaml.fits.fitter import Fitter

        described = self.described(recipe.description)
        blocks = blocks or described.blocks
        if recipe.differentiable:
            from deltaml.kernels.smooth import GradientBlocks

            assert isinstance(blocks, ComputedBlocks)
            blocks = GradientBlocks(blocks.representation, blocks.fetch, jacobian_room(self.memory))
        return Fitter(described.model, blocks, self.memory, self.cache.root)

    def _stored_changes(
        self, relaxation: Calculation, molecules: Sequence[Molecule], minima: Sequence[Structure]
    ) -> list[str]:
        inputs = self.dataset.inputs
        failed = np.array([isinstance(minimum, str) for minimum in minima])
        key = digest(inputs.packed.digest, inputs.ids, relaxation.name, failed, stage_version("splits"))
        record = self.cache.get(
            "splits", key, lambda: {"causes": changes(self.calculate, relaxation, molecules, minima)}
        )
        return record["causes"]
