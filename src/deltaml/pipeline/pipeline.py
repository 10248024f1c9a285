"""A study's stages from levels to fits. Each takes its result from the cache, or builds it and whatever it needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.fits.budget import budget
from deltaml.fits.splits import check_sizes, members, split
from deltaml.fits.task import Fit, Rows, Task, fit_shift
from deltaml.levels.calculators import Calculation, Electronic
from deltaml.levels.store import calculate
from deltaml.models import MODELS
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import pack
from deltaml.pipeline.dataset import Audit, Calculate, Levels, changes
from deltaml.pipeline.inputs import stored_inputs
from deltaml.storage.cache import Cache, code_version, digest
from deltaml.storage.hdf import Record
from deltaml.study.schema import Pair, Study

if TYPE_CHECKING:
    from deltaml.fits.learning import Learner
    from deltaml.kernels.blocks import Blocks

CHUNK = 32_768
TILE = 2048
_MOST_TILED = 12_000  # molecules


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


def tiles(levels: Levels) -> list[tuple[int, int]]:
    """The stored tiles of a kernel. A large or mostly unlabelled set has none, and each fit computes its blocks."""
    count, names = len(levels.molecules), levels.inputs["levels"]
    given = levels.inputs["values"][[name in levels.study.targets for name in names]]
    labelled = np.isfinite(given).all(axis=0).sum() if levels.study.targets else 0
    stored = count <= _MOST_TILED and (count <= TILE or 2 * labelled > count)
    return [(row, column) for row in range(-(-count // TILE) * stored) for column in range(row + 1)]


def split_used(levels: Levels) -> Record:
    """The folds of the molecules that fits use."""
    named = levels.inputs["groups"] and [levels.inputs["groups"][index] for index in levels.used]
    return split(usable(levels), levels.study.validation, named)


class Pipeline:
    """The stages of `study`, on a record of `inputs`, or on the stored one that this key names."""

    def __init__(
        self, study: Study, inputs: str | Record, calculator: Calculate | None = None, audited: Audit | None = None
    ) -> None:
        self.study = study
        self.cache = Cache(study.cache)
        self.calculate = calculator or partial(calculate, self.cache)
        record = stored_inputs(study, self.cache, inputs) if isinstance(inputs, str) else inputs
        self.levels = Levels(study, record, self.calculate, audited if calculator else self._stored_changes)
        self._records: dict[str, Record] = {}
        self._sources: dict[tuple[str, ...], str] = {}
        self._paired: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def geometries(self) -> list[Molecule]:
        """Every molecule at the study's geometry. Where that failed, the given one holds its place, and is not used."""
        found = zip(self.levels.molecules, self.levels.geometries(self.study.geometry), strict=True)
        return [given if isinstance(item, str) else item for given, item in found]

    @cached_property
    def elements(self) -> np.ndarray:
        """The atomic numbers that occur, in order."""
        return np.flatnonzero(np.bincount(self.levels.flat.numbers))

    def electronic(self, methods: tuple[str, ...]) -> Electronic:
        """What each method's run gave for each molecule, by program. A failed run gave nothing."""
        found = {self.study.features_from(method) for method in methods}
        return {step.program.name: [outcome.arrays for outcome in self.levels.outcomes(step)] for step in found}

    def basis(self, model: str, methods: tuple[str, ...]) -> Record:
        """What the model's descriptors take from the set as a whole."""
        key = digest(self.key(model, methods, "descriptors"), "basis")
        return self._get("descriptors", key, lambda: MODELS[model].stage("descriptors").basis_of(*self._seen(methods)))

    def chunk(self, model: str, methods: tuple[str, ...], start: int) -> Record:
        """The model's descriptors of the `CHUNK` molecules from `start`."""
        key = digest(self.key(model, methods, "descriptors"), start)
        return self._get("descriptors", key, lambda: self._describe(model, methods, slice(start, start + CHUNK)))

    def descriptors(self, model: str, methods: tuple[str, ...], places: np.ndarray | None = None) -> Record:
        """The model's descriptors of every molecule, or of those at `places`, from the chunks that hold them."""
        stage, chunk = MODELS[model].stage("descriptors"), partial(self.chunk, model, methods)
        if places is None:
            return stage.join([chunk(start) for start in range(0, len(self.levels.molecules), CHUNK)])
        homes = places // CHUNK * CHUNK
        parts = [stage.take(chunk(start), places[homes == start] - start) for start in sorted({*homes.tolist()}) or [0]]
        return stage.take(stage.join(parts), homes.argsort(kind="stable").argsort()) if parts[1:] else parts[0]

    def described(self, model: str, methods: tuple[str, ...], places: np.ndarray) -> Record:
        """`descriptors`, for work on these molecules alone: a small share of a large set is described by itself."""
        if len(self.levels.molecules) > max(TILE, 4 * len(places)):
            return self._describe(model, methods, places)
        return self.descriptors(model, methods, places)

    def tile(self, model: str, methods: tuple[str, ...], row: int, column: int) -> np.ndarray:
        """The model's label-free matrices between two runs of `TILE` molecules."""

        def build() -> Record:
            a, b = (np.arange(len(self.levels.molecules))[start * TILE :][:TILE] for start in (row, column))
            return {"parts": self.untiled(model, methods)(a, a if row == column else b)}

        return self._get("kernels", digest(self.key(model, methods, "kernels"), int(row), int(column)), build)["parts"]

    def blocks(self, model: str, methods: tuple[str, ...]) -> "Blocks":
        """The model's label-free matrices between any molecules."""
        from deltaml.kernels.blocks import gathered

        if tiles(self.levels):
            return gathered(partial(self.tile, model, methods), TILE)
        return self.untiled(model, methods)

    def untiled(self, model: str, methods: tuple[str, ...]) -> "Blocks":
        """`blocks` that are computed as they are asked for."""
        from deltaml.kernels.blocks import fetched

        return fetched(MODELS[model], partial(self.descriptors, model, methods))

    @cached_property
    def splits(self) -> Record:
        """The folds of the used molecules, which supply every size."""
        inputs, settings = self.levels.inputs, self.study.validation.model_dump(exclude={"inner", "order"})
        code = code_version()
        key = digest(inputs["digest"], inputs["ids"], inputs["groups"], self.levels.used, settings, code)
        splits = self.cache.get("splits", key, lambda: split_used(self.levels))
        check_sizes(splits, self.study.sizes)
        return splits

    def members(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Among the used molecules: a fold's training pool in order of rank, and its test set.

        Only as many are selected as the largest size takes. The others follow in random order.
        """
        pool, test = members(self.splits, fold)
        if self.study.validation.order == "selected" and self.study.sizes:
            used = self.levels.used
            first = np.searchsorted(used, self.selected(used[pool], used[:0], max(self.study.sizes), "variance"))
            pool = np.concatenate([first, pool[~np.isin(pool, first)]])
        return pool, test

    def selected(self, candidates: np.ndarray, labelled: np.ndarray, count: int, strategy: str) -> np.ndarray:
        """The places of the molecules to label next, best first, from `candidates` in random order."""
        study = self.study
        intensive = any(study.declared[name].own_kind() == "intensive" for name in study.targets[-1:])

        def build() -> Record:
            from deltaml.fits.local import usual_prior
            from deltaml.fits.selection import MOST_CANDIDATES, MOST_PICKS, Pool, select
            from deltaml.kernels.blocks import computed

            rows = self._rows(np.empty((len(self.levels.molecules), 0)))
            prior = usual_prior(rows.take(candidates), intensive)
            if tiles(self.levels):
                blocks = self.blocks(*study.selecting)
            else:
                seen = np.union1d(candidates[:MOST_CANDIDATES], labelled[:MOST_PICKS])
                blocks = computed(MODELS[study.selecting[0]], self.described(*study.selecting, seen))
                rows = rows._replace(places=np.searchsorted(seen, rows.places))
            pool = Pool(prior, blocks, rows.take(candidates), rows.take(labelled))
            return {"picks": candidates[select(pool, count, strategy)]}

        key = digest(self.key(*study.selecting, "fits"), candidates, labelled, count, strategy, intensive)
        return self.cache.get("splits", key, build)["picks"]

    def rows(self, pair: Pair, places: np.ndarray | None = None) -> tuple[Rows, np.ndarray]:
        """The used molecules, or those at `places`, as models see them, and their labels."""
        if (name := (pair.target, pair.label)) not in self._paired:
            self._paired[name] = self.levels.paired(pair)
        target, baselines = self._paired[name]
        places = self.levels.used if places is None else places
        return self._rows(baselines).take(places), target[places]

    def task(self, pair: Pair, train: np.ndarray) -> Task:
        """Learning `pair` from some of the used molecules."""
        rows, labels = self.rows(pair)
        settings = self.study.validation.inner, pair.elementwise, pair.kind == "intensive"
        return Task(rows, labels, self.splits["groups"], *settings).take(train)

    def fits(self, fold: int) -> Iterator[Result]:
        """One outer fold's fits, for every target, baseline, model and size."""
        pool, test = self.members(fold)
        for pair in self.study.pairs:
            whole, tested = self.task(pair, pool), self.task(pair, test)
            held_out, reference = tested.train, tested.labels
            unlearned = Fit(fit_shift(whole.train, whole.labels, pair.elementwise).mean(held_out), {})
            for model in self.study.models:
                yield Result(pair, model, 0, fold, held_out, reference, unlearned)
                for size in sorted(self.study.sizes):
                    fit = self._fit(*self.study.description(model, pair), whole.take(slice(size)), held_out)
                    yield Result(pair, model, size, fold, held_out, reference, fit)

    def solve_step(self, fold: int, pair: int, model: str, size: int, pieces: list[int] | None) -> None:
        """One step of a large fit: its sketch and these `pieces` of its kernel, or with None, all that is left."""
        (pool, test), paired = self.members(fold), self.study.pairs[pair]
        which = *self.study.description(model, paired), self.task(paired, pool[:size])
        held_out = self.task(paired, test).train
        if pieces is None:
            self._fit(*which, held_out)
        elif not self.cache.path("fits", key := self._fit_key(*which, held_out)).exists():
            self._learner(*which, key).prepare(pieces)

    def _stored_changes(
        self, calculate: Calculate, step: Calculation, molecules: Sequence[Molecule], minima: Sequence[Molecule | str]
    ) -> list[str]:
        failed = np.array([isinstance(minimum, str) for minimum in minima])
        inputs, code = self.levels.inputs, code_version()
        key = digest(inputs["digest"], inputs["ids"], step.name, failed, code)
        return self.cache.get("splits", key, lambda: {"causes": changes(calculate, step, molecules, minima)})["causes"]

    def _rows(self, baselines: np.ndarray) -> Rows:
        return Rows(np.arange(len(baselines)), baselines, self._counts, self.levels.inputs["states"])

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.levels.flat.counts(self.elements)

    def _fit(self, model: str, methods: tuple[str, ...], task: Task, test: Rows) -> Fit:
        def build() -> Record:
            from deltaml.fits.exact import predict

            learner = self._learner(model, methods, task, key)
            prior, weights, details = learner.learned()[:3]
            return Fit(predict(prior, learner.blocks, task.train, weights, test), details)._asdict()

        key = self._fit_key(model, methods, task, test)
        fit = Fit(**self.cache.get("fits", key, build))
        if fit.details["solver"] == "iterative":
            self.cache.discard("kernels", key)
        return fit

    def _fit_key(self, model: str, methods: tuple[str, ...], task: Task, test: Rows) -> str:
        allowed = budget(MODELS[model], len(task.labels), self.study.memory)
        content = (allowed, *task.train, task.labels, task.groups, *test, task.inner, task.elementwise, task.intensive)
        return digest(self.key(model, methods, "fits"), *content)

    def _learner(self, model: str, methods: tuple[str, ...], task: Task, key: str) -> "Learner":
        from deltaml.fits.learning import Learner

        allowed = budget(MODELS[model], len(task.labels), self.study.memory)
        return Learner(MODELS[model], self.blocks(model, methods), task, allowed, Cache(self.cache.root), key)

    def _describe(self, model: str, methods: tuple[str, ...], which: slice | np.ndarray) -> Record:
        return MODELS[model].stage("descriptors").describe(*self._seen(methods, which), self.basis(model, methods))

    def _seen(
        self, methods: tuple[str, ...], which: slice | np.ndarray = slice(None)
    ) -> tuple[list[Molecule], Electronic]:
        """The molecules with their electronic features. The first that has all stands in for any that lacks some."""
        electronic, molecules = self.electronic(methods), self.geometries
        whole = [all(results[index] for results in electronic.values()) for index in range(len(molecules))]
        if not any(whole):
            usable(self.levels)
        places = np.where(whole, np.arange(len(whole)), np.argmax(whole))[which].tolist()
        return [molecules[i] for i in places], {key: [found[i] for i in places] for key, found in electronic.items()}

    def _get(self, stage: str, key: str, build: Callable[[], Record]) -> Record:
        if key not in self._records:
            self._records[key] = self.cache.get(stage, key, build)
        return self._records[key]

    def key(self, model: str, methods: tuple[str, ...], stage: str) -> str:
        """A hash of the molecules that a model sees, and of its code up to `stage`."""
        if methods not in self._sources:
            runs = [self.study.features_from(method) for method in methods]
            failures = [np.array([bool(outcome.failure) for outcome in self.levels.outcomes(run)]) for run in runs]
            self._sources[methods] = digest(pack(self.geometries)["digest"], [run.name for run in runs], *failures)
        return digest(self._sources[methods], MODELS[model].version(stage))
