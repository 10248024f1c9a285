"""A study's stages from levels to fits. Each takes its result from the cache, or builds it and whatever it needs."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from deltaml.cache import Cache, code_version, digest
from deltaml.errors import Refusal
from deltaml.fits.splits import check_sizes, members, split
from deltaml.fits.task import Fit, Rows, Task, shifted
from deltaml.hdf import Record
from deltaml.inputs import stored_inputs
from deltaml.levels.store import calculate
from deltaml.levels.values import Levels
from deltaml.models import MODELS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.study.schema import Pair, Study


class Result(NamedTuple):
    """One fit, with what it was a fit of. Size 0 is the baseline plus its shift."""

    pair: Pair
    model: str
    size: int
    fold: int
    test: Rows
    reference: np.ndarray
    fit: Fit


def usable(levels: Levels) -> list[Molecule]:
    """The molecules that fits use, as given."""
    if not len(levels.used):
        raise Refusal(f"no molecule is left to use. {levels.summary(10)}")
    return [levels.molecules[index] for index in levels.used]


def split_used(levels: Levels) -> Record:
    """The folds of the molecules that fits use."""
    named = levels.inputs["groups"] and [levels.inputs["groups"][index] for index in levels.used]
    return split(usable(levels), levels.study.validation, named)


class Pipeline:
    """The stages of `study`, on the inputs that `inputs_key` names."""

    def __init__(self, study: Study, inputs_key: str) -> None:
        self.study = study
        self.cache = Cache(study.cache)
        self.calculate = partial(calculate, self.cache)
        self.levels = Levels(study, stored_inputs(study, self.cache, inputs_key), self.calculate)
        self._kernels: dict[str, Record] = {}

    @cached_property
    def geometries(self) -> list[Molecule]:
        """Every molecule at the study's geometry. Where that failed, the given one holds its place, and is not used."""
        found = zip(self.levels.molecules, self.levels.geometries(self.study.geometry), strict=True)
        return [given if isinstance(item, str) else item for given, item in found]

    def descriptors(self, model: str) -> Record:
        """The model's descriptors of every molecule."""
        key = self._key(model, "descriptors")
        return self.cache.get("descriptors", key, lambda: MODELS[model].stage("descriptors")(self.geometries))

    def kernels(self, model: str) -> Record:
        """The model's label-free matrices between all molecules."""
        key = self._key(model, "kernels")
        if key not in self._kernels:
            record = self.cache.get("kernels", key, lambda: MODELS[model].stage("kernels")(self.descriptors(model)))
            self._kernels[key] = record
        return self._kernels[key]

    @cached_property
    def splits(self) -> Record:
        """The folds of the used molecules, which supply every size."""
        inputs, settings = self.levels.inputs, self.study.validation.model_dump(exclude={"inner"})
        code = code_version("fits/splits.py", "molecules/*.py")
        key = digest(inputs["digest"], inputs["ids"], inputs["groups"], self.levels.used, settings, code)
        splits = self.cache.get("splits", key, lambda: split_used(self.levels))
        check_sizes(splits, self.study.sizes)
        return splits

    def rows(self, pair: Pair) -> tuple[Rows, np.ndarray]:
        """The used molecules as models see them, and their labels."""
        levels = self.levels
        target, baselines = levels.paired(pair)
        counts = levels.flat.counts(np.unique(levels.flat.numbers))
        rows = Rows(np.arange(len(target)), baselines, counts, levels.inputs["states"])
        return rows.take(levels.used), target[levels.used]

    def fits(self, fold: int) -> Iterator[Result]:
        """One outer fold's fits, for every target, baseline, model and size."""
        pool, test = members(self.splits, fold)
        for pair in self.study.pairs:
            rows, labels = self.rows(pair)
            held_out = rows.take(test)
            unlearned = Fit(shifted(rows.take(pool), labels[pool], held_out, pair.elementwise), {})
            for model in self.study.models:
                yield Result(pair, model, 0, fold, held_out, labels[test], unlearned)
                for size in sorted(self.study.sizes):
                    train = pool[:size]
                    groups = self.splits["groups"][train]
                    inner, intensive = self.study.validation.inner, pair.kind == "intensive"
                    task = Task(rows.take(train), labels[train], groups, held_out, inner, pair.elementwise, intensive)
                    yield Result(pair, model, size, fold, held_out, labels[test], self._fit(model, task))

    def _fit(self, model: str, task: Task) -> Fit:
        content = (*task.train, task.labels, task.groups, *task.test, task.inner, task.elementwise, task.intensive)
        key = digest(self._key(model, "fits"), *content)
        record = self.cache.get("fits", key, lambda: MODELS[model].stage("fits")(self.kernels(model), task)._asdict())
        return Fit(**record)

    @cached_property
    def _geometry_digest(self) -> str:
        return pack(self.geometries)["digest"]

    def _key(self, model: str, stage: str) -> str:
        return digest(self._geometry_digest, MODELS[model].version(stage))
