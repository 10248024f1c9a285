"""One model's descriptors and kernel on a data set, in cached chunks and tiles. No label is read."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from deltaml.descriptors.types import Descriptors
from deltaml.fits.model import Model
from deltaml.kernels.blocks import Blocks, ComputedBlocks
from deltaml.kernels.representation import Representation
from deltaml.levels.calculation import Electronic, electronic_at
from deltaml.models import model_named
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import Packed
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.versions import stage_version
from deltaml.storage.cache import Cache, digest
from deltaml.storage.hdf import Record
from deltaml.study.recipe import Description

CHUNK = 32_768
"""Molecules in one file of descriptors."""

TILE = 2048
"""Molecules along one file of a kernel."""

_MOST_TILED = 12_000  # molecules


def stored_tiles(dataset: Dataset, model: Model | None = None) -> list[tuple[int, int]]:
    """The row and column of each stored tile. A large or mostly unlabelled set has none: each fit computes its own.

    So does each fit of a `model` that learns from forces.
    """
    if model and model.differentiable:
        return []
    count = len(dataset)
    targets = dataset.requirements.targets
    labelled = np.full(len(dataset.row_ids), bool(targets))
    for name in set(targets) & set(dataset.inputs.given):
        labelled &= np.isfinite(dataset.inputs.given[name])
    if count > _MOST_TILED or (count > TILE and labelled.mean() <= 0.5):
        return []
    return [(row, column) for row in range(math.ceil(count / TILE)) for column in range(row + 1)]


def description_version(description: Description, stage: str) -> str:
    """A hash of the code behind a description's stage, which may be another package's."""
    model = model_named(description.model)
    return digest(description.model, model.revision, stage_version(stage))


class Described:
    """A data set as one `description` sees it."""

    def __init__(self, dataset: Dataset, description: Description, cache: Cache) -> None:
        self.model = model_named(description.model)
        self._dataset = dataset
        self._description = description
        self._cache = cache
        self._records: dict[str, Record] = {}

    def key(self, stage: str) -> str:
        """A hash of the structures and features that the model sees, and of the code up to `stage`."""
        return digest(self._content, description_version(self._description, stage))

    @cached_property
    def representation(self) -> Representation:
        """Fitted to the whole set, but for molecules that the user keeps to test on."""
        representation_type = self.model.representation_type()

        def build() -> Record:
            structures, electronic = self.structures_and_features(self._seen)
            if kind := self._dataset.requirements.differences:
                return vars(representation_type.fit_for_differences(structures, electronic, kind))
            return vars(representation_type.fit(structures, electronic))

        return representation_type(**self._stored("descriptors", "representation", build))

    def chunk(self, start: int) -> Descriptors:
        """The descriptors of the `CHUNK` molecules from `start`."""
        places = np.arange(start, min(start + CHUNK, len(self._dataset)))
        record = self._stored("descriptors", start, lambda: vars(self._describe(places)))
        return self.model.representation_type().descriptors_type(**record)

    def all_descriptors(self) -> Descriptors:
        """The descriptors of every molecule."""
        chunks = [self.chunk(start) for start in range(0, len(self._dataset), CHUNK)]
        return type(chunks[0]).join(chunks)

    def descriptors(self, places: np.ndarray) -> Descriptors:
        """The descriptors of the molecules at `places`, from the chunks that hold them."""
        chunk_starts = places // CHUNK * CHUNK
        starts = np.unique(chunk_starts).tolist() or [0]
        parts = [self.chunk(start).take(places[chunk_starts == start] - start) for start in starts]
        if len(parts) == 1:
            return parts[0]
        joined_order = chunk_starts.argsort(kind="stable")
        return type(parts[0]).join(parts).take(joined_order.argsort())

    def descriptors_alone(self, places: np.ndarray) -> Descriptors:
        """`descriptors`, for work on these molecules alone: a small share of a large set is described by itself."""
        if len(self._dataset) > max(TILE, 4 * len(places)):
            return self._describe(places)
        return self.descriptors(places)

    def tile(self, row: int, column: int) -> np.ndarray:
        """The kernel's parts between two runs of `TILE` molecules."""

        def build() -> Record:
            everyone = np.arange(len(self._dataset))
            a = everyone[row * TILE :][:TILE]
            b = a if row == column else everyone[column * TILE :][:TILE]
            return {"parts": self.computed_blocks(a, b)}

        return self._stored("kernels", (int(row), int(column)), build)["parts"]

    @cached_property
    def blocks(self) -> Blocks:
        """The kernel's parts between any molecules, from the stored tiles if the set has some."""
        if not stored_tiles(self._dataset, self.model):
            return self.computed_blocks
        from deltaml.kernels.tiles import TiledBlocks

        return TiledBlocks(self.tile, TILE)

    @cached_property
    def computed_blocks(self) -> Blocks:
        """`blocks` that are computed as they are asked for."""
        return ComputedBlocks(self.representation, self.descriptors)

    @cached_property
    def _seen(self) -> np.ndarray:
        """The places of the molecules that the representation learns from. One of each element is always there."""
        inputs = self._dataset.inputs
        seen = np.ones(len(inputs), bool)
        if inputs.test_rows and not inputs.sums:
            seen[inputs.test_rows] = False
            holds = inputs.flat.counts(self._dataset.elements) > 0
            seen[holds.argmax(axis=0)[~holds[seen].any(axis=0)]] = True
        return np.flatnonzero(seen)

    @cached_property
    def _content(self) -> str:
        runs = [self._dataset.requirements.protocol.feature_run(method) for method in self._description.features]
        failures = [np.array([bool(outcome.failure) for outcome in self._dataset.outcomes(run)]) for run in runs]
        differences = self._dataset.requirements.differences
        structures = Packed.of(self._dataset.structures).digest
        return digest(structures, [run.name for run in runs], differences, self._seen, *failures)

    def _stored(self, stage: str, part: object, build: Callable[[], Record]) -> Record:
        key = digest(self.key(stage), stage, part)
        if key not in self._records:
            self._records[key] = self._cache.get(stage, key, build)
        return self._records[key]

    def _describe(self, places: np.ndarray) -> Descriptors:
        return self.representation.describe(*self.structures_and_features(places))

    def structures_and_features(self, places: np.ndarray) -> tuple[list[Molecule], Electronic]:
        """What the descriptors of the molecules at `places` are made from."""
        sources = self._stand_ins[places].tolist()
        structures = [self._dataset.structures[source] for source in sources]
        return structures, electronic_at(self._electronic, sources)

    @cached_property
    def _electronic(self) -> Electronic:
        return self._dataset.electronic(self._description.features)

    @cached_property
    def _stand_ins(self) -> np.ndarray:
        """Each molecule's own place. The first that has all features stands in for any that lacks some."""
        complete = np.ones(len(self._dataset), bool)
        for results in self._electronic.values():
            complete &= [bool(arrays) for arrays in results]
        if not complete.any():
            self._dataset.check_usable()
        return np.where(complete, np.arange(len(complete)), complete.argmax())
