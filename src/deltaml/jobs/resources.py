"""Each job's peak memory, disk and processor time, estimated from the counts of molecules and atoms.

The constants come from the figures that jobs log (see docs/scale.md). Times are those of one core of that machine.
"""

from typing import NamedTuple

import numpy as np

from deltaml.fits.budget import SIDE, Budget, budget
from deltaml.levels.calculation import Calculation
from deltaml.models import model_named
from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.described import TILE, stored_tiles
from deltaml.study.schema import Study

_PROCESS = 100e6  # bytes of Python with the library and a study
_COMPILER = 130e6  # bytes of numba, compiling
_TABLES = 100e6  # bytes of pandas, with matplotlib or Jinja
_USUAL_PAIRS = 340  # of atoms, in a molecule of the size that calculators' costs are for
_FLOPS = 50e9
_SOLVER_STEPS = 400
_MATRIX_FREE_FLOPS = 5000  # of all steps, for each pair of labels
_READING = 10e9  # bytes that the iterative solver reads in a second


class Demand(NamedTuple):
    """In bytes and core-seconds."""

    memory: float
    seconds: float
    disk: float = 0
    memory_per_thread: float = 0


class FitSteps(NamedTuple):
    """The demands of one fit's steps. A large fit has jobs for each."""

    sketch: Demand  # with the tuning
    kernel: Demand
    solve: Demand


class FitSize(NamedTuple):
    """A fit of a `model` to so many `labels`."""

    model: str
    labels: int


class Sizer:
    """The demands of one study's jobs."""

    def __init__(self, study: Study, dataset: Dataset) -> None:
        sizes = np.diff(dataset.inputs.flat.offsets)
        self.study = study
        self.count = len(sizes)
        self.atoms = int(sizes.sum())
        self.atom_pairs = int(np.sum(sizes**2))
        self.largest = int(sizes.max())
        self.tiled_entries = sum(map(self.tile_entries, stored_tiles(dataset)))

    def tile_entries(self, tile: tuple[int, int]) -> int:
        """The pairs of molecules in a tile."""
        rows, columns = (min(TILE, self.count - index * TILE) for index in tile)
        return rows * columns

    def fit_size(self, model: str, rows: int) -> FitSize:
        """A fit to so many rows. With forces, each has a label for every coordinate too."""
        has_forces = model_named(model).differentiable and any(
            self.study.declared[name].has_gradients for name in self.study.targets
        )
        return FitSize(model, round(rows * (1 + has_forces * 3 * self.atoms / self.count)))

    def budget(self, fit: FitSize) -> Budget:
        return budget(model_named(fit.model), fit.labels, self.study.memory)

    def plain(self) -> Demand:
        """A job that holds the molecules alone."""
        return Demand(_PROCESS + 900 * self.count + 32 * self.atoms, 1 + 1e-5 * self.count)

    def with_levels(self) -> Demand:
        """A job that also holds every computed level."""
        calculations = self.study.requirements.calculations
        results = sum(map(self._result_bytes, calculations))
        memory = self.plain().memory + results + 1200 * len(calculations) * self.count
        return Demand(memory, 1 + 4e-5 * (1 + len(calculations)) * self.count)

    def calculation(self, calculation: Calculation, count: int) -> Demand:
        """`count` molecules of one calculation."""
        stored = self._result_bytes(calculation) * count / self.count
        relative_time = (self.atom_pairs / self.count / _USUAL_PAIRS) ** 1.2
        seconds = 1 + count * calculation.seconds * relative_time
        return Demand(self.plain().memory + 2 * stored, seconds, stored, calculation.calculator.cost().memory)

    def descriptors(self, model: str, count: int) -> Demand:
        """The descriptors of `count` molecules."""
        cost = model_named(model).cost
        share = count / self.count
        stored = self.descriptor_bytes(model) * share
        working = cost.working_bytes * min(1, self.atoms / 27e3)
        base = self.with_levels()
        seconds = base.seconds + 2 + cost.atom_seconds * self.atoms * share
        return Demand(base.memory + _COMPILER + working + 2 * stored, seconds, stored)

    def kernels(self, model: str, tiles: list[tuple[int, int]]) -> Demand:
        """Some tiles of a kernel."""
        entries = [self.tile_entries(tile) for tile in tiles]
        entry_bytes = model_named(model).cost.entry_bytes
        stored = sum(entries) * entry_bytes
        base = self.with_levels()
        memory = base.memory + _COMPILER + 2 * self.descriptor_bytes(model) + stored + max(entries) * entry_bytes
        return Demand(memory, base.seconds + 2 + sum(entries) * self.entry_seconds(model), stored)

    def fit_steps(self, fit: FitSize, tested: int, *, tiled: bool = True) -> FitSteps:
        """One fit, with its predictions of `tested` molecules. Unless `tiled`, it cannot use the stored tiles."""
        plan = self.budget(fit)
        size = fit.labels
        entry_seconds = 0 if self._is_tiled(fit.model, tiled) else self.entry_seconds(fit.model)
        factor_bytes = 8 * size * plan.inducing
        piece_bytes = 2 * plan.tiles_per_piece * SIDE**2
        sketching = (6 * plan.tuned**3 + 2 * size * plan.inducing**2) / _FLOPS + size * plan.inducing * entry_seconds
        comparing = size**2 * (plan.inducing / _FLOPS + entry_seconds / 2)
        solving = size**2 * _SOLVER_STEPS / _READING if plan.iterative else size**3 / 3 / _FLOPS
        if plan.iterative and not plan.tiles_per_piece:  # it is matrix-free
            comparing = 0
            solving = _MATRIX_FREE_FLOPS * size**2 / _FLOPS
        base = self.with_levels().memory + _COMPILER + self._block_bytes(fit.model, tiled)
        return FitSteps(
            Demand(base + plan.memory, sketching, plan.disk),
            Demand(base + factor_bytes + 2 * piece_bytes, comparing, plan.disk),
            Demand(base + factor_bytes + piece_bytes, solving + size * tested * entry_seconds, plan.disk),
        )

    def fits(self, fits: list[FitSize], tested: int, *, tiled: bool = True) -> Demand:
        """One job that takes every step of these fits."""
        base = self.with_levels()
        blocks = sum(self._block_bytes(description.model, tiled) for description in self.study.descriptions)
        steps = [step for fit in fits for step in self.fit_steps(fit, tested, tiled=tiled)]
        seconds = base.seconds + 2 + sum(step.seconds for step in steps)
        peak = max((self.budget(fit).memory for fit in fits), default=0)
        disk = max((self.budget(fit).disk for fit in fits), default=0)
        if self.study.validation.order == "selected":
            candidates = min(self.count, 10_000)
            picks = min(max(self.study.sizes, default=0), 5000)
            peak = max(peak, 8 * candidates * (candidates + 2 * SIDE))
            seconds += (1 + picks // 500) * candidates**2 * 1e-6
        return Demand(base.memory + _COMPILER + blocks + peak, seconds, disk)

    def outputs(self, tested: int, row_bytes: float, *, levels: bool = True) -> Demand:
        """A job that holds a row for each prediction, and perhaps the molecules with their `levels`."""
        rows = tested * len(self.study.recipes) * (1 + len(self.study.sizes))
        base = self.with_levels() if levels else Demand(_PROCESS, 1)
        molecule_rows = 1000 * self.count if levels else 0
        return Demand(
            base.memory + _TABLES + row_bytes * rows + molecule_rows, base.seconds + 3 + 2e-5 * rows, 100 * rows
        )

    def descriptor_bytes(self, model: str) -> float:
        """The size of all descriptors."""
        return model_named(model).descriptor_bytes(self.count, self.atoms, self.largest)

    def entry_seconds(self, model: str) -> float:
        """The time of the kernel between two molecules."""
        return self.atom_pairs / self.count * model_named(model).cost.entry_seconds

    def _is_tiled(self, model: str, tiled: bool) -> bool:
        return tiled and self.tiled_entries > 0 and not model_named(model).differentiable

    def _block_bytes(self, model: str, tiled: bool) -> float:
        """What a model's blocks come from: its tiles, or its descriptors and the blocks under way."""
        entry_bytes = model_named(model).cost.entry_bytes
        if self._is_tiled(model, tiled):
            return self.tiled_entries * entry_bytes
        return self.descriptor_bytes(model) + 3 * SIDE**2 * entry_bytes

    def _result_bytes(self, calculation: Calculation) -> float:
        if calculation.task == "relax":
            return 250 * self.count + 24 * self.atoms
        cost = calculation.calculator.cost()
        return 250 * self.count + cost.bytes_per_atom * self.atoms + cost.bytes_per_pair * self.atom_pairs
