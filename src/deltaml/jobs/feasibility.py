"""The refusals that need a study's inputs, but no calculation."""

import shutil
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from deltaml.errors import Refusal
from deltaml.explore.limits import MOST_CLASSES
from deltaml.fits.budget import Budget
from deltaml.jobs.resources import Sizer
from deltaml.models import model_named
from deltaml.pipeline.dataset import Dataset
from deltaml.study.schema import Study

_FEWEST_TO_SCREEN = 10  # labels


def check_feasible(study: Study, dataset: Dataset) -> None:
    """Refuse a study that could not be done, even if no calculation failed."""
    for step in study.requirements.steps:
        if absence := step.calculator.absence():
            raise Refusal(absence)
    if study.screen and (needed := study.screen.train or _FEWEST_TO_SCREEN) > len(dataset.used):
        raise Refusal(f"screen: {needed} labels are needed, but only {len(dataset.used)} molecules have one")
    if dataset.inputs.classes is not None:
        _check_classes(dataset.inputs.classes)
    for model in study.models:
        model_named(model).check(dataset.molecules)


def check_room(sizer: Sizer) -> None:
    """Refuse a size whose fit exceeds the study's memory, or the disk. Folds run side by side, and share the disk."""
    study = sizer.study
    nearest_folder = next(filter(Path.exists, (study.cache, *study.cache.absolute().parents)))
    free = shutil.disk_usage(nearest_folder).free
    _check_limit(sizer, lambda plan: plan.memory > study.memory, f"the `memory` of {study.memory / 1e9:.3g} GB")
    _check_limit(
        sizer,
        lambda plan: plan.disk * study.validation.folds > free,
        f"the {free / 1e9:.3g} GB of disk that are free for the cache",
    )


def _check_limit(sizer: Sizer, exceeds: Callable[[Budget], bool], limit: str) -> None:
    study = sizer.study

    def too_large(size: int) -> bool:
        return any(exceeds(sizer.budget(sizer.fit_size(model, size))) for model in study.models)

    largest = max(study.sizes)
    if too_large(largest):
        most = bisect_left(range(2, largest), True, key=too_large) + 1
        raise Refusal(f"sizes: a fit of {largest:,} molecules exceeds {limit}. The largest that fits is {most:,}")


def _check_classes(cells: Sequence[str]) -> None:
    sizes = Counter(filter(None, cells))
    count = sum(size > 1 for size in sizes.values())
    if not 2 <= count <= MOST_CLASSES:
        raise Refusal(
            f"explore.classes: the column has {len(sizes)} different values, {count} of them on two or more molecules. "
            f"From 2 to {MOST_CLASSES} such classes are needed. Sort a continuous value into bins first"
        )
