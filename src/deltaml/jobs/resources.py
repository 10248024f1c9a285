"""Each job's peak memory, disk and processor time, estimated from the counts of molecules and atoms.

The constants come from the figures that jobs log (see docs/scale.md). Times are those of one core of that machine.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltaml.fits.budget import SIDE, budget
from deltaml.levels.calculators import Calculation
from deltaml.models import MODELS
from deltaml.pipeline.dataset import Levels
from deltaml.study.schema import Study

_PROCESS = 100e6  # Python with the library and a study
_COMPILER = 130e6  # numba, compiling
_ARRAYS = {"mopactools": (4, 4), "tblite": (144, 16)}  # bytes of a result for each atom, and for each pair of atoms
_FLOPS = 50e9
_STEPS, _READING = 400, 10e9  # of conjugate gradients, and the bytes that they read in a second


class Demand(NamedTuple):
    """Bytes of `memory` and of `disk`, and `seconds`. Each thread takes `each` more bytes of memory."""

    memory: float
    seconds: float
    disk: float = 0
    each: float = 0


@dataclass
class Sizer:
    """The demands of one study's jobs."""

    study: Study
    count: int
    atoms: int
    pairs: int
    largest: int

    @classmethod
    def of(cls, levels: Levels) -> "Sizer":
        sizes = np.diff(levels.flat.offsets)
        return cls(levels.study, len(sizes), int(sizes.sum()), int(np.sum(sizes**2)), int(sizes.max()))

    def plain(self) -> Demand:
        """A job that holds the molecules alone."""
        return Demand(_PROCESS + 900 * self.count + 32 * self.atoms, 1 + 1e-5 * self.count)

    def calculation(self, calculation: Calculation, count: int) -> Demand:
        """`count` molecules of one calculation."""
        stored, bulk = self._results(calculation) * count / self.count, (self.pairs / self.count / 340) ** 1.2
        memory = self.plain().memory + 2 * stored
        return Demand(memory, 1 + count * calculation.seconds * bulk, stored, calculation.program.memory)

    def with_levels(self) -> Demand:
        """A job that also holds every computed level."""
        results, runs = sum(map(self._results, self.study.calculations)), len(self.study.calculations)
        return Demand(self.plain().memory + results + 1200 * runs * self.count, 1 + 4e-5 * (1 + runs) * self.count)

    def descriptors(self, model: str, count: int) -> Demand:
        """The descriptors of `count` molecules."""
        stored = self.described(model) * count / self.count
        working, pace = (300e6 * min(1, self.atoms / 27e3), 2e-5) if MODELS[model].electronic else (0, 1e-6)
        held = self.with_levels()
        seconds = held.seconds + 2 + pace * self.atoms * count / self.count
        return Demand(held.memory + _COMPILER + working + 2 * stored, seconds, stored)

    def kernels(self, model: str, entries: int, largest: int) -> Demand:
        """Tiles with this many `entries` in all, and in the `largest`."""
        stored, held = entries * MODELS[model].entry_bytes, self.with_levels()
        memory = held.memory + _COMPILER + 2 * self.described(model) + stored + largest * MODELS[model].entry_bytes
        return Demand(memory, held.seconds + 2 + entries * self.entry_seconds(model), stored)

    def steps(self, model: str, size: int, tested: int, tiled: int) -> list[Demand]:
        """A fit's steps: tuning and any sketch, its kernel, and its solve. `tiled` pairs of molecules are stored."""
        plan, pace = budget(MODELS[model], size, self.study.memory), 0 if tiled else self.entry_seconds(model)
        factor, piece = 8 * size * plan.inducing, 2 * plan.tiles * SIDE**2
        solving = size**2 * _STEPS / _READING if plan.inducing else size**3 / 3 / _FLOPS
        sketching = (6 * plan.tuned**3 + 2 * size * plan.inducing**2) / _FLOPS + size * plan.inducing * pace
        held = self.with_levels().memory + _COMPILER + self._kept(model, tiled)
        return [
            Demand(held + plan.memory, sketching, plan.disk),
            Demand(held + factor + 2 * piece, size**2 * (plan.inducing / _FLOPS + pace / 2), plan.disk),
            Demand(held + factor + piece, solving + size * tested * pace, plan.disk),
        ]

    def fits(self, fits: list[tuple[str, int]], tested: int, tiled: int) -> Demand:
        """One job that takes every step of these `fits`, each a model and a size."""
        held, plans = self.with_levels(), [budget(MODELS[model], size, self.study.memory) for model, size in fits]
        kept = sum(self._kept(model, tiled) for model, _ in self.study.described)
        seconds = held.seconds + 2 + sum(step.seconds for fit in fits for step in self.steps(*fit, tested, tiled))
        peak, disk = max((plan.memory for plan in plans), default=0), max((plan.disk for plan in plans), default=0)
        if self.study.validation.order == "selected":
            candidates, picks = min(self.count, 10_000), min(max(self.study.sizes, default=0), 5000)
            peak = max(peak, 8 * candidates * (candidates + 2 * SIDE))
            seconds += (1 + picks // 500) * candidates**2 * 1e-6
        return Demand(held.memory + _COMPILER + kept + peak, seconds, disk)

    def outputs(self, tested: int, per_row: float, *, levels: bool = True) -> Demand:
        """A job that holds a row for each prediction, of `per_row` bytes."""
        rows = tested * len(self.study.pairs) * len(self.study.models) * (1 + len(self.study.sizes))
        held = self.with_levels() if levels else Demand(_PROCESS, 1)
        return Demand(
            held.memory + 50e6 + per_row * rows + 1000 * self.count * levels, held.seconds + 3 + 2e-5 * rows, 100 * rows
        )

    def _kept(self, model: str, tiled: int) -> float:
        """The bytes that a model's blocks come from: its tiles, or its descriptors and the blocks under way."""
        return tiled * MODELS[model].entry_bytes or self.described(model) + 3 * SIDE**2 * MODELS[model].entry_bytes

    def _results(self, calculation: Calculation) -> float:
        per_atom, per_pair = (
            (24, 0) if calculation.task == "relax" else _ARRAYS.get(calculation.program.package, (0, 0))
        )
        return 250 * self.count + per_atom * self.atoms + per_pair * self.pairs

    def described(self, model: str) -> float:
        """The bytes of all descriptors."""
        return 520 * self.atoms + 1000 * self.count if MODELS[model].electronic else 4 * self.largest**2 * self.count

    def entry_seconds(self, model: str) -> float:
        """The time of the kernel between two molecules."""
        return (self.pairs / self.count) * (1e-9 if MODELS[model].electronic else 4e-11)
